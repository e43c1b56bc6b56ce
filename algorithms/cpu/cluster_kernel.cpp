// K-means in two steps. A product in float32 or in integers bounds every distance from below. The centre with
// the least bound is measured in float64, and is the nearest if that beats all other bounds; otherwise the
// stripes of centres whose bounds it does not beat are measured too. So labels and sums are those of float64,
// at nearly the speed of that product. Blocks that have bounds from earlier passes get the same labels from a
// BoundedSearch.
#include <array>
#include <limits>
#include <numeric>
#include <optional>

#include "cpu/bounded_search.hpp"
#include "cpu/buffers.hpp"
#include "cpu/kernels.hpp"
#include "cpu/packed_centres.hpp"

namespace mixtide::algorithms::cpu {
namespace {

std::size_t cluster_weight_count(std::size_t centres, std::size_t columns) {
  return round_up(centres, cluster_group) * centre_words(columns);
}

constexpr std::size_t most_stripes = 256;
constexpr std::size_t side_by_side_bytes = 512 << 10;

/// Long enough that keeping a stripe's least bound costs little beside its products.
std::size_t groups_in_stripe(std::size_t groups, std::size_t columns) {
  return std::max(groups / most_stripes, 2048 / columns) + 1;
}

/// Where the centres outgrow a core's cache, more rows at a time save fetching them.
std::size_t cluster_chunk_rows(const SumLayout& layout) {
  const bool large = cluster_weight_count(layout.components, layout.columns) * sizeof(float) > 512 << 10;
  return large && layout.columns <= 1024 ? 2 * row_step : row_step;
}

/// Whether a thread sums one cluster at a time, and not all side by side. The bits are the same.
bool sums_in_turn(const SumLayout& layout) { return layout.size() * sizeof(double) > side_by_side_bytes; }

std::size_t thread_sums(const SumLayout& layout) {
  return sums_in_turn(layout) ? layout.stride() : layout.size();
}

struct Clusters {
  Clusters(const Routines& table, const Matrix& matrix, Moments moments, RowSink row_sink, BoundStore* bounds)
      : routines(table),
        centres(matrix),
        layout{matrix.rows, matrix.columns, moments},
        sink(std::move(row_sink)),
        packer(matrix, frame_of_centres(matrix), screens_integers(matrix.columns)),
        groups(round_up(matrix.rows, cluster_group) / cluster_group),
        stripe_groups(groups_in_stripe(groups, matrix.columns)),
        weights(cluster_weight_count(matrix.rows, matrix.columns)),
        bounded(bounds != nullptr ? BoundedPass::make(table, *bounds, matrix, packer.frame()) : nullptr) {
    const std::size_t group_words = cluster_group * centre_words(matrix.columns);
    for (std::size_t k = 0; k < groups * cluster_group; ++k)
      packer.pack(k, &weights[k / cluster_group * group_words + k % cluster_group], cluster_group);
  }

  const Routines& routines;
  const Matrix& centres;
  SumLayout layout;
  RowSink sink;
  CentrePacker packer;
  std::size_t groups;
  std::size_t stripe_groups;
  Aligned<float> weights;
  std::unique_ptr<BoundedPass> bounded;
};

class ClusterWorker {
 public:
  explicit ClusterWorker(const Clusters& clusters)
      : clusters_(clusters),
        step_(cluster_chunk_rows(clusters.layout)),
        chunk_(step_, clusters.layout.columns),
        stripe_least_((clusters.groups / clusters.stripe_groups + 1) * step_),
        sums_(thread_sums(clusters.layout)) {
    if (clusters.bounded) search_.emplace(*clusters.bounded);
  }

  void process(const engine::Block& block, engine::ExactSums& total) {
    const SumLayout& layout = clusters_.layout;
    const bool side_by_side = layout.moments != Moments::none && !sums_in_turn(layout);
    labels_.resize(block.rows);
    distances_.resize(block.rows);
    const bool bounded = search_ && search_->begin(block);
    for (std::size_t first = 0, count = 0; first < block.rows; first += count) {
      count = bounded ? search_->advance(labels_.data(), distances_.data()) : 0;
      if (count == 0) {
        count = std::min(step_, block.rows - first);
        assign(rows_of(block, first, count), bytes_of(block, first + count, step_), &labels_[first],
               &distances_[first]);
      }
      if (!side_by_side) continue;
      clusters_.routines.exact.add_rows(rows_of(block, first, count), clusters_.centres, &labels_[first],
                                        layout.moments, &sums_[layout.count(0)], layout.stride());
    }
    total.add(SumLayout::score,
              block.weights != nullptr
                  ? std::inner_product(distances_.begin(), distances_.end(), block.weights, 0.0)
                  : std::accumulate(distances_.begin(), distances_.end(), 0.0));
    if (side_by_side) flush(total);
    if (sums_in_turn(layout)) add_in_turn(block, total);
    if (clusters_.sink) clusters_.sink({block.first_row, labels_, distances_});
  }

 private:
  struct Nearest {
    double distance = std::numeric_limits<double>::infinity();
    std::int32_t label = 0;
  };

