#pragma once

#include <string>
#include <vector>

#include <mixtide/io/output_file.hpp>
#include <mixtide/speakers.hpp>

#include "trials.hpp"

namespace mixtide::app {

/// Turns batches of scores, in their order, into the lines of Bob's score file and of the best matches.
class ScoreFiles {
 public:
  using Append = io::OutputFile::Append;

  static engine::Need need(const io::SpeakerFile& models, const Templates& probes, std::size_t batch_probes);

  /// Writes the headers. Either file may be empty. The arguments outlive it.
  ScoreFiles(const io::SpeakerFile& models, const Templates& probes, std::optional<double> reject_below,
             Append scores, Append best_matches);

  /// Also counts the trials and the decisions.
  void add(const engine::Context& context, const TrialBatch& batch, std::size_t threads,
           speaker::Scoring& counts);

 private:
  void write_scores(const engine::Context& context, const TrialBatch& batch, std::size_t threads) const;
  void judge(const TrialBatch& batch, std::size_t probe, const io::Caption& caption,
             speaker::Scoring& counts) const;

  const io::SpeakerFile& models_;
  const Templates& probes_;
  std::optional<double> reject_below_;
  Append scores_;
  Append best_matches_;
  std::vector<std::string> model_cells_;  ///< As they stand in a line, with a comma after each.
  std::vector<std::string> probe_cells_;  ///< Of the present batch.
};

}  // namespace mixtide::app
