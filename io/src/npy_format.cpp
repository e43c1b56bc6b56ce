#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>
#include <vector>

#include "array_decoders.hpp"
#include "text_arrays.hpp"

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

/// The dictionary, and where the values begin.
std::pair<std::string, std::uint64_t> read_npy_dictionary(const File& file) {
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
  return {file.text(text_start, std::min(text_bytes, longest_npy_header)), text_start + text_bytes};
}

DenseArray read_npy_header(const File& file, int feature_axis) {
  const auto [text, start] = read_npy_dictionary(file);
  const Element element = parse_type(value_of(text, "descr"));
  const std::vector<std::uint64_t> shape = parse_shape(value_of(text, "shape"));
  const Axes axes(shape, feature_axis);
  const std::string_view fortran_order = value_of(text, "fortran_order");
  if (!fortran_order.starts_with("True") && !fortran_order.starts_with("False")) refuse_header();
  constexpr std::array<std::uint64_t, 3> backwards{2, 1, 0};
  const Axes::Figures order = std::span(backwards).last(fortran_order.starts_with("True") ? shape.size() : 0);
  const DenseArray array(file, axes.header(element), start, axes.strides(axes.extent(shape), order));
  if (file.text(array.start + array.header.rows() * array.header.row_bytes(), magic.size()) == magic) {
    throw Error("it holds several arrays, one after another; save each to a file of its own");
  }
  return array;
}

/// From four bytes a letter, up to the first that is 0.
void decode_npy_letters(std::string_view stored, bool big_endian, std::string& text) {
  text.clear();
  for (; !stored.empty(); stored.remove_prefix(4)) {
    std::uint32_t letter = 0;
    for (std::size_t i = 0; i < 4; ++i)
      letter = letter << 8 | static_cast<std::uint8_t>(stored[big_endian ? i : 3 - i]);
    if (letter == 0) return;
    const int more = letter < 0x80 ? 0 : letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
    text += static_cast<char>((more > 0 ? 0xff80 >> more : 0) | letter >> (6 * more));
    for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (letter >> (6 * i) & 0x3f));
  }
}

}  // namespace

bool read_npy_texts(const File& file, const TextVisitor& visit) {
  const auto [text, start] = read_npy_dictionary(file);
  const std::string_view type = value_of(text, "descr").substr(1);
  if (type.starts_with("|O")) throw Error("it holds Python objects; save labels.astype(str) instead");
  if (type.size() < 3 || (type[1] != 'U' && type[1] != 'S')) return false;
  std::size_t length = 0;
  std::from_chars(&type[2], type.end(), length);
  if (length == 0 || length > 1 << 14) throw Error(fmt::format("its strings have {} letters each", length));
  if (type[1] == 'U') length *= 4;
  std::vector<std::uint64_t> shape = parse_shape(value_of(text, "shape"));
  std::erase(shape, 1);
  if (shape.size() > 1) throw Error("it holds a table of strings, but must hold a list of them");
  const std::uint64_t count = shape.empty() ? 1 : shape[0];
  file.require_bytes(start, std::min(count, file.size()) * length);
  const std::uint64_t step = (1 << 18) / length;
  std::string decoded;
  for (std::uint64_t first = 0; first < count; first += step) {
    const std::string piece = file.text(start + first * length, std::min(step, count - first) * length);
    for (std::size_t at = 0; at + length <= piece.size(); at += length) {
      const std::string_view stored(&piece[at], length);
      if (type[1] == 'U') decode_npy_letters(stored, type[0] == '>', decoded);
      visit(type[1] == 'U' ? std::string_view(decoded) : stored.substr(0, stored.find('\0')));
    }
  }
  return true;
}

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