  void assign(const engine::Block& rows, std::span<const std::byte> upcoming, std::int32_t* labels,
              double* distances) {
    const Routines& routines = clusters_.routines;
    const Frame& frame = clusters_.packer.frame();
    const ChunkView<float> view = chunk_.view(rows.rows, upcoming);
    Screened screened;
    screened.stripe_least = stripe_least_.data();
    routines.cluster.load(rows, frame, view);
    routines.cluster.screen(
        view,
        {clusters_.weights.data(), clusters_.groups, clusters_.stripe_groups, clusters_.packer.shrink()},
        screened);
    const auto in_range = [&](std::size_t row) { return screened.square[row] <= largest_screened_square; };
    for (std::size_t row = 0; row < rows.rows; ++row) labels[row] = in_range(row) ? screened.label[row] : 0;
    routines.exact.distances(rows, clusters_.centres, labels, distances);
    const double to_frame = frame.scale[0] * frame.scale[0];
    for (std::size_t row = 0; row < rows.rows; ++row) {
      const double framed =
          in_range(row) ? distances[row] * to_frame : std::numeric_limits<double>::infinity();
      if (framed < screened.runner_up[row]) continue;
      const Nearest nearest = resolve(rows_of(rows, row), framed, &stripe_least_[row]);
      labels[row] = nearest.label;
      distances[row] = nearest.distance;
    }
  }

  /// Measures the centres of each stripe whose least bound is not above `framed`.
  Nearest resolve(const engine::Block& row, double framed, const float* stripe_least) {
    // Rows of zeros are common, and all centres of unit length tie for them.
    const bool zero = row.visit([&](const auto* values) {
      return std::all_of(values, values + row.columns, [](double value) { return value == 0; });
    });
    if (zero && nearest_to_zero_) return *nearest_to_zero_;
    const Matrix& centres = clusters_.centres;
    const std::size_t length = clusters_.stripe_groups * cluster_group;
    Nearest nearest;
    for (std::size_t first = 0; first < centres.rows; first += length, stripe_least += step_) {
      if (framed < *stripe_least) continue;
      for (std::size_t k = first; k < std::min(first + length, centres.rows); ++k) {
        Nearest centre{.label = static_cast<std::int32_t>(k)};
        clusters_.routines.exact.distances(row, centres, &centre.label, &centre.distance);
        if (centre.distance < nearest.distance) nearest = centre;
      }
    }
    if (zero) nearest_to_zero_ = nearest;
    return nearest;
  }

  /// Orders the rows by label, and those of one label as they come.
  void sort_by_label() {
    constexpr int digit_bits = 8;
    order_.resize(labels_.size());
    spare_order_.resize(labels_.size());
    std::iota(order_.begin(), order_.end(), 0);
    for (int shift = 0; (clusters_.layout.components - 1) >> shift > 0; shift += digit_bits) {
      const auto digit = [&](std::int32_t label) { return label >> shift & ((1 << digit_bits) - 1); };
      std::array<std::uint32_t, (1 << digit_bits) + 1> places{};
      for (const std::int32_t label : labels_) ++places[digit(label) + 1];
      std::partial_sum(places.begin(), places.end(), places.begin());
      for (const std::uint32_t row : order_) spare_order_[places[digit(labels_[row])]++] = row;
      order_.swap(spare_order_);
    }
  }

  void add_in_turn(const engine::Block& block, engine::ExactSums& total) {
    constexpr std::size_t ahead = 6;
    const SumLayout& layout = clusters_.layout;
    sort_by_label();
    for (std::size_t i = 0; i < order_.size(); ++i) {
      const std::uint32_t later = order_[std::min(i + ahead, order_.size() - 1)];
      prefetch_start(bytes_of(block, later, 1));
      prefetch_start(std::as_bytes(clusters_.centres.row(static_cast<std::size_t>(labels_[later]))));
      const std::int32_t& label = labels_[order_[i]];
      clusters_.routines.exact.add_rows(rows_of(block, order_[i]), clusters_.centres, &label, layout.moments,
                                        sums_.data(), 0);
      if (i + 1 < order_.size() && labels_[order_[i + 1]] == label) continue;
      total.add(layout.count(static_cast<std::size_t>(label)), sums_);
      std::ranges::fill(sums_, 0.0);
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
  std::size_t step_;
  Chunk<float> chunk_;
  Aligned<float> stripe_least_;
  std::optional<BoundedSearch> search_;
  std::optional<Nearest> nearest_to_zero_;
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> spare_order_;
  std::vector<double> sums_;
  std::vector<std::int32_t> labels_;
  std::vector<double> distances_;
};

}  // namespace

std::unique_ptr<engine::SumKernel> make_cluster_kernel(const Setting& setting, const Matrix& centres,
                                                       Moments moments, RowSink sink, BoundStore* bounds) {
  Clusters clusters(setting.routines, centres, moments, std::move(sink), bounds);
  const std::size_t sums = clusters.layout.size();
  return std::make_unique<WorkerKernel<Clusters, ClusterWorker>>(std::move(clusters), setting.threads, sums);
}

engine::Need cluster_need(const SumLayout& layout, std::size_t block_rows) {
  const std::size_t rows = cluster_chunk_rows(layout);
  const std::size_t stripes = std::min(layout.components / cluster_group + 2, most_stripes + 1);
  // A kernel with fewer moments or centres than these may still sum side by side.
  const std::size_t sums = std::max(layout.stride() * sizeof(double),
                                    std::min(layout.size() * sizeof(double), side_by_side_bytes));
  return {"k-means kernel",
          cluster_weight_count(layout.components, layout.columns) * sizeof(float) +
              layout.size() * engine::ExactSums::bytes_per_sum,
          Chunk<float>::bytes(rows, layout.columns) + stripes * rows * sizeof(float) + sums +
              block_rows * (sizeof(std::int32_t) + (sums_in_turn(layout) ? 2 : 1) * sizeof(double))};
}

}  // namespace mixtide::algorithms::cpu
