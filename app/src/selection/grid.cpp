#include "grid.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/engine/random.hpp>
#include <mixtide/model_forms.hpp>

#include "../provenance.hpp"

namespace mixtide::app {
namespace {

constexpr double most_candidates = 10'000;
constexpr double most_fits = 1e9;

template <class Value>
void settle_list(std::vector<Value>& values, const char* flag) {
  if (values.empty()) throw UsageError(fmt::format("{} is missing: give the values to try", flag));
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

Grid::Grid(SelectOptions options, const View& view) : options_(std::move(options)) {
  if (!std::holds_alternative<GmmInit>(options_.fit.init))
    throw UsageError("a search makes its own starts; --init takes kmeans, split or random");
  if (options_.fit.batch_rows > 0) throw UsageError("a search does not train online; leave out --batch-rows");
  if (options_.fit.shortlist) throw UsageError("a search compares exact fits; leave out the shortlist");
  list_candidates();
  check_resampling(view);
  const double fits =
      static_cast<double>(candidates_.size()) * static_cast<double>(starts()) *
      std::max({static_cast<double>(options_.folds), static_cast<double>(options_.bootstrap), 1.0});
  if (fits > most_fits) {
    throw UsageError(fmt::format("the search has {:.3g} fits, beyond the limit of {:.0f}", fits, most_fits));
  }
  if (!options_.prune) return;
  // The last rung has two or more contestants, and the first a resample or two iterations.
  const std::uint64_t contestants = resamples() > 0 ? candidates_.size() : trials();
  const std::size_t shares = resamples() > 0 ? resamples() : options_.fit.iterations / 2;
  halvings_ = std::max<std::size_t>(std::min(std::bit_width(contestants - 1), std::bit_width(shares)), 1) - 1;
}

void Grid::list_candidates() {
  for (const std::optional<double>& floor : options_.variance_floors) {
    if (floor && !(*floor >= 0)) throw UsageError("--variance-floor takes numbers that are not negative");
  }
  settle_list(options_.components, "-k");
  settle_list(options_.covariances, "--covariance");
  settle_list(options_.variance_floors, "--variance-floor");
  settle_list(options_.seeds, "--seed");
  const double count = static_cast<double>(options_.components.size() * options_.covariances.size()) *
                       static_cast<double>(options_.variance_floors.size());
  if (count > most_candidates) {
    throw UsageError(
        fmt::format("-k, --covariance and --variance-floor make {} candidates, beyond the limit of {}", count,
                    most_candidates));
  }
  GmmOptions fit = options_.fit;
  for (const Covariance form : options_.covariances) {
    for (const std::optional<double>& floor : options_.variance_floors) {
      for (const std::size_t components : options_.components) {
        candidates_.push_back({components, form, floor});
        fit.components = components;
        fit.variance_floor = floor;
        algorithms::make_recipe(fit);
      }
    }
  }
}

void Grid::check_resampling(const View& view) {
  if (options_.folds > 0 && options_.bootstrap > 0) throw UsageError("give --folds or --bootstrap, not both");
  if (options_.folds == 1) throw UsageError("--folds must be 2 or more; for one split, give --holdout F");
  const bool held_out = view.holdout > 0 && view.part != Part::holdout && view.score_holdout;
  criterion_ = options_.criterion.value_or(held_out || resamples() > 0 ? Criterion::holdout : Criterion::bic);
  if (criterion_ >= Criterion::holdout && !held_out && resamples() == 0) options_.folds = 5;
  if (options_.fit.patience > 0 && !held_out && resamples() == 0)
    throw UsageError("--patience needs rows to watch: give --folds N, --bootstrap N or --holdout F");
  if (options_.resample_by && resamples() == 0)
    throw UsageError("--resample-by needs --folds or --bootstrap");
  if (options_.resample_by == Unit::label && per_label())
    throw UsageError("--criterion auc trains on every label, so it cannot resample by label");
}

std::uint64_t Grid::trials() const {
  return candidates_.size() * starts() * std::max<std::size_t>(resamples(), 1);
}

FitOrder Grid::order(std::uint64_t trial) const {
  const std::uint64_t group = trial / starts();
  return {trial,
          group % candidates_.size(),
          trial % starts(),
          resamples() > 0 ? std::optional(group / candidates_.size()) : std::nullopt,
          options_.fit.iterations,
          options_.fit.patience};
}

GmmOptions Grid::fit_options(const FitOrder& order) const {
  const Candidate& candidate = candidates_[order.candidate];
  GmmOptions fit = options_.fit;
  fit.components = candidate.components;
  fit.covariance = candidate.covariance;
  fit.variance_floor = candidate.variance_floor;
  fit.seed = seed(order.start);
  fit.iterations = order.iterations;
  fit.patience = order.patience;
  return fit;
}

std::size_t Grid::allowance(std::size_t rung) const {
  const std::size_t whole = resamples() > 0 ? resamples() : options_.fit.iterations;
  return whole == 0 ? 0 : ((whole - 1) >> (halvings_ - rung)) + 1;
}

Provenance Grid::identity() const {
  std::vector<std::string> forms;
  for (const Covariance form : options_.covariances) forms.push_back(forms::name_of(form));
  std::vector<std::string> floors;
  for (const std::optional<double>& floor : options_.variance_floors) floors.push_back(floor_name(floor));
  std::uint64_t seeds = 0;
  for (const std::uint64_t one : options_.seeds) seeds = engine::Random(seeds).bits(one);

  Provenance identity = identity_of(fit_options(order(0)));
  identity["command"] = "select";
  identity["-k"] = fmt::to_string(fmt::join(options_.components, ","));
  identity["--covariance"] = fmt::to_string(fmt::join(forms, ","));
  identity["--variance-floor"] = fmt::to_string(fmt::join(floors, ","));
  identity["--seed"] = options_.seeds.size() <= 8 ? fmt::to_string(fmt::join(options_.seeds, ","))
                                                  : fmt::format("seeds with hash {:016x}", seeds);
  identity["--iterations"] = fmt::to_string(options_.fit.iterations);
  identity["--patience"] = fmt::to_string(options_.fit.patience);
  identity["--criterion"] = criterion_name();
  identity["--folds"] = fmt::to_string(options_.folds);
  identity["--bootstrap"] = fmt::to_string(options_.bootstrap);
  identity["--prune"] = options_.prune ? "yes" : "no";
  return identity;
}

std::string floor_name(const std::optional<double>& floor) {
  return floor ? fmt::to_string(*floor) : "default";
}

}  // namespace mixtide::app
