#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/engine/random.hpp>

#include "src/course.hpp"

namespace mixtide::algorithms {

/// Under cosine: whether rows with this mean point nowhere.
bool rows_cancel(std::span<const double> mean);

/// 0 for an inertia that is only the rounding of rows to unit length.
double without_rounding(const engine::Dataset& data, double inertia);

void warn_of_reseeded_clusters(const engine::Context& context, std::size_t count);

struct LloydSettings {
  std::size_t iterations = 0;
  double tolerance = 0;
  Starved starved = Starved::reseed;
  std::optional<double> least_shift = {};  ///< Stop once the squared moves of all centres are no more.
};

/// Collective. Moves the centres listed in `empty`, which ascends, to rows drawn as k-means++ would. Returns
/// how many it moved, from the first on.
std::size_t reseed_empty(const Workspace& work, Matrix& centres, std::span<const std::size_t> empty,
                         engine::Random random);

/// Lloyd's k-means, which re-seeds clusters without rows. On rows of unit length, centres have that too.
class Lloyd {
 public:
  Lloyd(const LloydSettings& settings, engine::Random random) : settings_(settings), random_(random) {}

  void begin(Matrix centres) { centres_ = std::move(centres); }
  bool over() const { return course_.over(settings_.iterations); }
  /// Collective. The present centres' score on the hold-out, if it is given, is reported with their own.
  void iterate(const Workspace& work, std::optional<double> holdout = {});
  /// Collective.
  double score_holdout(const Workspace& work) const;
  static bool better(double score, double other) { return score < other; }

  /// Collective, once over(): one more pass for the sums of the final centres, with at least their counts.
  engine::ExactSums measure(const Workspace& work, Moments moments) const;
  Matrix take_centres() { return std::exchange(centres_, {}); }
  const Course& course() const { return course_; }
  void transfer(engine::Archive& archive);

 private:
  LloydSettings settings_;
  engine::Random random_;
  Matrix centres_;
  Course course_;
};

}  // namespace mixtide::algorithms
