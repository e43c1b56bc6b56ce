#include "src/online_method.hpp"

#include <fmt/format.h>

#include <limits>

#include "src/mixture_update.hpp"

namespace mixtide::algorithms {

void OnlineMethod::iterate(const Workspace& work, std::optional<double> holdout) {
  const engine::Stopwatch clock;
  const std::size_t done = course_.history.size();
  const engine::Random random = random_.stream(done);
  const engine::BatchPlan plan = batches_.plan(random.stream(0));
  const auto count = static_cast<double>(plan.batches());
  Batch batch{plan, batch_, BlendStep::of(done * plan.batches() + batch_, count),
              batch_ + 1 == plan.batches()};
  batch.step.scale = count;
  batch.step.row = work.data.weight() / count_unit(work.data) /
                   static_cast<double>(work.data.weight_summary().positive_rows);
  if (holdout) holdout_ = {*holdout};
  {
    const std::vector<double> sums = learn(work, batch);
    counts_.resize(blend_.layout().components);
    for (std::size_t k = 0; k < counts_.size(); ++k) counts_[k] += sums[blend_.layout().count(k)];
    score_sum_ += sums[SumLayout::score];
  }
  rows_ += plan.rows_in(batch_++);
  seconds_ += clock.seconds();
  const std::string label = fmt::format("{} {}/{}", name_, done + 1, iterations_);
  work.context.progress({label, "rows", rows_, work.data.rows(), seconds_, iterations_ - done});
  if (batch.ends_pass) conclude(work, label, random.stream(1));
}

void OnlineMethod::conclude(const Workspace& work, const std::string& label, engine::Random random) {
  const engine::Stopwatch clock;
  const Verdict verdict = end_pass(work, score_sum_, counts_, random);
  // Batches leave noise in the score. A pass that is no better than the last has reached it.
  const bool only_noise = verdict.worse && verdict.tolerance > 0;
  course_.record(verdict.score, only_noise ? std::numeric_limits<double>::infinity() : verdict.tolerance,
                 verdict.moved, seconds_ + clock.seconds());
  work.context.note(fmt::format("{}: {} {:.10g}{}{}", label, verdict.measure, verdict.score,
                                holdout_.empty() ? "" : fmt::format(", hold-out {:.10g}", holdout_[0]),
                                verdict.moved > 0 ? fmt::format(", re-seeded: {}", verdict.moved) : ""));
  batch_ = rows_ = 0;
  seconds_ = score_sum_ = 0;
  counts_.clear();
  holdout_.clear();
}

void OnlineMethod::transfer_passes(engine::Archive& archive) {
  archive(blend_, course_, batch_, rows_, seconds_, score_sum_, counts_, holdout_);
  if (archive.loading() && within_pass() && course_.history.size() >= iterations_) {
    throw UsageError(
        fmt::format("the checkpoint is within iteration {0}, beyond --iterations {1}. Give {0} or more, or "
                    "discard it with --fresh.",
                    course_.history.size() + 1, iterations_));
  }
}

}  // namespace mixtide::algorithms
