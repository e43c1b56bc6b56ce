#include "metrics_loss.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::algorithms {
namespace {

/// log(1 + e^-a) for a >= 0, from Taylor series, which is far quicker than an exponential and a logarithm.
class LossTail {
 public:
  LossTail() {
    for (std::size_t row = 0; row < series_.size(); ++row) {
      const double power = portable_exp(-(static_cast<double>(row) + 0.5) / steps);
      const double sum = 1 + power;
      series_[row][0] = sum == 1 ? power : portable_log(sum) * (power / (sum - 1));
      // The derivative of log(1 + e^x) is the logistic function, and s' = s - s^2 gives the series of that.
      Series logistic{power / sum};
      for (std::size_t n = 0; n + 1 < logistic.size(); ++n) {
        double square = 0;
        for (std::size_t i = 0; i <= n; ++i) square += logistic[i] * logistic[n - i];
        logistic[n + 1] = (logistic[n] - square) / static_cast<double>(n + 1);
        series_[row][n + 1] = logistic[n] / static_cast<double>(n + 1);
      }
    }
  }

  double operator()(double a) const {
    if (a >= reach) return portable_exp(-a);
    const int row = static_cast<int>(a * steps);
    const double x = (row + 0.5) / steps - a;
    const Series& c = series_[row];
    return c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * (c[4] + x * (c[5] + x * (c[6] + x * c[7]))))));
  }

 private:
  using Series = std::array<double, 8>;
  static constexpr int steps = 16;
  static constexpr int reach = 40;  ///< From here on, it equals e^-a to the last bit.

  std::array<Series, std::size_t{steps} * reach> series_;
};

/// Lets the sum of any finite scores stay finite.
constexpr double loss_scale = 0x1p-64;

}  // namespace

void LogLoss::add(const ScoreBatch& batch) {
  add(of_targets, batch.targets, -1);
  add(of_non_targets, batch.non_targets, 1);
}

void LogLoss::add(Sum sum, std::span<const double> scores, double sign) {
  static const LossTail tail;
  // Short runs keep the rounding of the plain sum small.
  constexpr std::size_t run = 256;
  for (std::size_t first = 0; first < scores.size(); first += run) {
    double total = 0;
    for (const double score : scores.subspan(first, std::min(run, scores.size() - first))) {
      if (!std::isnan(score)) total += (std::max(sign * score, 0.0) + tail(std::fabs(score))) * loss_scale;
    }
    if (std::isinf(total)) {
      sums_.add(infinite_terms, 1.0);
    } else {
      sums_.add(sum, total);
    }
  }
}

double LogLoss::cllr(TrialCounts trials) const {
  if (sums_[infinite_terms] > 0) return std::numeric_limits<double>::infinity();
  const double means = sums_[of_targets] / static_cast<double>(trials.targets) +
                       sums_[of_non_targets] / static_cast<double>(trials.non_targets);
  return means / (2 * std::numbers::ln2) / loss_scale;
}

}  // namespace mixtide::algorithms
