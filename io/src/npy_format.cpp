#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <vector>

#include "array_decoders.hpp"

namespace mixtide::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::array<std::string_view, 1> npy_extensions = {".npy"};
constexpr std::uint64_t longest_npy_header = 1 << 17;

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

DenseArray read_npy_header(const File& file, int feature_axis) {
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
  const std::string text = file.text(text_start, std::min(text_bytes, longest_npy_header));

  const Element element = parse_type(value_of(text, "descr"));
  const std::vector<std::uint64_t> shape = parse_shape(value_of(text, "shape"));
  const Axes axes(shape, feature_axis);
  const std::string_view fortran_order = value_of(text, "fortran_order");
  if (!fortran_order.starts_with("True") && !fortran_order.starts_with("False")) refuse_header();
  constexpr std::array<std::uint64_t, 3> backwards{2, 1, 0};
  const Axes::Figures order = std::span(backwards).last(fortran_order.starts_with("True") ? shape.size() : 0);
  const DenseArray array(file, axes.header(element), text_start + text_bytes,
                         axes.strides(axes.extent(shape), order));
  if (file.text(array.start + array.header.rows() * array.header.row_bytes(), magic.size()) == magic) {
    throw Error("it holds several arrays, one after another; save each to a file of its own");
  }
  return array;
}

}  // namespace

extern const Format npy_format = {
    .name = "npy",
    .title = "a NumPy .npy file",
    .extensions = npy_extensions,
    .recognises = [](const File& file) { return file.text(0, magic.size()) == magic; },
    .scan =
        [](const File& file, const Selection& selection, const Format::Found& found) {
          found("", [&] { return read_npy_header(file, selection.feature_axis).header; });
        },
    .open =
        [](const File& file, const ArrayPlace& place) {
          return open_dense(file, read_npy_header(file, place.selection.feature_axis));
        }};

}  // namespace mixtide::io
