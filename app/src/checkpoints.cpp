#include "checkpoints.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <map>

#include <mixtide/algorithms/mixture_sums.hpp>
#include <mixtide/model_forms.hpp>

namespace mixtide::app {
namespace {

using When = CheckpointOptions::When;

double interval_of(const CheckpointOptions& options) {
  if (options.when != When::periodically) return std::numeric_limits<double>::infinity();
  if (!(options.seconds > 0)) throw UsageError("--checkpoint-every must be more than 0 seconds");
  return options.seconds;
}

}  // namespace

void Snapshot::transfer(engine::Archive& archive) {
  archive(columns.mean, columns.variance, columns.minimum, columns.maximum, restart, iterations, trainer,
          best);
}

engine::Need Checkpoints::need(const algorithms::Workload& workload, bool relocates) {
  // A paused pass holds its sums so far, their record and that of an earlier pass. Saving copies the records
  // and the snapshot, which is a trainer and the best model. A growing buffer is briefly there twice.
  const bool mixture = workload.components > 0;
  const algorithms::MixtureLayout layout(
      workload.covariance, std::max(workload.components, workload.clusters), workload.columns,
      mixture ? algorithms::moments_for(workload.covariance) : algorithms::Moments::first);
  const std::size_t row_bytes = (workload.columns + 1) * sizeof(double);
  const std::size_t model_bytes =
      mixture ? 2 * forms::mixture_bytes(workload.covariance, layout.components, workload.columns)
              : layout.components * row_bytes;
  // A mixture of any form may begin as a diagonal one.
  const algorithms::SumLayout diagonal{layout.components, workload.columns, algorithms::Moments::second};
  const std::size_t sums = mixture ? std::max(layout.size(), diagonal.size()) : layout.size();
  // Relocation takes second moments too, but in steps of one pass.
  const std::size_t iterating =
      std::max(4 * sums, relocates ? 3 * diagonal.size() : 0) * engine::ExactSums::bytes_per_sum;
  const std::size_t seeding = 3 * workload.centres * row_bytes;
  return {"checkpoints", 3 * model_bytes + std::max(iterating, seeding)};
}

Checkpoints::Checkpoints(const RunOptions& run, const Provenance& identity, std::size_t iterations,
                         std::string arithmetic, bool is_root)
    : run_(run),
      iterations_(iterations),
      arithmetic_(std::move(arithmetic)),
      is_root_(is_root),
      files_(run.output),
      journal_(interval_of(run.checkpoint), [this](engine::Context& context) { save_or_warn(context); }) {
  for (const auto& [name, value] : identity) identity_.insert(identity_.end(), {name, value});
}

bool Checkpoints::resume(engine::Context& context) {
  engine::Bytes bytes;
  if (is_root_ && run_.checkpoint.fresh) files_.remove();
  if (is_root_) bytes = files_.load(context);
  bytes.resize(static_cast<std::size_t>(context.ranks().max(static_cast<std::int64_t>(bytes.size()))));
  if (!bytes.empty()) {
    context.ranks().broadcast(bytes);
    engine::Archive archive(bytes);
    std::vector<std::string> identity;
    std::size_t iterations = 0;
    archive(identity);
    require_identity(identity);
    std::string arithmetic;
    archive(iterations, arithmetic, snapshot_, journal_);
    adopt_iterations(iterations);
    if (arithmetic != arithmetic_) {
      context.warn(
          fmt::format("the checkpoint is from {}, and this is {}. The model's last "
                      "bits may differ from an unbroken run's.",
                      arithmetic, arithmetic_));
    }
  }
  begun_ = true;
  return !bytes.empty();
}

void Checkpoints::require_identity(const std::vector<std::string>& stored) const {
  std::map<std::string, std::pair<std::string, std::string>> values;
  for (std::size_t i = 0; i + 1 < stored.size(); i += 2) values[stored[i]].first = stored[i + 1];
  for (std::size_t i = 0; i + 1 < identity_.size(); i += 2) values[identity_[i]].second = identity_[i + 1];
  std::vector<std::string> differences;
  for (const auto& [name, both] : values) {
    // What only one side has follows from something that both have, such as the kind of model.
    if (both.first == both.second || both.first.empty() || both.second.empty()) continue;
    differences.push_back(fmt::format("\n  {}: {} in the checkpoint, {} now", name, both.first, both.second));
  }
  if (differences.empty()) return;
  throw UsageError(
      fmt::format("{} is for other data or options, and was left as it is:{}\nRun the command that made "
                  "it, choose another output, or discard it with --fresh.",
                  name(), fmt::join(differences, "")));
}

void Checkpoints::adopt_iterations(std::size_t stored) {
  if (stored == iterations_) return;
  if (snapshot_.restart > 0 || snapshot_.iterations > iterations_) {
    throw UsageError(
        fmt::format("{} was made with --iterations {}, not {}, and {}. Give the former again, or discard it "
                    "with --fresh.",
                    name(), stored, iterations_,
                    snapshot_.restart > 0 ? "has finished a restart that way"
                                          : fmt::format("has done {}", snapshot_.iterations)));
  }
  // At either limit the next step may be an iteration for one and the final pass for the other.
  if (snapshot_.iterations == std::min(stored, iterations_)) journal_.clear();
}

void Checkpoints::begin_step(engine::Context& context, bool within_iteration) {
  journal_.clear();
  if (run_.checkpoint.when == When::each_iteration && !within_iteration) journal_.save(context);
  if (run_.checkpoint.when == When::periodically) journal_.save_if_due(context);
}

void Checkpoints::save() {
  files_.save([this](engine::Archive& archive) {
    archive(identity_, iterations_, arithmetic_, snapshot_, journal_);
  });
}

void Checkpoints::save_or_warn(const engine::Context& context) {
  if (!is_root_) return;
  try {
    save();
    context.detail("checkpoint saved");
  } catch (const Error& error) {
    // The disk may well recover before the model is due, and ending now would lose the same work.
    context.warn(fmt::format("no checkpoint was saved, and training goes on: {}", error.what()));
  }
}

bool Checkpoints::save_at_exit() {
  if (!begun_ || !saves()) return false;
  if (is_root_) save();
  return true;
}

void Checkpoints::remove(const engine::Context& context) {
  try {
    if (is_root_) files_.remove();
  } catch (const Error& error) {
    context.warn(error.what());
  }
}

}  // namespace mixtide::app
