#include "src/growing_centres.hpp"

#include <algorithm>
#include <limits>

#include "cpu/kernels.hpp"
#include "src/matrices.hpp"

namespace mixtide::algorithms {

GrowingCentres::GrowingCentres(const engine::Context& context, const Matrix& rows)
    : context_(context), rows_(rows), settled_(rows.rows, std::numeric_limits<double>::infinity()) {}

bool GrowingCentres::add(std::span<const double> centre) {
  constexpr std::size_t batch = 384;
  append_row(recent_, centre);
  if (recent_.rows < batch) return false;
  settle();
  return true;
}

double GrowingCentres::square(std::size_t row) const {
  double square = 0;
  cpu::default_routines().exact.nearest(cpu::rows_of(as_block(rows_), row), recent_, square);
  return std::min(square, settled_[row]);
}

void GrowingCentres::settle() {
  if (recent_.rows == 0) return;
  const auto lower = [this](const RowScores& rows) {
    const auto settled = settled_.begin() + static_cast<std::ptrdiff_t>(rows.first_row);
    std::transform(rows.scores.begin(), rows.scores.end(), settled, settled, std::ranges::min);
  };
  const auto kernel = cpu::make_cluster_kernel({cpu::default_routines(), 1}, recent_, Moments::none, lower);
  const std::size_t step = engine::default_block_rows(rows_.columns);
  for (std::size_t first = 0; first < rows_.rows; first += step) {
    context_.check_cancelled();
    const engine::Block block = cpu::rows_of(as_block(rows_), first, std::min(step, rows_.rows - first));
    kernel->process(0, {&block, 1});
  }
  recent_.rows = 0;
  recent_.values.clear();
}

}  // namespace mixtide::algorithms
