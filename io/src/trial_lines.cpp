#include "trial_lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

namespace mixtide::io {
namespace {

using TrialWords = std::initializer_list<std::string_view>;

const TrialWords trial_score_columns = {"score", "scores", "llr", "y_score"};
const TrialWords trial_label_columns = {"target",      "is_target", "targettype",
                                        "target_type", "label",     "y_true"};
/// Bob's present names, and those of 2022.
constexpr std::array<std::array<std::string_view, 2>, 2> trial_subject_columns{
    {{"probe_subject_id", "bio_ref_subject_id"}, {"probe_reference_id", "bio_ref_reference_id"}}};

const TrialWords target_words = {"true", "yes", "target", "tgt", "genuine"};
const TrialWords non_target_words = {"false",      "no",  "nontarget", "non-target",
                                     "non_target", "imp", "impostor",  "imposter"};
/// As pandas, R and spreadsheets write a missing number.
const TrialWords no_score_words = {"", "na", "n/a", "#n/a"};

bool is_among(std::string_view word, TrialWords words) {
  return std::ranges::find(words, word) != words.end();
}

std::optional<double> unusual_score(std::string_view cell, char decimal_mark) {
  std::string text = lower_case(std::string(cell));
  if (is_among(text, no_score_words)) return std::numeric_limits<double>::quiet_NaN();
  constexpr std::string_view typeset_minus = "\xe2\x88\x92";
  if (text.starts_with(typeset_minus)) text.replace(0, typeset_minus.size(), "-");
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  if (decimal_mark == ',' && text.find('.') != std::string::npos) return std::nullopt;
  if (decimal_mark != '.') std::ranges::replace(text, ',', '.');
  double score = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, score);
  if (stop != end || error == std::errc::invalid_argument) return std::nullopt;
  if (error == std::errc()) return score;
  const std::size_t exponent = text.find('e');
  if (exponent == std::string::npos) return std::nullopt;
  const double size = text[exponent + 1] == '-' ? 0 : std::numeric_limits<double>::infinity();
  return text.front() == '-' ? -size : size;
}

bool parse_score(std::string_view cell, char decimal_mark, double& score) {
  if (decimal_mark != ',') {
    const auto [stop, error] = std::from_chars(cell.begin(), cell.end(), score);
    if (error == std::errc() && stop == cell.end()) return true;
  }
  const std::optional<double> unusual = unusual_score(cell, decimal_mark);
  score = unusual.value_or(0);
  return unusual.has_value();
}

std::optional<bool> label_is_target(std::string_view cell) {
  if (cell == "0" || cell == "1") return cell == "1";
  const std::string word = lower_case(std::string(cell));
  if (is_among(word, target_words)) return true;
  if (is_among(word, non_target_words)) return false;
  double value = 0;
  if (!parse_score(cell, 0, value) || (value != 1 && value != 0 && value != -1)) return std::nullopt;
  return value == 1;
}

std::optional<TrialLayout> layout_under(const CsvHeader& header) {
  if (!header.has(trial_score_columns)) return std::nullopt;
  TrialLayout layout{header, header.line, header.column(trial_score_columns)};
  while (layout.header.names.back().empty()) layout.header.names.pop_back();
  for (const auto& [probe, model] : trial_subject_columns) {
    if (!header.has({&probe, 1}) || !header.has({&model, 1})) continue;
    layout.kind = header.column(probe);
    layout.other_subject = header.column(model);
    return layout;
  }
  if (!header.has(trial_label_columns)) return std::nullopt;
  layout.kind = header.column(trial_label_columns);
  return layout;
}

/// Bob's text without a header: the model's subject, the probe's subject, the probe, the score.
std::optional<TrialLayout> four_column_layout(const File& file) {
  std::optional<TrialLayout> layout;
  for_opening_lines(file, [&](std::string_view line, std::uint64_t number) {
    CsvSplitter splitter(' ');
    if (is_comment_line(line) || !splitter.add_line(line)) return true;
    const std::vector<std::string>& cells = splitter.cells();
    double score = 0;
    if (cells.back().empty() || !parse_score(cells.back(), 0, score)) return true;
    if (cells.size() != 4) return true;
    // Two names, a score and a label look much the same.
    if (cells[2].find('.') != std::string::npos && is_number(cells[2]) && label_is_target(cells[3]))
      return false;
    layout = TrialLayout{{0, ' ', std::vector<std::string>(4)}, number - 1, 3, 0, 1};
    return false;
  });
  return layout;
}

char find_decimal_mark(const File& file, const TrialLayout& layout) {
  char mark = 0;
  for_opening_lines(file, [&](std::string_view line, std::uint64_t number) {
    CsvSplitter splitter(layout.header.separator);
    if (number <= layout.lines_before || is_comment_line(line) || !splitter.add_line(line)) return true;
    if (splitter.cells().size() <= layout.score) return true;
    const std::string& cell = splitter.cells()[layout.score];
    const std::size_t place = cell.find_last_of(".,");
    if (place != std::string::npos) mark = cell[place];
    return mark == 0;
  });
  return mark;
}

std::string shown_cell(std::string_view cell) {
  constexpr std::size_t longest = 40;
  std::string shown(cell.substr(0, longest));
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' '; }, '?');
  return fmt::format("'{}{}'", shown, cell.size() > longest ? "..." : "");
}

}  // namespace

