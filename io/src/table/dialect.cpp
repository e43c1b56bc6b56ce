#include "dialect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cells.hpp"
#include "csv_table.hpp"
#include "text.hpp"
#include "text_numbers.hpp"

namespace mixtide::io::table {
namespace {

using Row = std::vector<std::string_view>;

constexpr std::size_t judged_lines = 100;
constexpr std::size_t judged_bytes = 1 << 18;

struct NumberedLine {
  std::string text;
  std::uint64_t number = 0;
};

/// What kinds of cells a line has.
struct Census {
  std::size_t cells = 0;
  std::size_t numbers = 0;
  std::size_t words = 0;

  explicit Census(const Row& row) : cells(row.size()) {
    for (const std::string_view cell : row) {
      if (!cell.empty()) ++(resembles_number(cell) || marks_missing_value(cell) ? numbers : words);
    }
  }
  bool is_row() const { return numbers > 0 && numbers >= words; }
};

bool is_whole(std::string_view cell) {
  return cell.find_first_not_of("-0123456789") == std::string_view::npos;
}

bool counts_from(std::uint64_t first, std::span<const std::string_view> cells) {
  return std::ranges::all_of(cells, [&](std::string_view cell) { return cell == std::to_string(first++); });
}

class OpeningReader {
 public:
  explicit OpeningReader(const File& file) {
    read_lines(file);
    choose_separator();
    find_first_row();
    find_header();
    header_.empty() ? doubt_first_row() : name_columns();
    const auto titles = std::ranges::count_if(
        std::span(lines_).first(first_row_),
        [&](const NumberedLine& line) { return line.number != opening_.width_line && !split(line).empty(); });
    if (titles > 0 && rows().empty()) {
      throw Error(fmt::format("its first {} lines hold no row of numbers", opening_.first_line - 1));
    }
    if (titles > 0) opening_.left_out.push_back(fmt::format("lines of text above the numbers: {}", titles));
  }

  Opening take() { return std::move(opening_); }

 private:
  Row split(std::string_view text) const { return Cells(separator()).split(text, most_cells); }
  Row split(const NumberedLine& line) const { return split(line.text); }
  char separator() const { return opening_.dialect.separator; }
  std::span<const NumberedLine> rows() const { return std::span(lines_).subspan(first_row_); }

  void read_lines(const File& file) {
    Lines lines(file);
    std::size_t bytes = 0;
    bool in_quotes = false;
    while (lines_.size() < judged_lines && (bytes < judged_bytes || lines_.size() < 3)) {
      const auto line = lines.next();
      if (!line) break;
      opening_.first_line = lines.number() + 1;
      if (is_blank_line(*line) && !in_quotes && trimmed(*line) != "\"\"") continue;
      const bool comment = !in_quotes && is_comment_line(*line);
      // Of a run of comments only the last can be the header.
      if (comment && !lines_.empty() && Cells(',').split(lines_.back().text, 1).empty()) {
        bytes -= lines_.back().text.size();
        lines_.pop_back();
      }
      bytes += line->size();
      // A name may have a line break in it.
      const bool continued = in_quotes && line->find('"') != std::string_view::npos && bytes < judged_bytes;
      if (!continued) lines_.push_back({"", lines.number()});
      std::string& text = lines_.back().text.append(continued ? " " : "").append(*line);
      in_quotes = !comment && std::ranges::count(text, '"') % 2 == 1;
    }
  }

  /// The one that gives most numbers, and then fewest words.
  void choose_separator() {
    std::pair<std::int64_t, std::int64_t> best{-1, 0};
    for (const char candidate : csv_separators) {
      Cells cells(candidate);
      std::pair<std::int64_t, std::int64_t> score;
      for (const NumberedLine& line : lines_) {
        const Census census(cells.split(line.text, most_cells));
        if (census.is_row()) score.first += static_cast<std::int64_t>(census.numbers);
        score.second -= static_cast<std::int64_t>(census.words);
      }
      // Without rows, it is the one that cuts the header.
      if (score.first == 0 && candidate != ' ') score.second = -score.second;
      if (score <= best) continue;
      best = score;
      opening_.dialect.separator = candidate;
    }
  }

  /// A line with a stray word is a faulty row if it is as wide as the rows, and otherwise a title.
  void find_first_row() {
    std::vector<Census> all;
    std::map<std::size_t, std::size_t> widths;
    for (const NumberedLine& line : lines_) {
      if (all.emplace_back(split(line)).is_row()) ++widths[all.back().cells];
    }
    std::uint64_t& width = opening_.dialect.width;
    for (const auto& [cells, count] : widths) width = width == 0 || count >= widths[width] ? cells : width;
    const auto is_names = [&](const Census& line) {
      return line.numbers == 0 && line.words > 0 && line.cells == width;
    };
    const std::size_t first_clean =
        std::ranges::find_if(all, [](const Census& line) { return line.is_row() && line.words == 0; }) -
        all.begin();
    for (; first_row_ < all.size(); ++first_row_) {
      const Census& line = all[first_row_];
      const bool names_follow = first_row_ < first_clean && first_clean < all.size() &&
                                std::any_of(&all[first_row_], &all[first_clean], is_names);
      const bool names_precede = std::any_of(all.data(), &all[first_row_], is_names);
      const bool faulty =
          line.cells == width && !names_follow && (line.is_row() || (line.numbers > 0 && names_precede));
      if (faulty || (line.is_row() && line.words == 0)) break;
    }
    if (has_numbered_header()) ++first_row_;
    if (rows().empty()) return;
    opening_.first_line = rows()[0].number;
    for (std::size_t i = all.size(); i-- > first_row_;) {
      if (all[i].cells == width) opening_.width_line = lines_[i].number;
    }
  }

