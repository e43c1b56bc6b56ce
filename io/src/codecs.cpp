#include "codecs.hpp"

#include <blosc.h>
#include <libdeflate.h>
#include <zstd.h>
#include <zstd_errors.h>
extern "C" {
#include <lzf.h>
}

#include <algorithm>
#include <boost/crc.hpp>
#include <limits>
#include <new>

#include <mixtide/error.hpp>

#include "stored_numbers.hpp"

namespace mixtide::io {
namespace {

/// Blosc holds three blocks of a size that the chunk names. Left to itself, it chooses at most 1 MiB.
constexpr std::uint64_t largest_blosc_block = 4 << 20;
constexpr std::uint64_t codec_state_bytes = 1 << 18;

[[noreturn]] void refuse_inflation() { refuse_chunk("inflates past its shape"); }

/// Over big-endian 16-bit words, in ones' complement arithmetic.
std::uint32_t fletcher_checksum(std::span<const std::byte> bytes) {
  const auto fold = [](std::uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 0xffff + 1; };
  constexpr std::size_t run = 1 << 16;
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  for (std::size_t start = 0; start < bytes.size(); start += run) {
    const std::size_t end = std::min(start + run, bytes.size());
    for (std::size_t i = start; i < end; i += 2) {
      low += std::to_integer<unsigned>(bytes[i]) << 8 |
             (i + 1 < end ? std::to_integer<unsigned>(bytes[i + 1]) : 0);
      high += low;
    }
    low = fold(low);
    high = fold(high);
  }
  return static_cast<std::uint32_t>(high << 16 | low);
}

std::uint32_t castagnoli_checksum(std::span<const std::byte> bytes) {
  return boost::crc<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true>(bytes.data(), bytes.size());
}

bool is_checksum(const Codec& codec) {
  return codec.kind == Codec::Kind::fletcher32 || codec.kind == Codec::Kind::crc32c;
}

void verify_checksum(Codec::Kind kind, std::span<const std::byte> bytes) {
  if (bytes.size() < 4) refuse_chunk("has no checksum");
  const auto checksum = kind == Codec::Kind::crc32c ? castagnoli_checksum : fletcher_checksum;
  if (stored_number<std::uint32_t>(bytes.last(4).data()) != checksum(bytes.first(bytes.size() - 4))) {
    refuse_chunk("has the wrong checksum");
  }
}

/// Shuffled data has the first bytes of all values, then their second bytes, and so on.
void unshuffle(const std::byte* __restrict in, std::size_t bytes, std::size_t size,
               std::byte* __restrict out) {
  const std::size_t count = bytes / size;
  const auto interleave = [&](auto width) {
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t part = 0; part < width; ++part) out[i * width + part] = in[part * count + i];
    }
  };
  // A constant width lets the compiler use vector instructions.
  if (size == 4) {
    interleave(std::integral_constant<std::size_t, 4>());
  } else if (size == 8) {
    interleave(std::integral_constant<std::size_t, 8>());
  } else {
    interleave(size);
  }
  std::copy(in + count * size, in + bytes, out + count * size);
}

}  // namespace

void refuse_chunk(const std::string& cause) {
  throw Error("it is damaged: a chunk " + cause + "; write or copy it again");
}

std::uint64_t ChunkCodecs::bytes_held(std::span<const Codec> codecs, std::uint64_t chunk_bytes) {
  const std::uint64_t one = capacity(chunk_bytes);
  if (std::ranges::all_of(codecs, is_checksum)) return one;
  const bool blosc = std::ranges::count(codecs, Codec::Kind::blosc, &Codec::kind) > 0;
  return 2 * one + codec_state_bytes + (blosc ? 3 * std::min(one, largest_blosc_block) : 0);
}

ChunkCodecs::ChunkCodecs(std::vector<Codec> codecs, std::size_t chunk_bytes)
    : codecs_(std::move(codecs)),
      chunk_bytes_(chunk_bytes),
      inflater_(nullptr, libdeflate_free_decompressor),
      zstd_(nullptr, ZSTD_freeDCtx) {}

