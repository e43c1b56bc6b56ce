// Log-likelihood ratios: each thread holds the rows of some probes while the models go by.
#include <algorithm>
#include <cstring>
#include <utility>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/engine/tasks.hpp>

#include "scorer.hpp"

namespace mixtide::app {
namespace {

/// Enough rows that reading and packing a model costs little beside scoring them.
constexpr std::size_t held_blocks = 4;

/// One thread's blocks, which wait until it has no room for more.
class HeldRows {
 public:
  HeldRows(Summer& summer, const GmmModel& ubm, std::size_t capacity, const io::SpeakerFile& models,
           TrialBatch& batch)
      : summer_(summer), ubm_(ubm), capacity_(capacity), models_(models), batch_(batch) {}

  void add(const engine::Context& context, std::uint32_t probe, engine::Block block) {
    if (rows_ + block.rows > capacity_) flush(context);
    const std::size_t row_bytes = block.bytes() / block.rows;
    values_.resize(capacity_ * row_bytes);
    block.data = std::memcpy(&values_[rows_ * row_bytes], block.data, block.bytes());
    rows_ += block.rows;
    pieces_.push_back({probe, block});
  }

  /// Adds each block's log-likelihood ratio to the scores of its probe.
  void flush(const engine::Context& context) {
    if (pieces_.empty()) return;
    std::unique_ptr<algorithms::SampleKernel> kernel = summer_.open(ubm_, algorithms::Moments::none);
    for (Piece& piece : pieces_) piece.background = log_likelihood(*kernel, piece.block);
    kernel.reset();

    std::vector<bool> wanted(batch_.models);
    const engine::Range trials = batch_.trials_of({pieces_.front().probe, pieces_.back().probe + 1});
    for (std::size_t i = trials.first; i < trials.end; ++i) wanted[batch_.trial(i).model] = true;
    for (std::uint32_t model = 0; model < batch_.models; ++model) {
      context.check_cancelled();
      if (wanted[model]) score(model);
    }
    pieces_.clear();
    rows_ = 0;
  }

 private:
  struct Piece {
    std::uint32_t probe = 0;
    engine::Block block;
    double background = 0;
  };

  static double log_likelihood(algorithms::SampleKernel& kernel, const engine::Block& block) {
    double sum = 0;
    std::optional<engine::Block> left = block;
    kernel.add([&] { return std::exchange(left, std::nullopt); }, {&sum, 1});
    return sum;
  }

  void score(std::uint32_t number) {
    const Model model = models_.model(number);
    algorithms::check_model(
        model, models_.path().string() + ": the model '" + std::string(models_.name(number)) + "'");
    const auto kernel = summer_.open(std::get<GmmModel>(model), algorithms::Moments::none);
    for (const Piece& piece : pieces_) {
      if (const std::size_t trial = batch_.find({piece.probe, number}); trial < batch_.size())
        batch_.scores[trial] += log_likelihood(*kernel, piece.block) - piece.background;
    }
  }

  Summer& summer_;
  const GmmModel& ubm_;
  std::size_t capacity_;
  const io::SpeakerFile& models_;
  TrialBatch& batch_;
  std::size_t rows_ = 0;
  engine::Bytes values_;
  std::vector<Piece> pieces_;
};

class RatioScorer : public Scorer {
 public:
  RatioScorer(SpeakerCall& call, bool per_row)
      : call_(call), per_row_(per_row), capacity_(held_blocks * call.block_rows()) {}

  engine::Need need(std::size_t /*batch_probes*/) const override {
    const GmmModel& ubm = call_.ubm().model;
    return {"rows of probes, and a model", 0,
            capacity_ * (ubm.means.columns * sizeof(double) + 128) + 2 * algorithms::SampleSums::bytes(ubm)};
  }

  void take_probes(const engine::Context& /*context*/, const Templates& templates,
                   std::span<const std::uint32_t> probes) override {
    templates_ = &templates;
    std::uint64_t rows = 0;
    for (const std::uint32_t probe : probes) rows += templates.rows(probe);
    const std::uint64_t share = std::min<std::uint64_t>(capacity_, rows / (2 * call_.threads()));
    starts_ = {0};
    rows = 0;
    for (std::uint32_t i = 0; i < probes.size(); ++i) {
      const std::uint64_t more = templates.rows(probes[i]);
      if (rows > 0 && rows + more > share) starts_.push_back(i), rows = 0;
      rows += more;
    }
    starts_.push_back(static_cast<std::uint32_t>(probes.size()));
  }

  void score(const engine::Context& context, const io::SpeakerFile& models, TrialBatch& batch) override {
    engine::run_local_tasks(
        context, starts_.size() - 1, call_.threads(), [&](std::size_t worker, std::uint64_t task) {
          Summer& summer = call_.summer(worker);
          HeldRows held(summer, call_.ubm().model, capacity_, models, batch);
          for (std::uint32_t probe = starts_[task]; probe < starts_[task + 1]; ++probe) {
            const algorithms::BlockFeed blocks =
                summer.read(context, templates_->utterances(), templates_->samples(batch.probes[probe]));
            while (const std::optional<engine::Block> block = blocks()) held.add(context, probe, *block);
          }
          held.flush(context);
        });
    for (std::uint64_t probe = 0; per_row_ && probe < batch.probes.size(); ++probe) {
      const auto rows = static_cast<double>(templates_->rows(batch.probes[probe]));
      const engine::Range trials = batch.trials_of({probe, probe + 1});
      for (std::size_t i = trials.first; i < trials.end; ++i) batch.scores[i] /= rows;
    }
  }

 private:
  SpeakerCall& call_;
  bool per_row_;
  std::size_t capacity_;  ///< Rows that a thread holds.
  const Templates* templates_ = nullptr;
  std::vector<std::uint32_t> starts_;  ///< The first probe of each task, and the end of the last.
};

}  // namespace

std::unique_ptr<Scorer> make_ratio_scorer(SpeakerCall& call, bool per_row) {
  return std::make_unique<RatioScorer>(call, per_row);
}

}  // namespace mixtide::app
