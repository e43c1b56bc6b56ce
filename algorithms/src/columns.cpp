#include <mixtide/algorithms/columns.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "src/passes.hpp"

namespace mixtide::algorithms {
namespace {

/// Maps the bits of doubles to integers in the same order, and back.
std::int64_t reorder(std::int64_t bits) {
  return bits < 0 ? bits ^ std::numeric_limits<std::int64_t>::max() : bits;
}

/// Collective. The largest of `sign` times the values, times `sign`.
std::vector<double> extreme_of_ranks(engine::Communicator& ranks, std::vector<double> values, double sign) {
  std::vector<std::int64_t> keys(values.size());
  // Adding 0 makes both zeros the same.
  std::ranges::transform(values, keys.begin(), [&](double value) {
    return reorder(std::bit_cast<std::int64_t>(sign * value + 0.0));
  });
  ranks.max(keys);
  std::ranges::transform(keys, values.begin(),
                         [&](std::int64_t key) { return sign * std::bit_cast<double>(reorder(key)) + 0.0; });
  return values;
}

struct ColumnSums {
  engine::ExactSums sums;
  std::vector<double> minimum;
  std::vector<double> maximum;

  void merge(const ColumnSums& other) {
    sums.merge(other.sums);
    std::ranges::transform(minimum, other.minimum, minimum.begin(), std::ranges::min);
    std::ranges::transform(maximum, other.maximum, maximum.begin(), std::ranges::max);
  }
  void transfer(engine::Archive& archive) { archive(sums, minimum, maximum); }
};

}  // namespace

ColumnSummary summarise_columns(const Workspace& work) {
  // Moments about a row that counts do not cancel when the data lies far from 0.
  const std::vector<double> origin =
      work.data.gather_rows(work.context, std::array{work.data.weight_summary().heaviest_row});
  const auto [sums, minimum, maximum] =
      resumable_pass<ColumnSums>(work, {"columns"}, [&](const engine::Pass& part) {
        const std::unique_ptr<ColumnKernel> kernel = work.kernels.column_sums(origin);
        return ColumnSums{engine::reduce_blocks(work.context, work.data, part, *kernel),
                          extreme_of_ranks(work.context.ranks(), kernel->minimum(), -1),
                          extreme_of_ranks(work.context.ranks(), kernel->maximum(), 1)};
      });

  ColumnSummary summary{.minimum = minimum, .maximum = maximum};
  const SumLayout layout{1, origin.size(), Moments::second};
  const double rows = work.data.weight();
  for (std::size_t d = 0; d < origin.size(); ++d) {
    const double shift = sums[layout.first(0, d)] / rows;
    summary.mean.push_back(origin[d] + shift);
    summary.variance.push_back(std::max(sums[layout.second(0, d)] / rows - shift * shift, 0.0));
  }
  return summary;
}

}  // namespace mixtide::algorithms
