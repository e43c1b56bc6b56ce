// K-means in two steps. A float32 product bounds every distance from below. The centre with the least bound
// is measured in float64, and is the nearest if that beats all other bounds; otherwise all centres are
// measured. So labels and sums are those of float64, at nearly the speed of float32.
#include <limits>
#include <numeric>

#include "cpu/buffers.hpp"
#include "cpu/kernels.hpp"

namespace mixtide::algorithms::cpu {
namespace {

/// Rows with a larger |z|^2 are not screened. Centres beyond 100 times that get no weights: they are at least
/// ten times that far from every screened row.
constexpr double largest_square = 1e28;

std::size_t cluster_weight_count(std::size_t centres, std::size_t columns) {
  return round_up(centres, cluster_group) * (columns + 1);
}

struct Clusters {
  Clusters(const Routines& table, const Matrix& matrix, Moments moments, RowSink row_sink)
      : routines(table),
        centres(matrix),
        layout{matrix.rows, matrix.columns, moments},
        sink(std::move(row_sink)),
        frame(frame_of_centres(matrix)),
        groups(round_up(matrix.rows, cluster_group) / cluster_group),
        weights(cluster_weight_count(matrix.rows, matrix.columns)) {
    // Rounding errors, in units of 2^-24 (|z|^2 + |c|^2): twice each step of the product, once each step of
    // |z|^2, and a few for the casts.
    shrink = 1 - static_cast<float>(3 * matrix.columns + 16) * 0x1p-24F;
    for (std::size_t k = 0; k < groups * cluster_group; ++k) pack(k);
  }

  void pack(std::size_t k) {
    float* offset = &weights[k / cluster_group * cluster_group * (centres.columns + 1) + k % cluster_group];
    if (k >= centres.rows) {
      *offset = std::numeric_limits<float>::max() / 2;
      return;
    }
    const auto framed = [&](std::size_t d) { return (centres(k, d) - frame.centre[d]) * frame.scale[d]; };
    double square = 0;
    for (std::size_t d = 0; d < centres.columns; ++d) square += framed(d) * framed(d);
    if (square > 100 * largest_square) {
      *offset = static_cast<float>(10 * largest_square);
      return;
    }
    *offset = static_cast<float>(square * shrink - 1e-30);  // The last term covers underflow.
    for (std::size_t d = 0; d < centres.columns; ++d) {
      offset[(d + 1) * cluster_group] = static_cast<float>(-2 * framed(d));
    }
  }

  const Routines& routines;
  const Matrix& centres;
  SumLayout layout;
  RowSink sink;
  Frame frame;
  std::size_t groups;
  float shrink = 1;
  Aligned<float> weights;
};

class ClusterWorker {
 public:
  explicit ClusterWorker(const Clusters& clusters)
      : clusters_(clusters), chunk_(row_step, clusters.layout.columns), sums_(clusters.layout.size()) {}

  void process(const engine::Block& block, engine::ExactSums& total) {
    const SumLayout& layout = clusters_.layout;
    labels_.resize(block.rows);
    distances_.resize(block.rows);
    for (std::size_t first = 0; first < block.rows; first += row_step) {
      const engine::Block rows = rows_of(block, first, std::min(row_step, block.rows - first));
      assign(rows, bytes_of(block, first + rows.rows, row_step), &labels_[first], &distances_[first]);
      if (layout.moments == Moments::none) continue;
      clusters_.routines.exact.add_rows(rows, clusters_.centres, &labels_[first], layout,
                                        &sums_[layout.count(0)]);
    }
    total.add(SumLayout::score, std::accumulate(distances_.begin(), distances_.end(), 0.0));
    if (layout.moments != Moments::none) flush(total);
    if (clusters_.sink) clusters_.sink({block.first_row, labels_, distances_});
  }

 private:
  void assign(const engine::Block& rows, std::span<const std::byte> upcoming, std::int32_t* labels,
              double* distances) {
    const Routines& routines = clusters_.routines;
    const ChunkView<float> view = chunk_.view(rows.rows, upcoming);
    Screened screened;
    routines.cluster.load(rows, clusters_.frame, view);
    routines.cluster.screen(view, clusters_.weights.data(), clusters_.groups, clusters_.shrink, screened);
    const auto in_range = [&](std::size_t row) { return screened.square[row] <= largest_square; };
    for (std::size_t row = 0; row < rows.rows; ++row) labels[row] = in_range(row) ? screened.label[row] : 0;
    routines.exact.distances(rows, clusters_.centres, labels, distances);
    const double to_frame = clusters_.frame.scale[0] * clusters_.frame.scale[0];
    for (std::size_t row = 0; row < rows.rows; ++row) {
      if (in_range(row) && distances[row] * to_frame < screened.runner_up[row]) continue;
      labels[row] = routines.exact.nearest(rows_of(rows, row), clusters_.centres, distances[row]);
    }
  }

  /// Hands over and clears the sums of each run of clusters that have rows.
  void flush(engine::ExactSums& total) {
    const SumLayout& layout = clusters_.layout;
    for (std::size_t k = 0; k < layout.components; ++k) {
      const std::size_t first = layout.count(k);
      while (k < layout.components && sums_[layout.count(k)] > 0) ++k;
      const std::span<double> run(sums_.data() + first, layout.count(k) - first);
      total.add(first, run);
      std::ranges::fill(run, 0.0);
    }
  }

  const Clusters& clusters_;
  Chunk<float> chunk_;
  std::vector<double> sums_;
  std::vector<std::int32_t> labels_;
  std::vector<double> distances_;
};

}  // namespace

std::unique_ptr<engine::SumKernel> make_cluster_kernel(const Setting& setting, const Matrix& centres,
                                                       Moments moments, RowSink sink) {
  Clusters clusters(setting.routines, centres, moments, std::move(sink));
  const std::size_t sums = clusters.layout.size();
  return std::make_unique<WorkerKernel<Clusters, ClusterWorker>>(std::move(clusters), setting.threads, sums);
}

engine::Need cluster_need(const SumLayout& layout, std::size_t block_rows) {
  return {"k-means kernel",
          cluster_weight_count(layout.components, layout.columns) * sizeof(float) +
              layout.size() * engine::ExactSums::bytes_per_sum,
          Chunk<float>::bytes(row_step, layout.columns) + layout.size() * sizeof(double) +
              block_rows * (sizeof(std::int32_t) + sizeof(double))};
}

}  // namespace mixtide::algorithms::cpu
