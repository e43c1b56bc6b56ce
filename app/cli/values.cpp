#include "values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>

#include <mixtide/error.hpp>

namespace mixtide::cli {
namespace {

template <class Number>
bool parse_whole_text(std::string_view text, Number& value) {
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

/// Levenshtein's distance.
std::size_t edits(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string_view without_dashes(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('-'), text.size()));
}

/// The power of two that a unit stands for; negative if it is none.
int unit_exponent(std::string_view unit) {
  if (unit.empty() || unit == "b") return 0;
  const std::size_t prefix = std::string_view("kmgtp").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (prefix == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib"))
    return -1;
  return 10 * static_cast<int>(prefix + 1);
}

/// Removes and returns the front of `text` for as long as it consists of `letters`, and the spaces after it.
std::string_view take(std::string_view& text, std::string_view letters) {
  const std::string_view front = text.substr(0, text.find_first_not_of(letters));
  text.remove_prefix(std::min(text.find_first_not_of(' ', front.size()), text.size()));
  return front;
}

/// 0 if the text is no duration.
double seconds_of(std::string_view text) {
  static const std::map<std::string_view, double> units{
      {"ms", 1e-3},   {"s", 1},    {"sec", 1},   {"second", 1},  {"m", 60},    {"min", 60},
      {"minute", 60}, {"h", 3600}, {"hr", 3600}, {"hour", 3600}, {"d", 86400}, {"day", 86400}};
  double total = 0;
  if (parse_whole_text(text, total)) return total;
  total = 0;
  // Schedulers disagree on what one colon means, so only hours:minutes:seconds is taken.
  const bool clock = std::ranges::count(text, ':') == 2;
  while (!text.empty()) {
    double value = 0;
    if (!parse_whole_text(take(text, "0123456789."), value)) return 0;
    if (clock) {
      total = 60 * total + value;
      if (!text.empty() && (take(text, ":") != ":" || text.empty())) return 0;
      continue;
    }
    std::string_view unit = take(text, "abcdefghijklmnopqrstuvwxyz");
    if (unit.size() > 2 && unit.ends_with('s')) unit.remove_suffix(1);
    if (!units.contains(unit)) return 0;
    total += value * units.at(unit);
  }
  return total;
}

}  // namespace

std::uint64_t parse_count(std::string_view option, std::string_view text, Bounds bounds) {
  std::uint64_t value = 0;
  if (parse_whole_text(text, value) && bounds.least <= value && value <= bounds.most) return value;
  throw UsageError(fmt::format("{} takes a whole number from {} to {}, not '{}'", option, bounds.least,
                               bounds.most, text));
}

double parse_number(std::string_view option, std::string_view text) {
  double value = 0;
  if (parse_whole_text(text, value) && std::isfinite(value) && !std::signbit(value)) return value;
  throw UsageError(
      fmt::format("{} takes a number of 0 or more, such as 0.001 or 1e-3, not '{}'", option, text));
}

double parse_signed_number(std::string_view option, std::string_view text) {
  double value = 0;
  if (parse_whole_text(text, value) && std::isfinite(value)) return value;
  throw UsageError(fmt::format("{} takes a number such as 0.5 or -2, not '{}'", option, text));
}

std::uint64_t parse_size(std::string_view option, std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::size_t unit = std::min(text.find_first_not_of(' ', digits), text.size());
  const int exponent = unit_exponent(lower_case(text.substr(unit)));
  double value = 0;
  if (exponent >= 0 && parse_whole_text(text.substr(0, digits), value)) {
    const double bytes = std::ldexp(value, exponent);
    if (1 <= bytes && bytes <= 0x1p60) return static_cast<std::uint64_t>(bytes);
  }
  throw UsageError(fmt::format("{} takes a size such as 512M or 1.5G, up to 1024P, not '{}'", option, text));
}

double parse_duration(std::string_view option, std::string_view text) {
  const double seconds = seconds_of(lower_case(text));
  if (seconds > 0 && seconds <= 3650 * 86400.0) return seconds;
  throw UsageError(fmt::format("{} takes a time such as 90s, 10m, 1h30m or 23:00:00, up to 3650d, not '{}'",
                               option, text));
}

std::size_t parse_word(std::string_view option, std::string_view text,
                       const std::vector<std::string>& words) {
  const auto found = std::find(words.begin(), words.end(), lower_case(text));
  if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
  throw UsageError(fmt::format("{} takes {}, not '{}'.{}", option, fmt::join(words, " or "), text,
                               suggestion(text, words)));
}

bool parse_switch(std::string_view option, std::string_view text) {
  return text.empty() || parse_word(option, text, {"yes", "no", "true", "false"}) % 2 == 0;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string nearest_word(std::string_view text, const std::vector<std::string>& words,
                         std::size_t most_edits) {
  const std::string typed = lower_case(without_dashes(text));
  const std::string* nearest = nullptr;
  std::size_t fewest = most_edits + 1;
  for (const std::string& word : words) {
    const bool abbreviates = typed.size() >= 3 && without_dashes(word).starts_with(typed);
    const std::size_t distance = abbreviates ? 1 : edits(typed, without_dashes(word));
    if (distance < fewest) {
      fewest = distance;
      nearest = &word;
    }
  }
  return nearest != nullptr ? *nearest : "";
}

std::string suggestion(std::string_view text, const std::vector<std::string>& words) {
  const std::size_t length = without_dashes(text).size();
  const std::string nearest =
      length == 0 ? "" : nearest_word(text, words, std::min(length - 1, length / 4 + 1));
  return nearest.empty() ? "" : fmt::format(" Did you mean {}?", nearest);
}

}  // namespace mixtide::cli
