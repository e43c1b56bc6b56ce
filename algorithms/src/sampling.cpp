#include "src/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <queue>
#include <unordered_set>

#include <mixtide/algorithms/portable_math.hpp>
#include <mixtide/engine/smallest_keys.hpp>
#include <mixtide/engine/unit_rows.hpp>

#include "src/growing_centres.hpp"
#include "src/matrices.hpp"
#include "src/passes.hpp"
#include "src/row_shares.hpp"

namespace mixtide::algorithms {
namespace {

using Entry = engine::SmallestKeys::Entry;

struct Race {
  std::size_t count = 0;
  std::vector<Entry> first;  ///< At most `count`, keyed by arrival, with d^2 as their value.
  engine::ExactSums inertia;

  void merge(const Race& other) {
    first.insert(first.end(), other.first.begin(), other.first.end());
    std::ranges::sort(first);
    first.resize(std::min(first.size(), count));
    inertia.merge(other.inertia);
  }
  void transfer(engine::Archive& archive) { archive(count, first, inertia); }
};

double arrival(double time, double rate) { return std::min(time / rate, std::numeric_limits<double>::max()); }

Race part_of_race(const Workspace& work, const engine::Pass& pass, const Matrix& centres, std::size_t count,
                  engine::Random random, double (*delay)(double)) {
  engine::SmallestKeys keys(count);
  const auto kernel =
      nearest_with_weights(work, centres, [&](const RowScores& rows, std::span<const double> shares) {
        for (std::size_t i = 0; i < rows.scores.size(); ++i) {
          const double share = shares.empty() ? 1 : shares[i];
          const double rate = share * rows.scores[i];
          const double uniform = random.uniform(rows.first_row + i);
          if (rate == 0 || arrival(0.999 * uniform, rate) > keys.bound()) continue;
          keys.offer({arrival(delay(uniform), rate), rows.first_row + i, rows.scores[i]});
        }
      });
  engine::ExactSums inertia = engine::reduce_blocks(work.context, work.data, pass, *kernel);
  return {count, keys.allreduce(work.context.ranks()), std::move(inertia)};
}

/// The first `count` rows to arrive, if each takes delay(u) / (share d^2) for a uniform u. Needs delay(u) >=
/// u.
Race race(const Workspace& work, const engine::Pass& pass, const Matrix& centres, std::size_t count,
          engine::Random random, double (*delay)(double)) {
  return resumable_pass<Race>(work, pass, [&](const engine::Pass& part) {
    return part_of_race(work, part, centres, count, random, delay);
  });
}

double exponential(double uniform) { return -portable_log(1 - uniform); }

Matrix gather(const Workspace& work, std::span<const std::uint64_t> indices) {
  Matrix rows(0, work.data.columns());
  rows.rows = indices.size();
  rows.values = work.data.gather_rows(work.context, indices);
  return rows;
}

Matrix gather(const Workspace& work, std::span<const Entry> entries) {
  std::vector<std::uint64_t> indices(entries.size());
  std::ranges::transform(entries, indices.begin(), &Entry::row);
  return gather(work, indices);
}

/// Draws without replacement by shares alone, in one pass.
Matrix draw_by_shares(const Workspace& work, std::size_t count, engine::Random random) {
  const Race result = resumable_pass<Race>(work, {"seed"}, [&](const engine::Pass& part) {
    engine::SmallestKeys keys(count);
    engine::for_each_block(work.context, work.data, part, [&](std::size_t, const engine::Block& block) {
      const std::vector<double> shares = shares_of_rows(work.data, block);
      for (std::size_t i = 0; i < block.rows; ++i) {
        const double share = shares.empty() ? 1 : shares[i];
        const double uniform = random.uniform(block.first_row + i);
        if (share == 0 || arrival(0.999 * uniform, share) > keys.bound()) continue;
        keys.offer({arrival(exponential(uniform), share), block.first_row + i, share});
      }
    });
    return Race{count, keys.allreduce(work.context.ranks()), engine::ExactSums()};
  });
  if (result.first.empty()) {
    throw Error("every row that counts is all zeros, so none has a direction. Use --metric euclidean.");
  }
  std::vector<Entry> drawn = result.first;
  drawn.resize(count, result.first.front());
  return gather(work, drawn);
}

/// Each row fires at the rate of its share times d^2, and the first to fire becomes a centre: that is
/// k-means++. The race was run with older, higher rates, so a row that fires counts with probability new rate
/// / old rate, and otherwise runs on at its new rate. Past `horizon`, rows that were not proposed could have
/// fired.
std::vector<std::size_t> accept_proposals(const engine::Context& context, std::span<const Entry> proposals,
                                          const Matrix& rows, std::span<const double> shares,
                                          std::size_t missing, double horizon, engine::Random random) {
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> events;
  for (std::size_t i = 0; i < proposals.size(); ++i) events.push({proposals[i].key, i, proposals[i].value});
  std::vector<std::size_t> accepted;
  GrowingCentres added(context, rows);
  for (std::uint64_t draw = 0; accepted.size() < missing && !events.empty(); draw += 2) {
    context.check_cancelled();
    const Entry event = events.top();
    events.pop();
    if (event.key > horizon) break;
    const double square = added.square(event.row);
    if (square >= event.value || random.uniform(draw) * event.value < square) {
      accepted.push_back(event.row);
      added.add(rows.row(event.row));
    } else if (square > 0) {
      const double rate = shares[event.row] * square;
      events.push({event.key + exponential(random.uniform(draw + 1)) / rate, event.row, square});
    }
  }
  return accepted;
}

}  // namespace

Matrix draw_uniformly(const Workspace& work, std::size_t count, engine::Random random) {
  const engine::WeightSummary& weights = work.data.weight_summary();
  if (weights.least < weights.greatest || weights.positive_rows < work.data.rows())
    return draw_by_shares(work, count, random);
  // Floyd's algorithm.
  std::vector<std::uint64_t> indices;
  std::unordered_set<std::uint64_t> taken;
  for (std::uint64_t last = work.data.rows() - count; last < work.data.rows(); ++last) {
    const std::uint64_t drawn = random.below(last + 1, indices.size());
    indices.push_back(taken.contains(drawn) ? last : drawn);
    taken.insert(indices.back());
  }
  Matrix rows = gather(work, indices);
  for (std::size_t i = 0; i < rows.rows && engine::has_unit_rows(work.data.source()); ++i) {
    if (all_zero(rows.row(i))) return draw_by_shares(work, count, random.stream(0));
  }
  return rows;
}

std::size_t oversampling_limit(std::size_t expected) {
  // Eight deviations above the mean: exceeded less than once in 10^14 rounds.
  return expected + 8 * static_cast<std::size_t>(std::sqrt(static_cast<double>(expected))) + 24;
}

void oversample(const Workspace& work, const engine::Pass& pass, Matrix& centres, std::size_t expected,
                engine::Random random) {
  // u < expected d^2 / sum d^2, though the sum is known only after the pass.
  Race result = race(work, pass, centres, oversampling_limit(expected), random, [](double u) { return u; });
  std::erase_if(result.first, [&](const Entry& entry) {
    return entry.key * result.inertia[SumLayout::score] >= static_cast<double>(expected);
  });
  const Matrix rows = gather(work, result.first);

  std::vector<std::size_t> order(rows.rows);
  std::iota(order.begin(), order.end(), 0);
  const auto values = [&](std::size_t i) { return rows.row(i); };
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare, values);
  const auto equal = [&](std::size_t i, std::size_t j) { return std::ranges::equal(values(i), values(j)); };
  order.erase(std::unique(order.begin(), order.end(), equal), order.end());
  std::ranges::sort(order);
  centres.values.reserve((centres.rows + order.size()) * centres.columns);
  for (const std::size_t i : order) append_row(centres, rows.row(i));
}

