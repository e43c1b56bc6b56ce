#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <mixtide/io/protocol.hpp>

#include "csv_table.hpp"
#include "format.hpp"
#include "text.hpp"

namespace mixtide::io {
namespace {

constexpr auto trial_model_names = std::to_array<std::string_view>(
    {"enroll_template_id", "bio_ref_template_id", "bio_ref_reference_id", "model", "model_id", "modelid",
     "enroll", "enroll_id", "enrol", "enrol_id", "enrollment", "enrollment_id", "enrolment", "enrolment_id",
     "reference", "reference_id", "speaker", "speaker_id"});
constexpr auto trial_probe_names = std::to_array<std::string_view>(
    {"probe_template_id", "probe_key", "probe", "probe_id", "test", "test_id", "segment", "segment_id",
     "segmentid", "utterance", "utterance_id", "path"});
constexpr auto trial_answers =
    std::to_array<std::string_view>({"nontarget", "target", "", "0", "1", "non-target", "tgt", "imp",
                                     "impostor", "genuine", "true", "false"});

bool is_trial_answer(std::string_view word) {
  const auto known = [](std::string_view one) {
    return std::ranges::find(trial_answers, one) != trial_answers.end();
  };
  return known(word) || known(lower_case(std::string(word)));
}

bool is_trial_header(const CsvHeader& header) {
  if (!header.has(trial_model_names) || !header.has(trial_probe_names)) return false;
  if (!header.doubtful()) return true;
  // A title may hold both words too, but hardly side by side at its start.
  const std::size_t model = header.column(trial_model_names);
  const std::size_t probe = header.column(trial_probe_names);
  return model + probe == 1 || (model + probe == 3 && model * probe == 2 && header.names.size() == 3);
}

struct TrialTable {
  CsvHeader header;
  std::size_t model = 0;
  std::size_t probe = 1;
  std::size_t answer = 2;  ///< Checked where there is no header, as a sign that the columns are as assumed.
};

/// The separator and the order of columns that make trials of most of the opening lines.
TrialTable guess_trial_table(const File& file) {
  TrialTable best{{.separator = ' ', .names = std::vector<std::string>(3)}};
  std::size_t most = 0;
  for (const char separator : csv_separators) {
    std::size_t plain = 0;
    std::size_t answer_first = 0;
    for_opening_lines(file, [&](std::string_view line, std::uint64_t /*number*/) {
      CsvSplitter splitter(separator);
      if (is_comment_line(line) || !splitter.add_line(line)) return true;
      std::vector<std::string> cells = splitter.cells();
      cells.resize(std::max<std::size_t>(cells.size(), 4));
      if (cells[1].empty() || !cells[3].empty()) return true;
      if (is_trial_answer(cells[2])) {
        ++plain;
      } else if (cells[0] == "0" || cells[0] == "1") {
        ++answer_first;
      }
      return true;
    });
    if (std::max(plain, answer_first) <= most) continue;
    most = std::max(plain, answer_first);
    best.header.separator = separator;
    best = plain >= answer_first ? TrialTable{best.header} : TrialTable{best.header, 1, 2, 0};
  }
  return best;
}

TrialTable find_trial_table(const File& file) {
  const std::optional<CsvHeader> header = find_csv_header(file, is_trial_header);
  if (!header) return guess_trial_table(file);
  return {*header, header->column(trial_model_names), header->column(trial_probe_names),
          header->names.size()};
}

}  // namespace

void read_trials(const std::filesystem::path& path, const TrialSink& found) {
  constexpr std::string_view forms =
      "a trial list has a header with the columns model and probe, or only lines of MODEL PROBE "
      "[target|nontarget]";
  naming(path, [&] {
    const File file(path);
    refuse_archive(file);
    const TrialTable table = find_trial_table(file);
    bool any = false;
    read_csv_rows(file, table.header, [&](CsvCells cells, std::uint64_t line) {
      if (!is_trial_answer(cells[table.answer])) {
        throw Error(fmt::format("line {} has '{}' where target or nontarget belongs; {}", line,
                                cells[table.answer], forms));
      }
      if (cells[table.model].empty() || cells[table.probe].empty()) {
        throw Error(fmt::format("line {} has no {}; fill it in, or put # before a title or a comment", line,
                                cells[table.model].empty() ? "model" : "probe"));
      }
      any = true;
      found(cells[table.model], cells[table.probe], line);
    });
    if (!any) throw Error(fmt::format("it holds no trials; {}", forms));
  });
}

}  // namespace mixtide::io
