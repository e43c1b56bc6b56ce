// Linear scores: the probes' vectors stay in memory while the models go by.
#include <algorithm>
#include <numeric>

#include <mixtide/algorithms/linear_scores.hpp>
#include <mixtide/engine/tasks.hpp>

#include "scorer.hpp"

namespace mixtide::app {
namespace {

using algorithms::Supervectors;

class LinearScorer : public Scorer {
 public:
  LinearScorer(SpeakerCall& call, bool per_row)
      : call_(call),
        ubm_(call.ubm()),
        per_row_(per_row),
        vector_bytes_(Supervectors::bytes_each(ubm_.model, ubm_.precision)),
        tile_(std::clamp<std::size_t>((std::size_t{8} << 20) / vector_bytes_ / 12 * 12, 4, 48)) {}

  engine::Need need(std::size_t batch_probes) const override {
    const std::uint64_t means = ubm_.model.means.values.size() * sizeof(double);
    return {"vectors of probes and models", means + batch_probes * vector_bytes_,
            2 * means + tile_ * vector_bytes_ + Supervectors::working_bytes};
  }

  void take_probes(const engine::Context& context, const Templates& templates,
                   std::span<const std::uint32_t> probes) override {
    if (probes.size() > capacity_) probes_.emplace(ubm_.model, ubm_.precision, capacity_ = probes.size());
    engine::run_local_tasks(
        context, probes.size(), call_.threads(), [&](std::size_t worker, std::uint64_t i) {
          probes_->set_probe(
              i, call_.summer(worker).sum(context, templates.utterances(), templates.samples(probes[i])),
              per_row_);
        });
  }

  void score(const engine::Context& context, const io::SpeakerFile& models, TrialBatch& batch) override {
    tiles_.resize(call_.threads());
    batch.listed.empty() ? score_all(context, models, batch) : score_listed(context, models, batch);
  }

 private:
  struct Tile {
    Supervectors vectors;
    std::vector<double> means;
  };

  const Supervectors& load(std::size_t worker, const io::SpeakerFile& models, engine::Range wanted) {
    std::optional<Tile>& tile = tiles_[worker];
    if (!tile) tile.emplace(Tile{{ubm_.model, ubm_.precision, tile_}, ubm_.model.means.values});
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      models.read_means(wanted.first + i, tile->means);
      tile->vectors.set_speaker(i, tile->means);
    }
    return tile->vectors;
  }

  void score_all(const engine::Context& context, const io::SpeakerFile& models, TrialBatch& batch) {
    const std::size_t tiles = (batch.models + tile_ - 1) / tile_;
    engine::run_local_tasks(context, tiles, call_.threads(), [&](std::size_t worker, std::uint64_t tile) {
      const engine::Range some{tile * tile_, std::min((tile + 1) * tile_, batch.models)};
      load(worker, models, some)
          .score(some.size(), *probes_, {0, batch.probes.size()}, &batch.scores[some.first], batch.models);
    });
  }

  void score_listed(const engine::Context& context, const io::SpeakerFile& models, TrialBatch& batch) {
    const auto model_of = [&](std::uint32_t trial) { return batch.listed[trial].model; };
    std::vector<std::uint32_t> order(batch.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, model_of);
    engine::run_local_tasks(context, batch.models, call_.threads(),
                            [&](std::size_t worker, std::uint64_t model) {
                              auto trial = std::ranges::lower_bound(order, model, {}, model_of);
                              const auto end = std::ranges::upper_bound(order, model, {}, model_of);
                              if (trial == end) return;
                              const Supervectors& vector = load(worker, models, {model, model + 1});
                              for (; trial != end; ++trial) {
                                const std::uint64_t probe = batch.listed[*trial].probe;
                                vector.score(1, *probes_, {probe, probe + 1}, &batch.scores[*trial], 1);
                              }
                            });
  }

  SpeakerCall& call_;
  const Background& ubm_;
  bool per_row_;
  std::size_t vector_bytes_;
  std::size_t tile_;  ///< Models that a thread holds at a time.
  std::size_t capacity_ = 0;
  std::optional<Supervectors> probes_;
  std::vector<std::optional<Tile>> tiles_;
};

}  // namespace

std::unique_ptr<Scorer> make_linear_scorer(SpeakerCall& call, bool per_row) {
  return std::make_unique<LinearScorer>(call, per_row);
}

}  // namespace mixtide::app