std::span<std::byte> ChunkCodecs::input(std::uint64_t stored_bytes) {
  if (stored_bytes > capacity(chunk_bytes_)) refuse_chunk("is larger than its shape allows");
  current_.resize(capacity(chunk_bytes_));
  size_ = stored_bytes;
  return std::span(current_).first(size_);
}

std::span<const std::byte> ChunkCodecs::run(std::uint32_t skipped) {
  for (std::size_t i = codecs_.size(); i-- > 0;) {
    if ((skipped >> i & 1) == 0) undo(codecs_[i]);
  }
  if (size_ != chunk_bytes_) refuse_chunk("has the wrong size");
  return std::span(current_).first(size_);
}

void ChunkCodecs::undo(const Codec& codec) {
  if (is_checksum(codec)) {
    verify_checksum(codec.kind, std::span(current_).first(size_));
    size_ -= 4;
    return;
  }
  if (size_ == 0) refuse_chunk("is empty");
  spare_.resize(current_.size());
  if (codec.kind == Codec::Kind::shuffle) {
    unshuffle(current_.data(), size_, std::max<std::uint64_t>(codec.value_bytes, 1), spare_.data());
  } else if (codec.kind == Codec::Kind::zstd) {
    size_ = unzstd();
  } else if (codec.kind == Codec::Kind::blosc) {
    size_ = unblosc();
  } else if (codec.kind == Codec::Kind::lzf) {
    const std::size_t room = std::min<std::size_t>(spare_.size(), std::numeric_limits<unsigned>::max());
    size_ = lzf_decompress(current_.data(), static_cast<unsigned>(size_), spare_.data(),
                           static_cast<unsigned>(room));
    if (size_ == 0) refuse_chunk("is not valid LZF data");
  } else {
    size_ = inflate(codec.kind);
  }
  current_.swap(spare_);
}

std::size_t ChunkCodecs::inflate(Codec::Kind kind) {
  if (!inflater_) inflater_.reset(libdeflate_alloc_decompressor());
  if (!inflater_) throw std::bad_alloc();
  const auto decompress = kind == Codec::Kind::gzip ? libdeflate_gzip_decompress : libdeflate_zlib_decompress;
  std::size_t size = 0;
  const auto result =
      decompress(inflater_.get(), current_.data(), size_, spare_.data(), spare_.size(), &size);
  if (result == LIBDEFLATE_INSUFFICIENT_SPACE) refuse_inflation();
  if (result != LIBDEFLATE_SUCCESS) refuse_chunk("is not valid gzip data");
  return size;
}

std::size_t ChunkCodecs::unzstd() {
  if (!zstd_) zstd_.reset(ZSTD_createDCtx());
  if (!zstd_) throw std::bad_alloc();
  const std::size_t size =
      ZSTD_decompressDCtx(zstd_.get(), spare_.data(), spare_.size(), current_.data(), size_);
  if (ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall) refuse_inflation();
  if (ZSTD_isError(size) != 0) refuse_chunk("is not valid zstd data");
  return size;
}

std::size_t ChunkCodecs::unblosc() {
  std::size_t size = 0;
  // Decompressing trusts the stored size in the chunk's header.
  if (blosc_cbuffer_validate(current_.data(), size_, &size) != 0) refuse_chunk("is not valid Blosc data");
  std::size_t stored = 0;
  std::size_t block = 0;
  blosc_cbuffer_sizes(current_.data(), &size, &stored, &block);
  if (size > spare_.size()) refuse_inflation();
  if (block > largest_blosc_block) {
    throw Error("a chunk has Blosc blocks beyond the limit of 4 MiB; write it again with the block size 0");
  }
  const int written = blosc_decompress_ctx(current_.data(), spare_.data(), size, 1);
  if (written <= 0) refuse_chunk("is not valid Blosc data");
  return static_cast<std::size_t>(written);
}

}  // namespace mixtide::io
