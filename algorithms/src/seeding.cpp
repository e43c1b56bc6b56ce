#include "src/seeding.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <mixtide/engine/unit_rows.hpp>

#include "src/candidates.hpp"
#include "src/matrices.hpp"
#include "src/passes.hpp"
#include "src/sampling.hpp"

namespace mixtide::algorithms {
namespace {

// Bahmani et al., "Scalable k-means++" (2012), find five rounds of K / 2 candidates as good as k-means++.
// For a small K, more cost little.
constexpr std::size_t rounds = 5;
std::size_t candidates_per_round(std::size_t count) {
  return std::max(count / 2, std::min<std::size_t>(2 * count, 64));
}

}  // namespace

std::size_t Seeding::most_centres(KMeansInit method, std::size_t count) {
  return method == KMeansInit::scalable ? 1 + rounds * oversampling_limit(candidates_per_round(count))
                                        : count;
}

std::size_t Seeding::most_rows(KMeansInit method, std::size_t count) {
  // Growing copies the centres. Gathering holds rows twice, and the accepted ones are held once more.
  return std::max(2 * most_centres(method, count) + count, count + 4 * proposal_limit(count));
}

bool Seeding::step(const Workspace& work) {
  const std::size_t step = steps_++;
  const engine::Random random = random_.stream(step);
  const bool scalable = method_ == KMeansInit::scalable && count_ > 1;
  if (step == 0) {
    centres_ = draw_uniformly(work, method_ == KMeansInit::random ? count_ : 1, random);
  } else if (scalable && step <= rounds) {
    const engine::Pass pass{fmt::format("seed {}/{}", step, rounds + 1), rounds + 1 - step};
    oversample(work, pass, centres_, candidates_per_round(count_), random);
    return false;
  } else if (centres_.rows > count_) {
    reduce_candidates(work, random);
  } else if (!extend_plus_plus(work, {fmt::format("seed ({} of {} centres)", centres_.rows, count_)},
                               centres_, count_, random)) {
    const std::vector<double> first(centres_.row(0).begin(), centres_.row(0).end());
    while (centres_.rows < count_) append_row(centres_, first);
  }
  return centres_.rows == count_;
}

void Seeding::reduce_candidates(const Workspace& work, engine::Random random) {
  const SumLayout layout{centres_.rows, centres_.columns, Moments::count};
  const engine::ExactSums sums = sum_pass(work, {fmt::format("seed {0}/{0}", rounds + 1)}, [&] {
    return work.kernels.cluster_sums(centres_, layout.moments);
  });
  std::vector<double> weights(centres_.rows);
  for (std::size_t k = 0; k < weights.size(); ++k) weights[k] = sums[layout.count(k)];
  const Metric metric = engine::has_unit_rows(work.data.source()) ? Metric::cosine : Metric::euclidean;
  engine::Communicator& ranks = work.context.ranks();
  centres_ = ranks.is_root() ? cluster_candidates(work.context, centres_, weights, count_, metric, random)
                             : Matrix(count_, centres_.columns);
  ranks.broadcast(std::as_writable_bytes(std::span(centres_.values)));
}

void Seeding::transfer(engine::Archive& archive) {
  archive(steps_);
  transfer_matrix(archive, centres_);
}

}  // namespace mixtide::algorithms
