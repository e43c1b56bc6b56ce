#include "hdf5_filters.hpp"

#include <libdeflate.h>
extern "C" {
#include <lzf.h>
}

#include <algorithm>
#include <limits>
#include <new>
#include <string>

#include <mixtide/error.hpp>

namespace mixtide::io::hdf5 {
namespace {

/// As registered with The HDF Group.
enum FilterId : int { gzip = 1, shuffle = 2, fletcher32 = 3, lzf = 32000 };

[[noreturn]] void refuse_chunk(const std::string& cause) {
  throw Error("it is damaged: a chunk " + cause + "; write or copy it again");
}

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

void verify_checksum(std::span<const std::byte> bytes) {
  if (bytes.size() < 4) refuse_chunk("has no checksum");
  std::uint32_t stored = 0;
  for (std::size_t i = 0; i < 4; ++i) stored |= std::to_integer<std::uint32_t>(bytes.last(4)[i]) << (8 * i);
  if (stored != fletcher_checksum(bytes.first(bytes.size() - 4))) refuse_chunk("has the wrong checksum");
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

bool Unfilter::knows(int id) { return id == gzip || id == shuffle || id == fletcher32 || id == lzf; }

Unfilter::Unfilter(std::vector<Filter> filters, std::size_t chunk_bytes)
    : filters_(std::move(filters)),
      chunk_bytes_(chunk_bytes),
      inflater_(libdeflate_alloc_decompressor(), libdeflate_free_decompressor) {
  if (!inflater_) throw std::bad_alloc();
}

std::span<std::byte> Unfilter::input(std::size_t stored_bytes) {
  current_.resize(capacity(chunk_bytes_));
  if (!filters_.empty()) spare_.resize(current_.size());
  if (stored_bytes > current_.size()) refuse_chunk("is larger than its shape allows");
  size_ = stored_bytes;
  return std::span(current_).first(size_);
}

std::span<const std::byte> Unfilter::run(std::uint32_t skipped) {
  for (std::size_t i = filters_.size(); i-- > 0;) {
    if ((skipped >> i & 1) == 0) undo(filters_[i]);
  }
  if (size_ != chunk_bytes_) refuse_chunk("has the wrong size");
  return std::span(current_).first(size_);
}

void Unfilter::undo(const Filter& filter) {
  if (filter.id == fletcher32) {
    verify_checksum(std::span(current_).first(size_));
    size_ -= 4;
    return;
  }
  if (filter.id == shuffle) {
    unshuffle(current_.data(), size_, std::max(filter.parameter, 1U), spare_.data());
  } else if (filter.id == gzip) {
    const auto result = libdeflate_zlib_decompress(inflater_.get(), current_.data(), size_, spare_.data(),
                                                   spare_.size(), &size_);
    if (result != LIBDEFLATE_SUCCESS) refuse_chunk("is not valid gzip data");
  } else {
    const std::size_t room = std::min<std::size_t>(spare_.size(), std::numeric_limits<unsigned>::max());
    size_ = lzf_decompress(current_.data(), static_cast<unsigned>(size_), spare_.data(),
                           static_cast<unsigned>(room));
    if (size_ == 0) refuse_chunk("is not valid LZF data");
  }
  current_.swap(spare_);
}

}  // namespace mixtide::io::hdf5
