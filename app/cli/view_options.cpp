#include "view_options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

namespace mixtide::cli {
namespace {

/// "0-19,40". Both ends of a range count.
std::vector<std::size_t> parse_columns(const std::string& flag, const std::string& text) {
  const auto refuse = [&](const std::string& part) {
    return UsageError(
        fmt::format("{} takes numbers from 0 to {} and rising ranges, such as 0-19,40, not '{}'", flag,
                    limits::columns - 1, part));
  };
  std::vector<std::size_t> columns;
  std::istringstream parts(text + ",");
  for (std::string part; std::getline(parts, part, ',');) {
    const auto number = [&](std::string digits) {
      digits.erase(0, digits.find_first_not_of(' '));
      digits.erase(digits.find_last_not_of(' ') + 1);
      try {
        return parse_count(flag, digits, {0, limits::columns - 1});
      } catch (const UsageError&) {
        throw refuse(text);
      }
    };
    const std::size_t dash = part.find('-');
    const std::size_t first = number(part.substr(0, dash));
    const std::size_t last = dash == std::string::npos ? first : number(part.substr(dash + 1));
    if (last < first) throw refuse(text);
    // More than there can be are sure to hold one twice, which the call then reports.
    for (std::size_t column = first; column <= last && columns.size() <= limits::columns; ++column)
      columns.push_back(column);
  }
  return columns;
}

/// Nothing above 0 if the text is no number.
double number_or_zero(const std::string& flag, const std::string& text) {
  try {
    return parse_number(flag, text);
  } catch (const UsageError&) {
    return 0;
  }
}

void parse_subsample(const std::string& flag, const std::string& text, View& view) {
  const double value = number_or_zero(flag, text);
  const bool whole = value == std::floor(value) && (value > 1 || text.find('.') == std::string::npos);
  if (value == 0 || (value > 1 && !whole)) {
    throw UsageError(
        fmt::format("{} takes a count such as 100000, or a fraction such as 0.1, not '{}'", flag, text));
  }
  if (whole) {
    view.subsample_count = static_cast<std::uint64_t>(std::min(value, 1e18));
  } else {
    view.subsample_fraction = value;
  }
}

}  // namespace

void declare_view(Parser& parser, View& view) {
  parser.section("View (which rows and columns are used; nothing is copied)");
  parser.add({"columns", "LIST", "Use only these, counted from 0, such as 0-19,40", "all"},
             [&view](const std::string& flag, const std::string& text) {
               view.columns = parse_columns(flag, text);
             });
  parser.add({"holdout", "F", "Set this fraction aside; training reports its score", "none"},
             [&view](const std::string& flag, const std::string& text) {
               view.holdout = number_or_zero(flag, text);
               if (view.holdout > 0 && view.holdout < 1) return;
               throw UsageError(
                   fmt::format("{} takes a fraction between 0 and 1, such as 0.1, not '{}'", flag, text));
             });
  parser.choice<std::optional<Unit>, Unit>(
      {"holdout-by", "", "What is held out whole", "sample if there are several, else row"}, view.holdout_by,
      {{"row", Unit::row}, {"sample", Unit::sample}, {"label", Unit::label}});
  parser.flag("stratify", "Hold out the same fraction of each label", view.stratify);
  parser.choice<std::optional<Part>, Part>({"part", "", "Which side of the hold-out to use"}, view.part,
                                           {{"train", Part::train}, {"holdout", Part::holdout}});
  parser.add(
      {"subsample", "N|F", "Use only this many, or this fraction, of what the hold-out leaves", "all"},
      [&view](const std::string& flag, const std::string& text) { parse_subsample(flag, text, view); });
  parser.choice<std::optional<Unit>, Unit>({"subsample-by", "", "What --subsample counts", "row"},
                                           view.subsample_by, {{"row", Unit::row}, {"sample", Unit::sample}});
  parser.count({"split-seed", "N", "Decides the hold-out and the subsample"}, view.seed);
}

}  // namespace mixtide::cli
