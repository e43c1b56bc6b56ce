#include "src/relocation.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>

#include <mixtide/algorithms/cosine.hpp>
#include <mixtide/algorithms/portable_math.hpp>
#include <mixtide/engine/unit_rows.hpp>

#include "src/lloyd.hpp"
#include "src/matrices.hpp"
#include "src/merging.hpp"
#include "src/passes.hpp"
#include "src/row_shares.hpp"

namespace mixtide::algorithms {
namespace {

/// Of the way from a centre to the row that was drawn from its cluster.
constexpr double least_reach = 0.02;

/// For each place, the row that was offered with the greatest key; the last of equals.
struct ClusterDraws {
  std::vector<std::int64_t> keys;  ///< The bits of a double that is not negative, which order as it does.
  std::vector<std::int64_t> rows;

  void offer(std::size_t place, std::int64_t key, std::int64_t row) {
    if (std::pair(key, row) <= std::pair(keys[place], rows[place])) return;
    keys[place] = key;
    rows[place] = row;
  }
  void merge(const ClusterDraws& other) {
    for (std::size_t k = 0; k < keys.size(); ++k) offer(k, other.keys[k], other.rows[k]);
  }
  void allreduce(engine::Communicator& ranks) {
    const std::vector<std::int64_t> mine = keys;
    ranks.max(keys);
    for (std::size_t k = 0; k < keys.size(); ++k) rows[k] = mine[k] == keys[k] ? rows[k] : 0;
    ranks.max(rows);
  }
  void transfer(engine::Archive& archive) { archive(keys, rows); }
};

/// Collective. Draws a row for each entry of `parents` from that cluster, with a chance that grows as d^2
/// does, or if `remote` as d^8. That finds a few distant rows among very many near ones. A key stays 0 if no
/// row competed for its place.
ClusterDraws draw_from_clusters(const Workspace& work, const engine::Pass& pass, const Matrix& centres,
                                std::span<const std::uint32_t> parents, bool remote, engine::Random random) {
  std::vector<std::size_t> first_places(centres.rows + 1);
  for (const std::uint32_t parent : parents) ++first_places[parent + 1];
  std::partial_sum(first_places.begin(), first_places.end(), first_places.begin());
  const engine::Random lots = random.stream(0);
  const double unit = work.data.weight_summary().greatest;

  return resumable_pass<ClusterDraws>(work, pass, [&](const engine::Pass& part) {
    ClusterDraws draws{std::vector<std::int64_t>(parents.size()), std::vector<std::int64_t>(parents.size())};
    std::mutex mutex;
    const auto offer = [&](const RowScores& rows, std::span<const double> weights) {
      std::vector<double> keys(rows.scores.size());
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const double luck = (weights.empty() ? 1 : weights[i] / unit) / random.uniform(rows.first_row + i);
        keys[i] = rows.scores[i] * (remote ? std::sqrt(std::sqrt(luck)) : luck);
      }
      const std::lock_guard lock(mutex);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const auto k = static_cast<std::size_t>(rows.assignments[i]);
        const std::size_t places = first_places[k + 1] - first_places[k];
        if (places == 0) continue;
        const std::uint64_t row = rows.first_row + i;
        draws.offer(first_places[k] + lots.below(places, row), std::bit_cast<std::int64_t>(keys[i]),
                    static_cast<std::int64_t>(row));
      }
    };
    engine::reduce_blocks(work.context, work.data, part, *nearest_with_weights(work, centres, offer));
    draws.allreduce(work.context.ranks());
    return draws;
  });
}

}  // namespace

Search::Plan Relocation::plan(const Workspace& work) const {
  const std::size_t columns = work.data.columns();
  return {.label = "relocate",
          .count = count_,
          .parameters = columns,
          .splits = most_splits(count_, columns),
          .first_steps = 2,
          .split_steps = 2,
          .settling_steps = 2};
}

std::optional<double> Relocation::refine(const Workspace& work, const engine::Pass& pass, bool judged) {
  Matrix& centres = now_.centres;
  const bool cosine = engine::has_unit_rows(work.data.source());
  if (cosine) make_unit_length(centres);
  const SumLayout layout{centres.rows, centres.columns, judged ? Moments::second : Moments::first};
  const engine::ExactSums sums =
      sum_pass(work, pass, [&] { return work.kernels.cluster_sums(centres, layout.moments); });
  now_.counts.resize(centres.rows);
  now_.errors.assign(centres.rows, 0);
  for (std::size_t k = 0; k < centres.rows; ++k) {
    const double count = now_.counts[k] = sums[layout.count(k)];
    for (std::size_t d = 0; count > 0 && d < centres.columns; ++d) {
      const double first = sums[layout.first(k, d)];
      centres(k, d) += first / count;
      if (judged) now_.errors[k] += std::max(sums[layout.second(k, d)] - first / count * first, 0.0);
    }
  }
  if (!judged) return 0;
  double inertia = std::accumulate(now_.errors.begin(), now_.errors.end(), 0.0);
  if (cosine) {
    for (std::size_t k = 0; k < centres.rows; ++k) {
      const std::vector<double> mean(centres.row(k).begin(), centres.row(k).end());
      engine::scale_to_unit_length(centres.row(k));
      inertia += now_.counts[k] * squared_gap(mean, centres.row(k));
    }
  }
  // That of spherical Gaussians with one common variance.
  return without_rounding(work.data, inertia) > 0
             ? -0.5 * static_cast<double>(centres.columns) * portable_log(inertia)
             : std::numeric_limits<double>::infinity();
}

