#include <fmt/format.h>

#include <array>

#include "trial_lines.hpp"

namespace mixtide::io {
namespace {

const std::initializer_list<std::string_view> trial_score_columns = {"score", "scores", "llr", "y_score"};
const std::initializer_list<std::string_view> trial_label_columns = {"target",      "is_target", "targettype",
                                                                     "target_type", "label",     "y_true"};
/// Bob's present names, and those of 2022.
constexpr std::array<std::array<std::string_view, 2>, 2> trial_subject_columns{
    {{"probe_subject_id", "bio_ref_subject_id"}, {"probe_reference_id", "bio_ref_reference_id"}}};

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

}  // namespace mixtide::io
