#include "src/refills.hpp"

#include <algorithm>
#include <limits>

#include <mixtide/engine/smallest_keys.hpp>

#include "src/passes.hpp"
#include "src/row_shares.hpp"

namespace mixtide::algorithms {
namespace {

/// The same rows twice, the farthest first: with their clusters, and with their weights.
struct FarthestRows {
  std::size_t count = 0;
  std::vector<engine::SmallestKeys::Entry> clusters;
  std::vector<engine::SmallestKeys::Entry> weights;

  void merge(const FarthestRows& other) {
    for (const auto list : {&FarthestRows::clusters, &FarthestRows::weights}) {
      auto& mine = this->*list;
      mine.insert(mine.end(), (other.*list).begin(), (other.*list).end());
      std::ranges::sort(mine);
      mine.resize(std::min(mine.size(), count));
    }
  }
  void transfer(engine::Archive& archive) { archive(count, clusters, weights); }
};

FarthestRows find_farthest(const Workspace& work, const engine::Pass& pass, const Matrix& centres,
                           std::size_t count) {
  engine::SmallestKeys clusters(count);
  engine::SmallestKeys weights(count);
  const auto kernel =
      nearest_with_weights(work, centres, [&](const RowScores& rows, std::span<const double> shares) {
        for (std::size_t i = 0; i < rows.scores.size(); ++i) {
          const double share = shares.empty() ? 1 : shares[i];
          if (share == 0 || rows.scores[i] < std::numeric_limits<double>::min()) continue;
          const double key = 1 / rows.scores[i];
          if (key > clusters.bound()) continue;
          clusters.offer({key, rows.first_row + i, static_cast<double>(rows.assignments[i])});
          weights.offer({key, rows.first_row + i, share});
        }
      });
  engine::reduce_blocks(work.context, work.data, pass, *kernel);
  return {count, clusters.allreduce(work.context.ranks()), weights.allreduce(work.context.ranks())};
}

}  // namespace

Refills::Refills(const Workspace& work, const Matrix& centres, const engine::ExactSums& sums,
                 const SumLayout& layout) {
  std::vector<std::size_t> empty;
  for (std::size_t k = 0; k < centres.rows; ++k) {
    if (sums[layout.count(k)] == 0) empty.push_back(k);
  }
  if (empty.empty()) return;
  const auto found = resumable_pass<FarthestRows>(work, {"re-seed"}, [&](const engine::Pass& part) {
    return find_farthest(work, part, centres, empty.size());
  });
  std::vector<std::uint64_t> rows;
  for (std::size_t i = 0; i < found.clusters.size(); ++i) {
    moves_.push_back({static_cast<std::size_t>(found.clusters[i].value), empty[i], found.weights[i].value});
    rows.push_back(found.clusters[i].row);
  }
  rows_ = work.data.gather_rows(work.context, rows);
}

void Refills::apply(std::size_t k, std::span<const double> centre, double& count,
                    std::span<double> first) const {
  const double before = count;
  for (std::size_t i = 0; i < moves_.size(); ++i) {
    const Move& move = moves_[i];
    if (move.from != k && move.to != k) continue;
    const double weight = move.to == k ? move.weight : -move.weight;
    count += weight;
    for (std::size_t d = 0; d < centre.size(); ++d)
      first[d] += weight * (rows_[i * centre.size() + d] - centre[d]);
  }
  if (count < 1e-14 * before) count = 0;  // It has lost all its rows.
}

}  // namespace mixtide::algorithms
