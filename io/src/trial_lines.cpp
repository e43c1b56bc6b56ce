#include "trial_lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace mixtide::io {
namespace {

using TrialWords = std::initializer_list<std::string_view>;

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

std::string shown_cell(std::string_view cell) {
  std::size_t longest = 40;
  while (longest < std::min<std::size_t>(cell.size(), 44) && (cell[longest] & 0xc0) == 0x80) ++longest;
  std::string shown(cell.substr(0, longest));
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' '; }, '?');
  return fmt::format("'{}{}'", shown, cell.size() > longest ? "..." : "");
}

/// Cuts a line without quotation marks, 16 bytes at a time. False if it cannot.
bool split_plain_line([[maybe_unused]] std::string_view line, [[maybe_unused]] char separator,
                      [[maybe_unused]] std::vector<std::string_view>& cells) {
#ifdef __SSE2__
  if (line.size() < 16 || separator == ' ') return false;
  std::size_t start = 0;
  for (std::size_t done = 0; done < line.size(); done += 16) {
    const std::size_t first = std::min(done, line.size() - 16);
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(line.data() + first));
    const auto places = [&](char c) {
      return static_cast<unsigned>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(c))));
    };
    if (places('"') != 0) return false;
    for (unsigned ends = places(separator) >> (done - first); ends != 0; ends &= ends - 1) {
      const std::size_t end = done + std::countr_zero(ends);
      cells.emplace_back(line.data() + start, end - start);
      start = end + 1;
    }
  }
  cells.emplace_back(line.data() + start, line.size() - start);
  return true;
#else
  return false;
#endif
}

/// Spares nearly every cell the call.
inline std::string_view trimmed_cell(std::string_view cell) {
  const auto visible = [](char c) { return c > ' ' && c <= '~'; };
  return !cell.empty() && visible(cell.front()) && visible(cell.back()) ? cell : trimmed(cell);
}

}  // namespace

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

inline bool TrialLineParser::split(std::string_view line) {
  cells_.clear();
  const char separator = layout_.header.separator;
  if (split_plain_line(line, separator, cells_)) return true;
  cells_.clear();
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
    const std::size_t end = find_separator(line, separator);
    cells_.emplace_back(line.data(), std::min(end, line.size()));
    if (end == std::string_view::npos) return true;
    line.remove_prefix(end + 1);
  }
}

inline TrialLineParser::Fault TrialLineParser::read(std::string_view line, ScoredTrial& trial) {
  if (!split(line)) return Fault::open_quotation;
  const std::size_t columns = layout_.header.names.size();
  while (cells_.size() > columns && trimmed(cells_.back()).empty()) cells_.pop_back();
  if (cells_.size() > columns ||
      cells_.size() <= std::max({layout_.score, layout_.kind, layout_.other_subject.value_or(0)})) {
    return Fault::cell_count;
  }
  if (!parse_score(trimmed_cell(cells_[layout_.score]), layout_.decimal_mark, trial.score))
    return Fault::score;
  const std::string_view kind = trimmed_cell(cells_[layout_.kind]);
  if (layout_.other_subject) {
    const std::string_view other = trimmed_cell(cells_[*layout_.other_subject]);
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
  if (is_blank_line(line) || (fault == Fault::score && repeats_header())) return std::nullopt;
  // A spreadsheet's #DIV/0! or #NAME? in the first column is no comment.
  const bool broken_formula =
      fault == Fault::score && layout_.score == 0 && (cells_[0].ends_with('!') || cells_[0].ends_with('?'));
  if (is_comment_line(line) && !broken_formula) return std::nullopt;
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
                       header.names[layout_.kind], shown_cell(trimmed_cell(cells_[layout_.kind])));
  }
  const std::string_view cell = trimmed_cell(cells_[layout_.score]);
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
