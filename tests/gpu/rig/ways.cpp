#include "ways.hpp"

#include <algorithm>
#include <cmath>

#include "support/arrays.hpp"

namespace mixtide::testing {
namespace {

std::vector<double> numbers_of(const Outcome& outcome) {
  std::vector<double> numbers = centres(outcome.model).values;
  numbers.push_back(outcome.score);
  if (const auto* mixture = std::get_if<GmmModel>(&outcome.model)) {
    numbers.insert(numbers.end(), mixture->weights.begin(), mixture->weights.end());
    numbers.insert(numbers.end(), mixture->covariances.values.begin(), mixture->covariances.values.end());
  }
  return numbers;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Way& way) { return out << way.name; }

std::vector<Way> all_ways() {
  using enum Covariance;
  return {{"Full", full},
          {"WeightedFullInDouble", full, Way::given, true, {}, false, Precision::float64},
          {"WeightedTied", tied, Way::given, true},
          {"TiedInDouble", tied, Way::given, false, {}, false, Precision::float64},
          {"Spherical", spherical},
          {"WeightedSeededMixture", diagonal, Way::seeded, true},
          {"Split", full, Way::split},
          {"WeightedSeededKMeans", {}, Way::seeded, true},
          {"Cosine", {}, Way::seeded, false, Metric::cosine},
          {"OnlineWeightedKMeans", {}, Way::given, true, {}, true},
          {"OnlineSeededMixture", diagonal, Way::seeded, false, {}, true},
          {"OnlineWeightedFull", full, Way::given, true, {}, true}};
}

WayData::WayData(const Blobs& blobs) : made(make_blobs(blobs)) {
  std::vector<double> weights(blobs.rows);
  for (std::size_t i = 0; i < blobs.rows; ++i) weights[i] = 0.4 * static_cast<double>(i * i % 7);
  write_npy(folder / "rows.npy", {{blobs.rows, blobs.columns}, made.rows.values});
  write_npy(folder / "weights.npy", {{blobs.rows, 1}, weights});
}

Outcome train_by(const Way& way, Session& session, const WayData& data, const RunOptions& run) {
  Files files{{data.folder / "rows.npy"}};
  if (way.weighted) files.row_weights = data.folder / "weights.npy";
  const Input input{files};
  const auto set = [&](auto& options, const auto& start) {
    options.components = data.made.start.weights.size();
    if (way.start == Way::given) options.init = start;
    options.iterations = 2;
    options.tolerance = 0;
    options.batch_rows = way.online ? data.made.rows.rows / 2 : 0;
  };
  Outcome outcome;
  const auto keep = [&](auto trained) { outcome = {std::move(trained.model), 0, std::move(trained.report)}; };
  if (way.covariance) {
    GmmOptions options{.kmeans_iterations = 1, .covariance = way.covariance};
    options.precision = way.precision;
    set(options, data.made.start);
    if (way.start == Way::split) options.init = GmmInit::split;
    keep(session.train_gmm(input, options, run));
  } else {
    KMeansOptions options{.metric = way.metric};
    set(options, data.made.start.means);
    keep(session.train_kmeans(input, options, run));
  }
  if (!run.dry_run) outcome.score = session.predict(outcome.model, input, {.precision = way.precision}).score;
  return outcome;
}

double distance_between(const Outcome& found, const Outcome& expected) {
  const std::vector<double> numbers = numbers_of(found);
  const std::vector<double> truth = numbers_of(expected);
  if (numbers.size() != truth.size()) return HUGE_VAL;
  double worst = 0;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    const double error = std::fabs(numbers[i] - truth[i]) / std::max(std::fabs(truth[i]), 1.0);
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  return worst;
}

}  // namespace mixtide::testing
