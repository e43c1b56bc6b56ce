#pragma once

#include <memory>

#include "speaker_call.hpp"
#include "trials.hpp"

namespace mixtide::app {

/// One way to score, on this rank's threads. A score depends on its model and its probe alone.
class Scorer {
 public:
  virtual ~Scorer() = default;
  virtual engine::Need need(std::size_t batch_probes) const = 0;
  /// Turns to these templates, which outlive the calls of score() that follow.
  virtual void take_probes(const engine::Context& context, const Templates& templates,
                           std::span<const std::uint32_t> probes) = 0;
  /// Fills in the scores of a batch of those probes, which are zero until then.
  virtual void score(const engine::Context& context, const io::SpeakerFile& models, TrialBatch& batch) = 0;
};

/// The call outlives these.
std::unique_ptr<Scorer> make_linear_scorer(SpeakerCall& call, bool per_row);
std::unique_ptr<Scorer> make_ratio_scorer(SpeakerCall& call, bool per_row);

}  // namespace mixtide::app