void Relocation::split(const Workspace& work, const engine::Pass& pass,
                       std::span<const std::uint32_t> parents, engine::Random random) {
  Matrix& centres = now_.centres;
  const ClusterDraws draws = draw_from_clusters(work, pass, centres, parents, round() % 2 == 0, random);
  std::vector<double> rows =
      work.data.gather_rows(work.context, std::vector<std::uint64_t>(draws.rows.begin(), draws.rows.end()));
  centres.values.reserve(centres.values.size() + rows.size());
  for (std::size_t i = 0; i < parents.size(); ++i) {
    // In many dimensions a row is nearer to its centre than to any other row, and would attract none. So only
    // the part of its distance that is beyond the cluster's usual one is gone.
    const std::span<double> row(&rows[i * centres.columns], centres.columns);
    const std::span<const double> centre = centres.row(parents[i]);
    const double usual = now_.errors[parents[i]] / now_.counts[parents[i]];
    const double square = squared_gap(row, centre);
    const double reach =
        draws.keys[i] == 0 ? 0 : std::max(square > usual ? 1 - usual / square : 0, least_reach);
    for (std::size_t d = 0; d < row.size(); ++d) row[d] = centre[d] + reach * (row[d] - centre[d]);
    append_row(centres, row);
  }
}

double Relocation::cost(std::size_t first, std::size_t second) const {
  const double a = now_.counts[first];
  const double b = now_.counts[second];
  return a + b > 0 ? a / (a + b) * b * squared_gap(now_.centres.row(first), now_.centres.row(second)) : 0;
}

void Relocation::join(std::size_t first, std::size_t second) {
  if (now_.counts[second] == 0) return;
  Matrix& centres = now_.centres;
  if (now_.counts[first] == 0) set_row(centres, first, centres.row(second));
  now_.counts[first] += now_.counts[second];
  const double share = now_.counts[second] / now_.counts[first];
  for (std::size_t d = 0; d < centres.columns; ++d)
    centres(first, d) += share * (centres(second, d) - centres(first, d));
}

void Relocation::end_merging(std::span<const std::uint32_t> kept) { keep_rows(now_.centres, kept); }

Matrix Relocation::take_centres() {
  best_ = {};
  return std::exchange(now_, {}).centres;
}

void Relocation::Clusters::transfer(engine::Archive& archive) {
  transfer_matrix(archive, centres);
  archive(counts, errors);
}

void Relocation::transfer(engine::Archive& archive) {
  transfer_search(archive);
  archive(now_, best_);
}

std::size_t StartingCentres::Settings::most_clusters(std::size_t columns) const {
  return count + (relocates() ? Search::most_splits(count, columns) : 0);
}

std::size_t StartingCentres::Settings::most_centres(std::size_t columns) const {
  return std::max(Seeding::most_centres(method, count), most_clusters(columns));
}

engine::Need StartingCentres::Settings::need(std::size_t columns) const {
  const std::size_t row_bytes = (columns + 8) * sizeof(double);
  engine::Need need{"model and seeding", (Seeding::most_rows(method, count) + count) * row_bytes};
  if (!relocates()) return need;
  // The best centres, those on trial while they grow, and the drawn rows.
  const engine::Need merging = merging_need(most_clusters(columns), columns);
  need.bytes = std::max(need.bytes, (count + 2 * most_clusters(columns)) * row_bytes + merging.bytes);
  // Merging's kernel works while the device's does not, but a GPU reserves none for the host's threads.
  need.bytes_per_thread = merging.bytes_per_thread + engine::default_block_rows(columns) * sizeof(double);
  return need;
}

bool StartingCentres::step(const Workspace& work) {
  if (seeding_.measures() || relocates_) work.kernels.keep_bounds(work.context);
  if (seeded_) return relocation_.step(work);
  seeded_ = seeding_.step(work);
  if (seeded_ && relocates_) relocation_.begin(seeding_.take_centres());
  return seeded_ && !relocates_;
}

}  // namespace mixtide::algorithms