TrialLayout find_trial_layout(const File& file) {
  if (file.size() == 0) throw Error("it is empty");
  if (file.text(0, 1 << 16).find('\0') != std::string::npos) {
    throw Error("it is not UTF-8 text; if it is compressed, unpack it, or else save it as CSV in UTF-8");
  }
  std::optional<TrialLayout> layout;
  // A title may hold the same words as a header.
  for (const bool doubtful : {false, true}) {
    if (layout) break;
    const std::optional<CsvHeader> header = find_csv_header(
        file, [&](const CsvHeader& one) { return one.doubtful() == doubtful && layout_under(one); });
    if (header) layout = layout_under(*header);
  }
  if (!layout) layout = four_column_layout(file);
  if (!layout) {
    throw Error(fmt::format(
        "none of its first {} lines is a header with the column score and either target, label, or "
        "probe_subject_id and bio_ref_subject_id; nor is it Bob's four-column text. Add a header that names "
        "them",
        opening_lines));
  }
  layout->decimal_mark = find_decimal_mark(file, *layout);
  return *layout;
}

bool TrialLineParser::split(std::string_view line) {
  cells_.clear();
  const char separator = layout_.header.separator;
  if (line.find('"') != std::string_view::npos) {
    if (!splitter_.add_line(line)) {
      splitter_ = CsvSplitter(separator);
      return false;
    }
    cells_.assign(splitter_.cells().begin(), splitter_.cells().end());
    return true;
  }
  while (true) {
    if (separator == ' ') line = trimmed(line);
    const std::size_t end = separator == ' ' ? find_separator(line, ' ') : line.find(separator);
    cells_.emplace_back(line.data(), std::min(end, line.size()));
    if (end == std::string_view::npos) return true;
    line.remove_prefix(end + 1);
  }
}

TrialLineParser::Fault TrialLineParser::read(std::string_view line, ScoredTrial& trial) {
  if (!split(line)) return Fault::open_quotation;
  const std::size_t columns = layout_.header.names.size();
  while (cells_.size() > columns && trimmed(cells_.back()).empty()) cells_.pop_back();
  if (cells_.size() > columns ||
      cells_.size() <= std::max({layout_.score, layout_.kind, layout_.other_subject.value_or(0)})) {
    return Fault::cell_count;
  }
  if (!parse_score(trimmed(cells_[layout_.score]), layout_.decimal_mark, trial.score)) return Fault::score;
  const std::string_view kind = trimmed(cells_[layout_.kind]);
  if (layout_.other_subject) {
    const std::string_view other = trimmed(cells_[*layout_.other_subject]);
    trial.target = kind == other;
    return kind.empty() || other.empty() ? Fault::subject : Fault::none;
  }
  const std::optional<bool> target = label_is_target(kind);
  trial.target = target.value_or(false);
  return target ? Fault::none : Fault::label;
}

std::optional<ScoredTrial> TrialLineParser::parse(std::string_view line) {
  // Not only the first line has one, if files were joined.
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  if (layout_.header.line == 0 && is_comment_line(line)) return std::nullopt;
  ScoredTrial trial;
  const Fault fault = read(line, trial);
  if (fault == Fault::none) return trial;
  if (is_blank_line(line) || is_comment_line(line) || (fault == Fault::score && repeats_header())) {
    return std::nullopt;
  }
  throw Error(describe(fault));
}

bool TrialLineParser::repeats_header() const {
  return std::ranges::equal(cells_, layout_.header.names, [](std::string_view cell, const std::string& name) {
    std::string word = lower_case(std::string(trimmed(cell)));
    std::ranges::replace_if(
        word, [](char c) { return c == ' ' || c == '-'; }, '_');
    return word == name;
  });
}

std::string TrialLineParser::describe(Fault fault) const {
  const CsvHeader& header = layout_.header;
  if (fault == Fault::open_quotation) {
    return "a quotation mark is not closed; in a score file, no cell may hold a line break";
  }
  if (fault == Fault::cell_count) {
    const bool more = cells_.size() > header.names.size();
    return fmt::format("it has {} cell{}, but {} {}; {}", cells_.size(), cells_.size() == 1 ? "" : "s",
                       header.line > 0 ? "the header has" : "Bob's text has", header.names.size(),
                       more ? fmt::format("put quotation marks around a cell with '{}'", header.separator)
                            : "complete or remove the line");
  }
  if (fault == Fault::subject) {
    return "a subject is empty, so the trial is neither a target nor a non-target; fill it in or remove the "
           "line";
  }
  if (fault == Fault::label) {
    return fmt::format("the {} {} is none of 1, 0, true, false, target and nontarget",
                       header.names[layout_.kind], shown_cell(trimmed(cells_[layout_.kind])));
  }
  const std::string_view cell = trimmed(cells_[layout_.score]);
  const bool comma = layout_.decimal_mark == ',';
  if (cell.find(comma ? '.' : ',') != std::string_view::npos) {
    return fmt::format(
        "the score {} is not a number with a decimal {}, as the first ones are; write all alike, "
        "without marks between thousands",
        shown_cell(cell), comma ? "comma" : "point");
  }
  return fmt::format("the score {} is not a number; write nan for a trial that failed", shown_cell(cell));
}

}  // namespace mixtide::io
