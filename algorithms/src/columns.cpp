#include <mixtide/algorithms/columns.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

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

}  // namespace

ColumnSummary summarise_columns(const Workspace& work) {
  // Moments about the first row do not cancel when the data lies far from 0.
  const std::vector<double> origin = work.data.gather_rows(work.context, std::array<std::uint64_t, 1>{0});
  const std::unique_ptr<ColumnKernel> kernel = work.kernels.column_sums(origin);
  const engine::ExactSums sums = engine::reduce_blocks(work.context, work.data, {"columns"}, *kernel);

  ColumnSummary summary{.minimum = extreme_of_ranks(work.context.ranks(), kernel->minimum(), -1),
                        .maximum = extreme_of_ranks(work.context.ranks(), kernel->maximum(), 1)};
  const SumLayout layout{1, origin.size(), Moments::second};
  const auto rows = static_cast<double>(work.data.rows());
  for (std::size_t d = 0; d < origin.size(); ++d) {
    const double shift = sums[layout.first(0, d)] / rows;
    summary.mean.push_back(origin[d] + shift);
    summary.variance.push_back(std::max(sums[layout.second(0, d)] / rows - shift * shift, 0.0));
  }
  return summary;
}

}  // namespace mixtide::algorithms
