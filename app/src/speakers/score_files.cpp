#include "score_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <mixtide/engine/stall.hpp>
#include <mixtide/engine/tasks.hpp>
#include <mixtide/io/names.hpp>

namespace mixtide::app {
namespace {

/// The text that a thread formats before it is written.
constexpr std::size_t score_text_bytes = 2 << 20;
constexpr std::size_t longest_number = 32;

std::string cells_of(const io::Caption& caption) {
  std::string text = io::csv_cell(caption.name) + "," + io::csv_cell(caption.label) + ",";
  for (const std::string& cell : caption.cells) text += io::csv_cell(cell) + ",";
  return text;
}

std::string header_of(const std::string& side, const std::vector<std::string>& cell_names) {
  io::Caption names{side + "template_id", side + "subject_id"};
  for (const std::string& name : cell_names) names.cells.push_back(side + name);
  return cells_of(names);
}

/// The shortest text that reads back as the same value.
void append_score(std::string& text, double score) {
  std::array<char, longest_number> digits;
  if (std::isnan(score)) {
    text += "nan";
  } else {
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), score).ptr);
  }
}

std::size_t longest_of(const std::vector<std::string>& texts) {
  return std::ranges::max_element(texts, {}, &std::string::size)->size();
}

}  // namespace

engine::Need ScoreFiles::need(const io::SpeakerFile& models, const Templates& probes,
                              std::size_t batch_probes) {
  std::size_t longest = 0;
  for (std::size_t probe = 0; probe < probes.size(); ++probe)
    longest = std::max(longest, cells_of(probes.caption(probe)).size());
  return {"score file", models.bytes() + 64 * models.header().count + batch_probes * (2 * longest + 64),
          score_text_bytes};
}

ScoreFiles::ScoreFiles(const io::SpeakerFile& models, const Templates& probes,
                       std::optional<double> reject_below, Append scores, Append best_matches)
    : models_(models),
      probes_(probes),
      reject_below_(reject_below),
      scores_(std::move(scores)),
      best_matches_(std::move(best_matches)) {
  for (std::uint64_t model = 0; model < models.header().count; ++model)
    model_cells_.push_back(cells_of(models.caption(model)));
  const std::string header =
      header_of("probe_", probes.cell_names()) + header_of("bio_ref_", models.header().cell_names);
  if (scores_) scores_(header + "score\n");
  if (best_matches_) best_matches_(header + "score,decision\n");
}

void ScoreFiles::add(const engine::Context& context, const TrialBatch& batch, std::size_t threads,
                     speaker::Scoring& counts) {
  probe_cells_.clear();
  for (std::size_t probe = 0; probe < batch.probes.size(); ++probe) {
    const io::Caption caption = probes_.caption(batch.probes[probe]);
    probe_cells_.push_back(cells_of(caption));
    judge(batch, probe, caption, counts);
  }
  if (scores_) write_scores(context, batch, threads);
}

void ScoreFiles::write_scores(const engine::Context& context, const TrialBatch& batch,
                              std::size_t threads) const {
  const std::size_t line = longest_of(probe_cells_) + longest_of(model_cells_) + longest_number;
  const std::size_t lines = std::clamp<std::size_t>(score_text_bytes / line, 1, batch.size());
  std::vector<std::string> pieces(threads);
  for (std::size_t first = 0; first < batch.size(); first += threads * lines) {
    engine::run_local_tasks(context, threads, threads, [&](std::size_t /*worker*/, std::uint64_t piece) {
      std::string text = std::move(pieces[piece]);  // Neighbours share a cache line.
      text.clear();
      text.reserve(lines * line);
      for (std::size_t i = first + piece * lines; i < std::min(first + (piece + 1) * lines, batch.size());
           ++i) {
        const Trial trial = batch.trial(i);
        text += probe_cells_[trial.probe];
        text += model_cells_[trial.model];
        append_score(text, batch.scores[i]);
        text += '\n';
      }
      pieces[piece] = std::move(text);
    });
    const engine::Vigil vigil([] { return "writing the scores"; });
    for (const std::string& text : pieces) scores_(text);
  }
}

void ScoreFiles::judge(const TrialBatch& batch, std::size_t probe, const io::Caption& caption,
                       speaker::Scoring& counts) const {
  const engine::Range trials = batch.trials_of({probe, probe + 1});
  std::optional<std::size_t> best;
  for (std::size_t i = trials.first; i < trials.end; ++i) {
    const std::size_t model = batch.listed.empty() ? i - trials.first : batch.listed[i].model;
    counts.unlabelled += caption.label.empty() || models_.label(model).empty() ? 1 : 0;
    if (std::isnan(batch.scores[i])) {
      ++counts.failed;
    } else if (!best || batch.scores[i] > batch.scores[*best]) {
      best = i;
    }
  }
  counts.trials += trials.size();
  const bool accepted = best && !(reject_below_ && batch.scores[*best] < *reject_below_);
  counts.rejected += accepted ? 0 : 1;
  if (accepted && !caption.label.empty() && caption.label == models_.label(batch.trial(*best).model))
    ++counts.identified;
  if (!best_matches_) return;
  std::string line = probe_cells_[probe];
  line += best ? model_cells_[batch.trial(*best).model]
               : std::string(2 + models_.header().cell_names.size(), ',');
  append_score(line, best ? batch.scores[*best] : NAN);
  best_matches_(line + (accepted ? ",accept\n" : ",reject\n"));
}

}  // namespace mixtide::app