  /// Whether there are rows after the first, and none has a whole number from this cell on.
  bool only_fractions_follow(std::size_t first_cell) const {
    return rows().size() > 1 && std::ranges::all_of(rows().subspan(1), [&](const NumberedLine& line) {
             const Row row = split(line);
             return row.empty() || line.text == rows()[0].text ||
                    std::none_of(row.begin() + static_cast<std::ptrdiff_t>(first_cell), row.end(), is_whole);
           });
  }

  /// pandas numbers the columns that have no names, and names may be numbers too. Without its index column,
  /// only fractions below tell such a header from a row.
  bool has_numbered_header() const {
    if (rows().empty()) return false;
    const Row first = split(rows()[0]);
    if (first.size() < 2) return false;
    if (first[0].empty())
      return counts_from(0, std::span(first).subspan(1)) || are_numbered(rows().subspan(1));
    const bool indexed = first.size() + 1 == opening_.dialect.width && separator() == ' ';
    return counts_from(0, first) && only_fractions_follow(indexed ? 1 : 0);
  }

  void doubt_first_row() {
    if (rows().size() < 4) return;
    const Row first = split(rows()[0]);
    const bool years = std::ranges::all_of(first, is_whole) && only_fractions_follow(0);
    if (!years && (first.size() < 2 || !counts_from(0, first))) return;
    opening_.doubt = fmt::format(
        "line {} is read as a row, but looks like a header; if it is one, put # before it", rows()[0].number);
  }

  bool are_numbered(std::span<const NumberedLine> lines) const {
    Row firsts;
    for (const NumberedLine& line : lines) {
      if (const Row row = split(line); !row.empty()) firsts.push_back(row[0]);
    }
    return firsts.size() > 1 && (counts_from(0, firsts) || counts_from(1, firsts));
  }

  /// R, and pandas between spaces, give the names of the rows no cell in the header.
  bool rows_have_names() const {
    return are_numbered(rows()) || std::ranges::all_of(rows(), [&](const NumberedLine& line) {
             return split(line).empty() || (line.text.starts_with('"') && !line.text.ends_with('"'));
           });
  }

  /// Of the lines just above the rows, such as groups, names and units, the one with most names.
  void find_header() {
    std::uint64_t& width = opening_.dialect.width;
    std::size_t most_names = 0;
    for (std::size_t i = first_row_; i-- > 0;) {
      const NumberedLine& line = lines_[i];
      const bool commented = is_comment_line(line.text);
      const Row cells = split(commented ? trimmed(line.text).substr(1) : line.text);
      Row distinct = cells;
      std::erase(distinct, "");
      std::ranges::sort(distinct);
      distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
      // A sentence has as many words as it likes.
      const bool binding = header_.empty() && !commented && separator() != ' ' && distinct.size() > 1;
      const bool short_by_index = !commented && !rows().empty() && cells.size() + 1 == width &&
                                  (cells.size() > 1 || separator() == ' ') && rows_have_names();
      if (commented && (!header_.empty() || Census(cells).is_row())) continue;
      if (cells.size() != width && !binding && !short_by_index) {
        if (header_.empty() && !commented) refuse_decimal_commas(line, cells);
        if (commented) continue;
        break;
      }
      if (!header_.empty() && (separator() == ' ' || Census(distinct).words < most_names)) break;
      most_names = Census(distinct).words;
      header_ = cells;
      if (short_by_index) header_.insert(header_.begin(), "");
      width = header_.size();
      opening_.width_line = line.number;
      opening_.dialect.header = commented ? "" : line.text;
    }
  }

  void refuse_decimal_commas(const NumberedLine& line, const Row& cells) const {
    const auto could_be_one_number = [&](const NumberedLine& row) {
      return parse_decimal(trimmed(row.text)).has_value();
    };
    if (separator() != ',' || cells.size() != 1 || opening_.dialect.width != 2 ||
        !std::ranges::all_of(rows(), could_be_one_number))
      return;
    throw Error(
        fmt::format("line {} has one name, but the rows have commas, which may be decimal marks; write "
                    "decimal points, or name both columns",
                    line.number));
  }

  void name_columns() {
    const auto is_index = [](std::string_view name) {
      return name.empty() || name.starts_with("Unnamed: 0");
    };
    const std::size_t unnamed = std::ranges::find_if_not(header_, is_index) - header_.begin();
    opening_.dialect.index_cells = unnamed < header_.size() ? unnamed : 0;
    if (opening_.dialect.index_cells > 0) opening_.left_out.emplace_back("the unnamed index column");
    if (Census(header_).words == 0) {
      opening_.left_out.push_back(fmt::format("line {}, which numbers the columns", opening_.width_line));
    }
    for (const std::string_view cell : header_) {
      std::string& name = opening_.names.emplace_back(cell);
      for (std::size_t at = 0; (at = name.find("\"\"", at)) != std::string::npos;) name.erase(at++, 1);
    }
  }

  Opening opening_;
  std::vector<NumberedLine> lines_;  ///< The first that are not blank.
  std::size_t first_row_ = 0;
  Row header_;
};

}  // namespace

Opening read_opening(const File& file) { return OpeningReader(file).take(); }

}  // namespace mixtide::io::table
