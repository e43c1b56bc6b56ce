#include "script.hpp"

#include <fmt/format.h>

#include <charconv>

#include "text.hpp"
#include "text_numbers.hpp"

namespace mixtide::io::kaldi {
namespace {

std::optional<std::uint64_t> whole_number(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) return std::nullopt;
  return number;
}

/// Nothing for a lone colon, which means all.
std::optional<engine::Range> inclusive_range(std::string_view text) {
  if (trimmed(text) == ":") return std::nullopt;
  const std::size_t colon = text.find(':');
  const auto first = whole_number(trimmed(text.substr(0, colon)));
  const auto last =
      colon == std::string_view::npos ? std::nullopt : whole_number(trimmed(text.substr(colon + 1)));
  if (!first || !last || *last < *first) {
    throw Error(fmt::format("the range {} is not FIRST:LAST, as in [0:9] or [0:9,0:12]", excerpt(text)));
  }
  return engine::Range{*first, *last + 1};
}

std::size_t path_length(std::string_view place) {
  if (place.ends_with(']')) place = place.substr(0, place.rfind('['));
  const std::size_t colon = place.rfind(':');
  return colon != std::string_view::npos && whole_number(place.substr(colon + 1)) ? colon : place.size();
}

ScriptEntry script_entry(std::string_view text, std::uint64_t line) {
  const std::string_view key = text.substr(0, text.find_first_of(" \t"));
  // HTK's lists have the same extension, and no keys.
  const std::string_view place = key == text ? text : trimmed(text.substr(key.size()));
  const std::string_view path = trimmed(place.substr(0, path_length(place)));
  if (path.empty()) throw Error("it has no path");
  if (path.ends_with('|') || path.starts_with('|') || path == "-") {
    throw Error(
        fmt::format("{} is a shell pipe, and mixtide runs no commands; save its output to a file, as "
                    "copy-feats does, and list that",
                    excerpt(place)));
  }
  const ScriptEntry entry{key, path, place.substr(path_length(place)), line};
  const Part checked(entry.part);
  return entry;
}

}  // namespace

Part::Part(std::string_view text) {
  const std::size_t bracket = text.find('[');
  if (text.starts_with(':')) offset = whole_number(text.substr(0, bracket).substr(1));
  if (bracket == std::string_view::npos) return;
  const std::string_view ranges = text.substr(bracket + 1, text.size() - bracket - 2);
  const std::size_t comma = ranges.find(',');
  rows = inclusive_range(ranges.substr(0, comma));
  if (comma != std::string_view::npos) columns = inclusive_range(ranges.substr(comma + 1));
}

void read_script(const File& file, const std::function<void(const ScriptEntry&)>& found) {
  Lines lines(file);
  while (const auto line = lines.next()) {
    const std::string_view text = trimmed(*line);
    if (text.empty() || text.starts_with('#')) continue;
    found(naming(fmt::format("line {}", lines.number()), [&] { return script_entry(text, lines.number()); }));
  }
}

}  // namespace mixtide::io::kaldi
