#include "markup.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>

namespace mixtide::io::report {
namespace {

/// The length of the character that `rest` begins with, or 0 if it is malformed or must not be shown.
std::size_t showable_length(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest.front());
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > rest.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char c : rest.substr(1, length - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    code = code << 6 | (c & 0x3f);
  }
  const char32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool turns_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < least || code > 0x10ffff || surrogate || turns_text ? 0 : length;
}

}  // namespace

Html text(std::string_view plain) {
  std::string source;
  while (!plain.empty()) {
    const char first = plain.front();
    const std::size_t length = first == '\n' ? 1 : showable_length(plain);
    if (length == 0) {
      source += fmt::format("\\x{:02x}", static_cast<unsigned char>(first));
    } else if (std::string_view("&<>\"'").find(first) != std::string_view::npos) {
      source += fmt::format("&#{};", static_cast<int>(first));
    } else {
      source += plain.substr(0, length);
    }
    plain.remove_prefix(length == 0 ? 1 : length);
  }
  return {source};
}

Html element(std::string_view opening, const Html& content) {
  return {fmt::format("<{}>{}</{}>", opening, content.source, opening.substr(0, opening.find(' ')))};
}

std::string percent(double fraction) {
  const double value = 100 * fraction;
  if (!(value > 0 && value < 100)) return fmt::format("{:.0f}%", value);
  return fmt::format("{:.{}f}%", value, value >= 1 ? 2 : 2 - static_cast<int>(std::floor(std::log10(value))));
}

std::string grouped(std::uint64_t count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", grouped(count / 1000), count % 1000);
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string number(double value, int digits) {
  if (std::isnan(value)) return "none";
  const std::string size = std::isinf(value) ? "\u221e" : fmt::format("{:.{}g}", std::fabs(value), digits);
  return value < 0 ? "\u2212" + size : size;
}

std::string duration(double seconds) {
  if (seconds < 59.95) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 2 : 1);
  const long whole = std::lround(seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

}  // namespace mixtide::io::report