std::size_t proposal_limit(std::size_t missing) { return missing + 64; }

bool extend_plus_plus(const Workspace& work, const engine::Pass& pass, Matrix& centres, std::size_t wanted,
                      engine::Random random) {
  const std::size_t missing = wanted - centres.rows;
  const std::size_t limit = proposal_limit(missing);
  const std::vector<Entry> proposals = race(work, pass, centres, limit, random.stream(0), exponential).first;
  if (proposals.empty()) return false;
  const Matrix rows = gather(work, proposals);
  // An arrival is its delay over share times d^2, which gives the share back.
  std::vector<double> shares(proposals.size(), 1);
  const engine::WeightSummary& weights = work.data.weight_summary();
  for (std::size_t i = 0; i < proposals.size() && work.data.weighted(); ++i) {
    const Entry& entry = proposals[i];
    const double rate = exponential(random.stream(0).uniform(entry.row)) / entry.key;
    shares[i] = std::clamp(rate / entry.value, weights.least, weights.greatest);
  }

  std::vector<std::size_t> accepted;
  if (work.context.ranks().is_root()) {
    const double horizon =
        proposals.size() < limit ? std::numeric_limits<double>::infinity() : proposals.back().key;
    accepted = accept_proposals(work.context, proposals, rows, shares, missing, horizon, random.stream(1));
  }
  work.context.ranks().share(accepted);
  centres.values.reserve(wanted * centres.columns);
  for (const std::size_t i : accepted) append_row(centres, rows.row(i));
  return true;
}

}  // namespace mixtide::algorithms
