#include "trial.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/few_rows.hpp>
#include <mixtide/algorithms/portable_math.hpp>

#include "../labels.hpp"
#include "trial_scores.hpp"

namespace mixtide::app {
namespace {

/// For a start that few_row_centres() has made.
GmmOptions starting_at(GmmOptions options, Matrix centres) {
  options.init = std::move(centres);
  options.kmeans_iterations = 0;
  options.restarts = 1;
  return options;
}

std::unique_ptr<algorithms::Recipe> planned_recipe(const TrialSetting& setting, std::size_t candidate) {
  const GmmOptions options = setting.fit_options({.candidate = candidate});
  std::unique_ptr<algorithms::Recipe> recipe = algorithms::make_recipe(options);
  recipe->check(setting.data.catalog());
  return recipe;
}

std::size_t mixtures_of_trial(const TrialSetting& setting) {
  return setting.grid.per_label() ? setting.data.labels()->names().size() : 1;
}

/// A device's kernels for one dataset, or those for few rows in front of them.
class TrialKernels {
 public:
  TrialKernels(engine::Context& context, algorithms::Device& device, const engine::Dataset& data,
               const algorithms::Workload& workload, bool few_rows)
      : bound_(device.bind(context, data, workload)),
        direct_(few_rows ? algorithms::make_few_row_kernels(*bound_) : nullptr) {}
  algorithms::Kernels& operator*() const { return direct_ ? *direct_ : *bound_; }

 private:
  std::unique_ptr<algorithms::Kernels> bound_;
  std::unique_ptr<algorithms::Kernels> direct_;
};

class TrialRun {
 public:
  TrialRun(const TrialSetting& setting, const TrialLane& lane, algorithms::Device& device,
           const FitOrder& order, TrialState* state)
      : setting_(setting),
        lane_(lane),
        device_(device),
        order_(order),
        state_(state),
        options_(setting.fit_options(order)),
        workload_(setting.workload(order.candidate)),
        outcome_{{.trial = order.trial, .converged = true}} {
    if (order.resample) draw_.emplace(setting.resamples, *order.resample);
  }

  TrialOutcome run() {
    const std::size_t mixtures = setting_.grid.per_label() ? setting_.resamples.classes().size() : 1;
    if (state_ != nullptr) state_->resize(mixtures);
    if (setting_.grid.per_label()) {
      for (std::size_t index = 0; index < mixtures; ++index) train(static_cast<std::int32_t>(index));
      classify();
    } else {
      train(all_classes);
    }
    return std::move(outcome_);
  }

 private:
  static constexpr std::int32_t all_classes = -1;

  bool has_unseen_rows() const { return draw_ || setting_.holdout.dataset != nullptr; }
  Part part_of(bool unseen) const { return unseen && !draw_ ? Part::holdout : Part::train; }

  std::unique_ptr<TrialRows> rows_of(std::int32_t wanted, bool unseen) const {
    const Part part = part_of(unseen);
    const auto weigh = [this, wanted, unseen, part](std::uint64_t first_row, std::span<double> weights) {
      std::ranges::fill(weights, 1.0);
      if (draw_) draw_->count(first_row, weights);
      for (std::size_t i = 0; draw_ && unseen && i < weights.size(); ++i)
        weights[i] = weights[i] == 0 ? 1 : 0;
      if (wanted == all_classes) return;
      std::vector<std::int32_t> classes(weights.size());
      setting_.resamples.read_classes(first_row, classes, part);
      for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = classes[i] == wanted ? weights[i] : 0;
    };
    return std::make_unique<TrialRows>(lane_, part == Part::train ? setting_.training : setting_.holdout,
                                       draw_ || wanted != all_classes ? TrialRows::Weigher(weigh) : nullptr,
                                       unseen);
  }

