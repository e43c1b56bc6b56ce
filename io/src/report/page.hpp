#pragma once

#include <span>
#include <string>
#include <string_view>

#include <mixtide/io/report.hpp>

#include "markup.hpp"

/// The parts that every report is made of.
namespace mixtide::io::report {

/// Applies within an element of the class "mixtide".
extern const std::string_view style_sheet;

struct Heading {
  std::string command;  ///< The one that writes such reports.
  std::string kind;     ///< Such as "Speaker experiment".
  std::string title;
  std::string version;
  std::span<const ReportEntry> facts;
};

/// A whole document, which forbids itself scripts and the network.
std::string page(const Heading& heading, const Html& sections);

/// Nothing if the content is empty.
Html section(std::string_view title, const Html& content);
/// Side by side where there is room.
Html columns(const Html& cards);
Html card(std::string_view title, std::string_view remark, const Html& content);
/// One headline figure. Tiles go in a row.
Html tile(std::string_view name, std::string_view value, std::string_view remark, bool leading = false);
Html tile_row(const Html& tiles);
Html notice(std::string_view sentence);
/// Names and values, two to a line.
Html entry_list(std::span<const ReportEntry> entries);

}  // namespace mixtide::io::report
