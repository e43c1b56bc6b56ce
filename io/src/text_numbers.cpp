#include "text_numbers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace mixtide::io {

std::optional<double> parse_decimal(std::string_view word) {
  double value = 0;
  const auto plain = std::from_chars(word.data(), word.data() + word.size(), value);
  if (plain.ec == std::errc() && plain.ptr == word.data() + word.size()) return value;

  constexpr std::string_view minus = "\xe2\x88\x92";
  constexpr std::size_t longest = 1000;
  if (word.empty() || word.size() > longest || word.back() == ',') return std::nullopt;
  std::string text(word.substr(word.starts_with('+') && !word.starts_with("+-") ? 1 : 0));
  for (std::size_t at = 0; (at = text.find(minus)) != std::string::npos;) text.replace(at, minus.size(), "-");
  for (char& c : text) c = c == ',' ? '.' : c == 'D' || c == 'd' || c == 'E' ? 'e' : c;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  if (error == std::errc()) return value;
  const std::size_t first_digit = text.find_first_not_of("-0");
  const bool tiny =
      text.find('e') != std::string::npos ? text.find("e-") != std::string::npos : text[first_digit] == '.';
  return std::copysign(tiny ? 0 : HUGE_VAL, text[0] == '-' ? -1 : 1);
}

bool resembles_number(std::string_view word) {
  word.remove_prefix(std::min(word.find_first_not_of("($<>"), word.size()));
  return parse_decimal(word.substr(0, word.find_last_not_of(")%-") + 1)).has_value();
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 60;
  const std::string escaped = fmt::format("{:?}", text.substr(0, longest));
  return "'" + escaped.substr(1, escaped.size() - 2) + (text.size() > longest ? "...'" : "'");
}

}  // namespace mixtide::io