  void require_rows(const engine::Dataset& data, std::int32_t wanted) const {
    const std::uint64_t rows = data.weight_summary().positive_rows;
    if (rows >= options_.components) return;
    std::string whose = "this resample";
    if (wanted != all_classes) {
      const auto label =
          static_cast<std::size_t>(setting_.resamples.classes()[static_cast<std::size_t>(wanted)]);
      whose = "label " + setting_.data.labels()->names()[label];
    }
    throw Error(fmt::format("{} has {} row(s) to train on, fewer than the {} components", whose, rows,
                            options_.components));
  }

  void train(std::int32_t wanted) {
    const std::unique_ptr<TrialRows> rows = rows_of(wanted, false);
    require_rows(rows->dataset(), wanted);
    std::unique_ptr<TrialRows> unseen;
    if (has_unseen_rows() && (wanted == all_classes || order_.patience > 0)) unseen = rows_of(wanted, true);
    if (unseen && unseen->dataset().weight() == 0) unseen.reset();
    if (!unseen && setting_.grid.criterion() == Criterion::holdout && draw_)
      throw Error("this resample leaves no row out, so it has no hold-out score");

    workload_.weighted = rows->dataset().weighted();
    const TrialKernels kernels(lane_.context, device_, rows->dataset(), workload_,
                               setting_.few_rows && setting_.on_cpu);
    algorithms::Workspace work{lane_.context, rows->dataset(), *kernels};
    std::optional<algorithms::Holdout> watched;
    if (unseen && order_.patience > 0)
      work.holdout = &watched.emplace(algorithms::Holdout{unseen->dataset(), order_.patience});
    add(fit(work, state_ != nullptr ? &(*state_)[outcome_.fits.size()] : nullptr), work);
    if (wanted == all_classes) measure(work, unseen.get());
  }

  algorithms::Fit fit(const algorithms::Workspace& work, MixtureState* state) const {
    const bool resumed = state != nullptr && !state->trainer.empty();
    const std::size_t restart = setting_.grid.restart(order_.start);
    const auto recipe = algorithms::make_recipe(
        !setting_.starts_directly() ? options_
        : resumed
            ? starting_at(options_, Matrix(options_.components, work.data.columns()))
            : starting_at(options_, algorithms::few_row_centres(work, options_, setting_.columns, restart)));
    const std::unique_ptr<algorithms::Trainer> trainer = recipe->start(restart, setting_.columns);
    if (resumed) engine::from_bytes(state->trainer, *trainer);
    if (resumed && work.holdout != nullptr) work.holdout->record = state->holdout;
    for (const std::size_t phases = recipe->phases().size(); trainer->phase() < phases; trainer->step(work)) {
      if (state == nullptr) continue;
      state->trainer = engine::to_bytes(*trainer);
      if (work.holdout != nullptr) state->holdout = work.holdout->record;
    }
    return trainer->take_fit();
  }

  void add(algorithms::Fit fit, const algorithms::Workspace& work) {
    TrialRecord& record = outcome_.record;
    record.best_iteration = std::max(record.best_iteration, fit.iterations);
    record.iterations = std::max(
        record.iterations, work.holdout != nullptr ? work.holdout->record.seconds.size() : fit.iterations);
    record.converged = record.converged && fit.converged;
    parameters_ += static_cast<double>(algorithms::free_parameters(std::get<GmmModel>(fit.model)));
    rows_ += work.data.weight();
    total_ += fit.score * work.data.weight();
    record.log_likelihood = outcome_.fits.empty() ? fit.score : total_ / rows_;
    record.aic = -2 * total_ + 2 * parameters_;
    record.bic = -2 * total_ + parameters_ * algorithms::portable_log(rows_);
    outcome_.fits.push_back(std::move(fit));
    outcome_.rows.push_back(work.data.weight());
  }

  void measure(const algorithms::Workspace& work, TrialRows* unseen) {
    TrialRecord& record = outcome_.record;
    const algorithms::Fit& fit = outcome_.fits.front();
    if (unseen != nullptr) {
      const MeanScore mean = mean_score({work.context, unseen->dataset(), work.kernels}, fit);
      record.holdout = mean.value;
      record.standard_error = mean.standard_error;
    }
    if (setting_.grid.resamples() == 0 && setting_.grid.criterion() != Criterion::holdout)
      record.standard_error = 2 * rows_ * mean_score(work, fit).standard_error;
  }

