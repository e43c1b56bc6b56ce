#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <vector>

#include "format.hpp"

namespace mixtide::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::array<std::string_view, 1> extensions = {".npy"};
constexpr std::uint64_t piece_bytes = 1 << 17;

[[noreturn]] void refuse_header() { throw Error("its .npy header is damaged; write or copy it again"); }

/// The header is a Python dictionary. Gives all that follows the key.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const std::size_t colon = dictionary.find(':', dictionary.find(key));
  const std::size_t start = dictionary.find_first_not_of(": ", colon);
  if (start == std::string_view::npos) refuse_header();
  return dictionary.substr(start);
}

Element parse_type(std::string_view value) {
  if (value.front() == '[') throw Error("it holds records with named fields; save a plain array of numbers");
  const std::string_view type = value.substr(1, value.find(value.front(), 1) - 1);
  std::string_view code = type;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const bool big_endian =
      type.starts_with('>') || (!type.starts_with('<') && std::endian::native == std::endian::big);
  std::size_t bytes = 0;
  if (code.size() > 1 && std::from_chars(&code[1], code.end(), bytes).ptr == code.end()) {
    const char family = code[0] == 'b' ? 'u' : code[0];
    if (const auto element = Element::of(family, bytes, big_endian)) return *element;
  }
  throw Error(fmt::format("its values have the NumPy type '{}'; save them as float32 or float64",
                          type.substr(0, 20)));
}

std::vector<std::uint64_t> parse_shape(std::string_view value) {
  if (value.front() != '(' || value.find(')') == std::string_view::npos) refuse_header();
  value = value.substr(1, value.find(')') - 1);
  std::vector<std::uint64_t> shape;
  while (true) {
    // Python 2 wrote an L after long integers.
    const std::size_t start = value.find_first_not_of(", L");
    if (start == std::string_view::npos) return shape;
    const auto [end, error] =
        std::from_chars(&value[start], value.data() + value.size(), shape.emplace_back());
    if (error != std::errc()) refuse_header();
    value.remove_prefix(static_cast<std::size_t>(end - value.data()));
  }
}

struct NpyHeader {
  ArrayHeader array;
  std::uint64_t start = 0;
};

NpyHeader read_header(const File& file) {
  file.require_bytes(0, 12);
  std::array<std::uint8_t, 12> prefix{};
  file.read(0, std::as_writable_bytes(std::span(prefix)));
  const int version = prefix[6];
  if (version < 1 || version > 3) {
    throw Error(fmt::format("it has .npy version {}, but mixtide reads 1 to 3", version));
  }
  const std::size_t text_start = version == 1 ? 10 : 12;
  std::uint64_t text_bytes = 0;
  for (std::size_t i = text_start; i > 8; --i) text_bytes = text_bytes << 8 | prefix[i - 1];
  file.require_bytes(text_start, text_bytes);
  const std::string text = file.text(text_start, std::min(text_bytes, piece_bytes));

  const Element element = parse_type(value_of(text, "descr"));
  NpyHeader header{ArrayHeader::of(parse_shape(value_of(text, "shape")), element), text_start + text_bytes};
  ArrayHeader& array = header.array;
  const std::uint64_t bytes = array.rows() * array.row_bytes();
  file.require_bytes(header.start, bytes);
  if (file.text(header.start + bytes, magic.size()) == magic) {
    throw Error("it holds several arrays, one after another; save each to a file of its own");
  }
  const std::string_view fortran_order = value_of(text, "fortran_order");
  if (fortran_order.starts_with("True")) {
    array.plan_windows(512, 2048, 0);
    array.decoder_bytes = piece_bytes;
    array.repeats = 1;
  } else if (fortran_order.starts_with("False")) {
    array.offset = header.start;
  } else {
    refuse_header();
  }
  return header;
}

/// Value (sample, row, column) is number sample + samples * (row + length * column).
class FortranDecoder : public Decoder {
 public:
  explicit FortranDecoder(File file) : file_(std::move(file)), header_(read_header(file_)) {}

  const ArrayHeader& header() const override { return header_.array; }

  void decode(const Window& window, std::span<std::byte> out) override {
    const ArrayHeader& array = header_.array;
    const std::size_t size = array.element.bytes();
    const std::uint64_t stride = array.samples * size;
    // Reading through a short gap between rows is cheaper than a read for each.
    const std::uint64_t rows_at_once = stride > 4096 ? 1 : piece_bytes / stride;
    for (std::uint64_t column = 0; column < array.columns; ++column) {
      for (std::uint64_t row = window.rows.first; row < window.rows.end; row += rows_at_once) {
        const std::uint64_t rows = std::min(rows_at_once, window.rows.end - row);
        piece_.resize((rows - 1) * stride + window.samples.size() * size);
        file_.read(header_.start + window.samples.first * size + (row + array.length * column) * stride,
                   piece_);
        for (std::uint64_t sample = 0; sample < window.samples.size(); ++sample) {
          const std::uint64_t out_row = sample * window.rows.size() + row - window.rows.first;
          scatter(&piece_[sample * size], stride, rows, &out[out_row * array.row_bytes() + column * size]);
        }
      }
    }
  }

 private:
  void scatter(const std::byte* in, std::size_t stride, std::size_t rows, std::byte* out) const {
    const std::size_t row_bytes = header_.array.row_bytes();
    const auto copy = [&](std::size_t size) {
      for (std::size_t i = 0; i < rows; ++i) std::memcpy(out + i * row_bytes, in + i * stride, size);
    };
    // A constant size turns each copy into one instruction.
    switch (const std::size_t size = header_.array.element.bytes()) {
      case 4:
        return copy(4);
      case 8:
        return copy(8);
      default:
        return copy(size);
    }
  }

  File file_;
  NpyHeader header_;
  std::vector<std::byte> piece_;
};

}  // namespace

extern const Format npy_format = {
    .name = "npy",
    .title = "a NumPy .npy file",
    .extensions = extensions,
    .recognises = [](const File& file) { return file.text(0, magic.size()) == magic; },
    .scan = [](const File& file, const std::string&,
               const Format::Found& found) { found("", [&] { return read_header(file).array; }); },
    .open = [](const File& file, const std::string&) -> std::unique_ptr<Decoder> {
      return std::make_unique<FortranDecoder>(File(file.path()));
    }};

}  // namespace mixtide::io
