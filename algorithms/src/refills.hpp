#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>

namespace mixtide::algorithms {

/// Starved::farthest: the rows farthest from their centres leave their clusters for the empty ones, the
/// farthest for the first.
class Refills {
 public:
  Refills() = default;
  /// Collective. `sums` are the centres' own. It takes a pass if some cluster is empty.
  Refills(const Workspace& work, const Matrix& centres, const engine::ExactSums& sums,
          const SumLayout& layout);

  std::size_t size() const { return moves_.size(); }
  /// Changes cluster k's count, and its first moments about `centre`, by the rows that leave or join it.
  void apply(std::size_t k, std::span<const double> centre, double& count, std::span<double> first) const;

 private:
  struct Move {
    std::size_t from = 0;
    std::size_t to = 0;
    double weight = 0;
  };
  std::vector<Move> moves_;
  std::vector<double> rows_;  ///< One for each move.
};

}  // namespace mixtide::algorithms
