#include "src/lloyd.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <mixtide/engine/unit_rows.hpp>
#include <mixtide/engine/wide_loops.hpp>

#include "src/last_phase.hpp"
#include "src/matrices.hpp"
#include "src/passes.hpp"
#include "src/refills.hpp"
#include "src/sampling.hpp"

namespace mixtide::algorithms {
namespace {

/// Turns first moments about the centre into the mean.
MIXTIDE_WIDE_LOOPS void take_mean(const double* centre, double count, std::span<double> first) {
  for (std::size_t d = 0; d < first.size(); ++d) first[d] = centre[d] + first[d] / count;
}

/// A centre whose rows stay the same still moves by the rounding of their sum, which does not count here.
double squared_move(std::span<const double> from, std::span<const double> to, double spread) {
  double sum = 0;
  for (std::size_t d = 0; d < from.size(); ++d) {
    const double move = to[d] - from[d];
    if (std::fabs(move) > 1e-14 * (std::fabs(to[d]) + spread)) sum += move * move;
  }
  return sum;
}

}  // namespace

bool rows_cancel(std::span<const double> mean) { return squared_length(mean) < 1e-24; }

double without_rounding(const engine::Dataset& data, double inertia) {
  return engine::has_unit_rows(data.source()) && inertia < 1e-28 * data.weight() ? 0 : inertia;
}

void warn_of_reseeded_clusters(const engine::Context& context, std::size_t count) {
  if (count > 0) context.warn(fmt::format("k-means re-seeded an empty cluster {} time(s)", count));
}

void Lloyd::iterate(const Workspace& work, std::optional<double> holdout) {
  const engine::Stopwatch clock;
  work.kernels.keep_bounds(work.context);
  const std::size_t number = course_.history.size() + 1;
  const engine::Pass pass{fmt::format("k-means {}/{}", number, settings_.iterations),
                          settings_.iterations - number + 1};
  const SumLayout layout{centres_.rows, centres_.columns, Moments::first};

  std::vector<std::size_t> empty;
  double inertia = 0;
  double shift = 0;
  std::size_t moved = 0;
  {
    const engine::ExactSums sums =
        sum_pass(work, pass, [&] { return work.kernels.cluster_sums(centres_, layout.moments); });
    inertia = without_rounding(work.data, sums[SumLayout::score]);
    const Refills refills = settings_.starved == Starved::farthest && inertia > 0
                                ? Refills(work, centres_, sums, layout)
                                : Refills();
    const double spread = std::sqrt(inertia / work.data.weight());
    const bool cosine = engine::has_unit_rows(work.data.source());
    std::vector<double> mean(centres_.columns);
    for (std::size_t k = 0; k < centres_.rows; ++k) {
      double count = sums[layout.count(k)];
      sums.read(layout.first(k, 0), mean);
      refills.apply(k, centres_.row(k), count, mean);
      if (count > 0) take_mean(centres_.row(k).data(), count, mean);
      if (count <= 0 || (cosine && rows_cancel(mean))) {
        empty.push_back(k);
        continue;
      }
      if (cosine) engine::scale_to_unit_length(mean);
      if (settings_.least_shift && shift <= *settings_.least_shift)
        shift += squared_move(centres_.row(k), mean, spread);
      set_row(centres_, k, mean);
    }
    course_.reseeded += refills.size();
  }

  if (!empty.empty() && inertia > 0 && settings_.starved == Starved::reseed)
    moved = reseed_empty(work, centres_, empty, random_.stream(course_.history.size()));
  // The least positive number lets an inertia of 0 converge.
  const double scale = std::max(number > 1 ? course_.history.back() : 0, std::numeric_limits<double>::min());
  course_.record(inertia, settings_.tolerance * scale, moved, clock.seconds());
  if (settings_.least_shift && moved == 0 && shift <= *settings_.least_shift) course_.converged = true;
  work.context.note(fmt::format("{}: inertia {:.10g}{}{}", pass.label, inertia,
                                holdout ? fmt::format(", hold-out {:.10g}", *holdout) : "",
                                moved > 0 ? fmt::format(", empty clusters re-seeded: {}", moved) : ""));
}

double Lloyd::score_holdout(const Workspace& work) const {
  return sum_holdout(work, [&] { return work.kernels.cluster_sums(centres_, Moments::none); });
}

std::size_t reseed_empty(const Workspace& work, Matrix& centres, std::span<const std::size_t> empty,
                         engine::Random random) {
  Matrix live;
  live.values.reserve(centres.values.size());
  for (std::size_t k = 0; k < centres.rows; ++k) {
    if (!std::ranges::binary_search(empty, k)) append_row(live, centres.row(k));
  }
  if (live.rows == 0) return 0;
  const std::size_t kept = live.rows;
  while (live.rows < centres.rows) {
    if (!extend_plus_plus(work, {"re-seed"}, live, centres.rows, random.stream(live.rows))) break;
  }
  for (std::size_t i = kept; i < live.rows; ++i) set_row(centres, empty[i - kept], live.row(i));
  return live.rows - kept;
}

engine::ExactSums Lloyd::measure(const Workspace& work, Moments moments) const {
  engine::ExactSums sums =
      sum_pass(work, {"k-means, final pass"}, [&] { return work.kernels.cluster_sums(centres_, moments); });
  work.kernels.drop_bounds(work.context);
  const SumLayout layout{centres_.rows, centres_.columns, moments};
  std::size_t used = 0;
  for (std::size_t k = 0; k < centres_.rows; ++k) used += sums[layout.count(k)] > 0 ? 1 : 0;
  if (settings_.starved == Starved::reseed) warn_of_reseeded_clusters(work.context, course_.reseeded);
  if (used < centres_.rows && without_rounding(work.data, sums[SumLayout::score]) == 0) {
    work.context.warn(
        fmt::format("the data has only {0} distinct row(s), so there are {0} distinct centre(s) "
                    "with rows, not {1}. Use a smaller -k.",
                    used, centres_.rows));
  } else if (used < centres_.rows) {
    work.context.warn(fmt::format("{} of the {} clusters are empty", centres_.rows - used, centres_.rows));
  }
  return sums;
}

void Lloyd::transfer(engine::Archive& archive) {
  transfer_matrix(archive, centres_);
  archive(course_);
}

}  // namespace mixtide::algorithms