  /// On the CPU, since all mixtures look at a block together, and a card runs one kernel at a time.
  void classify() {
    if (!has_unseen_rows()) return;
    const std::unique_ptr<TrialRows> unseen = rows_of(all_classes, true);
    const std::unique_ptr<algorithms::Device> cpu = algorithms::make_cpu_device();
    const TrialKernels kernels(lane_.context, *cpu, unseen->dataset(), workload_, setting_.few_rows);
    score_classes({lane_.context, unseen->dataset(), *kernels}, setting_.resamples, part_of(true), outcome_);
  }

  const TrialSetting& setting_;
  const TrialLane& lane_;
  algorithms::Device& device_;
  const FitOrder& order_;
  TrialState* state_;
  GmmOptions options_;
  algorithms::Workload workload_;
  std::optional<Resamples::Draw> draw_;
  TrialOutcome outcome_;
  double parameters_ = 0;
  double rows_ = 0;
  double total_ = 0;  ///< Of their log-likelihoods.
};

}  // namespace

bool TrialSetting::starts_directly() const {
  return few_rows && std::get<GmmInit>(grid.options().fit.init) == GmmInit::kmeans;
}

GmmOptions TrialSetting::fit_options(const FitOrder& order) const {
  GmmOptions options = grid.fit_options(order);
  if (starts_directly()) options.relocate = false;
  if (few_rows && on_cpu && !forms::has_matrices(grid.candidates()[order.candidate].covariance))
    options.precision = Precision::float64;
  return options;
}

algorithms::Workload TrialSetting::workload(std::size_t candidate) const {
  algorithms::Workload workload =
      planned_recipe(*this, candidate)->workload(data.catalog().columns(), block_rows);
  workload.weighted = grid.resamples() > 0 || grid.per_label();
  return workload;
}

std::uint64_t TrialSetting::model_bytes(std::size_t candidate) const {
  const Candidate& one = grid.candidates()[candidate];
  const std::uint64_t history = 32 * std::min<std::size_t>(grid.options().fit.iterations, 1000) + 512;
  return mixtures_of_trial(*this) *
         (forms::mixture_bytes(one.covariance, one.components, data.catalog().columns()) + history);
}

engine::Need TrialSetting::need(std::size_t candidate, const algorithms::Device& device) const {
  const std::size_t width = data.catalog().columns();
  const algorithms::Workload work = workload(candidate);
  engine::Need all{
      "", resamples.draw_bytes() + (grid.options().fit.patience > 0 ? 3 : 1) * model_bytes(candidate),
      32 * block_rows};
  const auto add = [&all](const engine::Needs& needs, std::size_t times) {
    for (const engine::Need& one : needs) {
      all.bytes += times * one.bytes;
      all.bytes_per_thread += times * one.bytes_per_thread;
    }
  };
  add(planned_recipe(*this, candidate)->needs(width), 1);
  add(device.needs(work), 1);
  if (few_rows) all.bytes += mixtures_of_trial(*this) * algorithms::few_row_bytes(work.components, width);
  if (!grid.per_label()) return all;
  const std::size_t classes = mixtures_of_trial(*this);
  algorithms::Workload scoring = work;
  scoring.centres = scoring.clusters = 0;
  add(algorithms::make_cpu_device()->needs(scoring), classes);
  add({class_scoring_need(classes, block_rows)}, 1);
  return all;
}

TrialOutcome run_trial(const TrialSetting& setting, const TrialLane& lane, algorithms::Device& device,
                       const FitOrder& order, TrialState* state) {
  TrialOutcome outcome;
  try {
    lane.context.ranks().together([&] { outcome = TrialRun(setting, lane, device, order, state).run(); });
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    return {{.trial = order.trial, .error = error.what()}};
  }
  return outcome;
}

}  // namespace mixtide::app
