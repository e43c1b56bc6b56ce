#include <mixtide/algorithms/sample_sums.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mixtide::algorithms {

SampleSums::SampleSums(const GmmModel& mixture)
    : model(mixture),
      layout{mixture.means.rows, mixture.means.columns, Moments::second},
      values(layout.size()) {}

std::uint64_t SampleSums::bytes(const GmmModel& mixture) {
  return SumLayout{mixture.means.rows, mixture.means.columns, Moments::second}.size() * sizeof(double);
}

void SampleSums::add(const Statistics& statistics) {
  rows += statistics.rows;
  values[SumLayout::score] += statistics.log_likelihood;
  for (std::size_t k = 0; k < layout.components; ++k) {
    const double count = statistics.zeroth[k];
    values[layout.count(k)] += count;
    for (std::size_t d = 0; d < layout.columns; ++d) {
      const double mean = model.means(k, d);
      const double first = statistics.first(k, d) - count * mean;
      values[layout.first(k, d)] += first;
      values[layout.second(k, d)] += statistics.second(k, d) - mean * (first + statistics.first(k, d));
    }
  }
}

Statistics SampleSums::uncentred() const {
  Statistics statistics{rows, values[SumLayout::score], std::vector<double>(layout.components),
                        Matrix(layout.components, layout.columns), Matrix(layout.components, layout.columns)};
  for (std::size_t k = 0; k < layout.components; ++k) {
    const double count = statistics.zeroth[k] = values[layout.count(k)];
    for (std::size_t d = 0; d < layout.columns; ++d) {
      const double mean = model.means(k, d);
      const double first = values[layout.first(k, d)];
      statistics.first(k, d) = first + count * mean;
      statistics.second(k, d) = values[layout.second(k, d)] + mean * (first + statistics.first(k, d));
    }
  }
  return statistics;
}

void check_adaptation(const speaker::Adaptation& options) {
  const auto require = [](bool holds, const char* text) {
    if (!holds) throw UsageError(text);
  };
  const auto usable = [](double value) { return std::isfinite(value) && value >= 0; };
  require(usable(options.relevance), "--relevance must be finite and not negative");
  require(usable(options.alpha.value_or(0)) && options.alpha.value_or(0) <= 1, "--alpha must be from 0 to 1");
  require(usable(options.min_count), "--min-count must be finite and not negative");
  require(usable(options.variance_floor.value_or(0)), "--variance-floor must be finite and not negative");
  require(options.iterations > 0, "--iterations must be at least 1");
}

GmmModel adapt(const GmmModel& prior, const SampleSums& sums, const speaker::Adaptation& options) {
  const SumLayout& layout = sums.layout;
  GmmModel model{prior.weights, prior.means, prior.covariances};
  if (sums.rows == 0) return model;
  for (std::size_t k = 0; k < layout.components; ++k) {
    const double count = sums.values[layout.count(k)];
    const double alpha = options.alpha.value_or(count > 0 ? count / (count + options.relevance) : 0);
    if (options.update.weights)
      model.weights[k] = alpha * count / static_cast<double>(sums.rows) + (1 - alpha) * prior.weights[k];
    if (count < std::max(options.min_count, 1e-100)) continue;  // Below that, moments may have underflowed.
    for (std::size_t d = 0; d < layout.columns; ++d) {
      const double shift = sums.values[layout.first(k, d)] / count;
      const double gap = sums.model.means(k, d) - prior.means(k, d) + shift;  // From the prior to the rows.
      const double step = options.update.means ? alpha * gap : 0;
      model.means(k, d) += step;
      if (!options.update.variances) continue;
      // The second moment about the new mean: of the rows, blended with that of the prior.
      const double spread = std::max(sums.values[layout.second(k, d)] / count - shift * shift, 0.0);
      const double before = prior.covariances(k, d);
      const double floor = std::max(options.variance_floor.value_or(1e-3 * before), 1e-30 * before);
      model.covariances(k, d) = std::max(
          alpha * (spread + (gap - step) * (gap - step)) + (1 - alpha) * (before + step * step), floor);
    }
  }
  if (options.update.weights) {
    const double total = std::accumulate(model.weights.begin(), model.weights.end(), 0.0);
    for (double& weight : model.weights) weight /= total;
  }
  return model;
}

}  // namespace mixtide::algorithms
