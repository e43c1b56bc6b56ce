#pragma once

#include <cstddef>
#include <span>

#include <mixtide/engine/context.hpp>
#include <mixtide/engine/random.hpp>
#include <mixtide/model.hpp>

namespace mixtide::algorithms {

/// The last step of k-means||, on one rank: clusters weighted candidates into `count` centres by greedy
/// k-means++ and a few Lloyd iterations. Large problems get fewer trials and iterations.
Matrix cluster_candidates(const engine::Context& context, const Matrix& candidates,
                          std::span<const double> weights, std::size_t count, Metric metric,
                          engine::Random random);

}  // namespace mixtide::algorithms
