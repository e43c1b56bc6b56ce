// The E-step of a diagonal mixture: what becomes of each chunk's posteriors.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "cpu/chunk_posteriors.hpp"
#include "cpu/mixture_worker.hpp"

namespace mixtide::algorithms::cpu {
namespace {

template <class T>
using DiagonalMixture = Mixture<PackedMixture<T>>;

/// One block's moments: most in T and in the frame, those that T cannot resolve in float64 from the stored
/// rows.
template <class T>
class MomentSums {
 public:
  static std::size_t bytes(const SumLayout& layout, std::size_t /*block_rows*/) {
    return framed_count(layout) * sizeof(T) + layout.size() * sizeof(double);
  }

  explicit MomentSums(const DiagonalMixture<T>& mixture)
      : mixture_(mixture), framed_(framed_count(mixture.layout)), terms_(mixture.layout.stride()) {
    for (const double scale : mixture.packed.frame.scale) units_.push_back(1 / scale);
  }

  /// Sums in T count weights in a power of two near the block's largest, so that none overflows.
  void begin(const engine::Block& block) {
    const double largest =
        block.weights != nullptr ? *std::max_element(block.weights, block.weights + block.rows) : 0;
    weight_unit_ = largest > 0 ? std::ldexp(1.0, std::ilogb(largest)) : 1;
  }

  void add(const engine::Block& rows, ChunkPosteriors<T>& posteriors) {
    const PackedMixture<T>& packed = mixture_.packed;
    for (const std::size_t slot : packed.exact_slots) add_exactly(rows, posteriors, slot, false);
    bool any_odd = posteriors.any_far();
    for (std::size_t row = 0; rows.weights != nullptr && row < rows.rows; ++row)
      any_odd = any_odd || is_light(rows, row);
    for (std::size_t slot = 0; any_odd && slot < packed.plain_slots; ++slot) {
      add_exactly(rows, posteriors, slot, true);
    }
    if (rows.weights != nullptr) weigh(rows, posteriors);
    posteriors.accumulate(framed_.data(), slab_stride(mixture_.layout));
  }

  bool full() const { return false; }

  /// Hands over the sums and clears them.
  template <class Total>
  void flush(Total& total) {
    const SumLayout& layout = mixture_.layout;
    for (std::size_t slot = 0; slot < layout.components; ++slot) {
      const std::size_t place = layout.count(mixture_.packed.component[slot]);
      const T count = sums_of(layout.columns / width, slot)[layout.columns % width];
      if (count > 0) {
        terms_[0] = count;
        take_framed(slot);
        if (weight_unit_ != 1) {
          for (double& term : terms_) term *= weight_unit_;
        }
      }
      if (!exact_.empty() && exact_[place] > 0) {
        for (std::size_t i = 0; i < terms_.size(); ++i) {
          terms_[i] = (count > 0 ? terms_[i] : 0) + std::exchange(exact_[place + i], 0);
        }
      } else if (count == 0) {
        continue;
      }
      total.add(place, terms_);
    }
  }

 private:
  static constexpr std::size_t width = slab_columns<T>;

  static std::size_t slab_stride(const SumLayout& layout) {
    return round_up(layout.components, dense_group) * 2 * width;
  }
  static std::size_t framed_count(const SumLayout& layout) {
    return Chunk<T>::slab_count(layout.columns) * slab_stride(layout);
  }
  T* sums_of(std::size_t slab, std::size_t slot) const {
    return &framed_[slab * slab_stride(mixture_.layout) + slot * 2 * width];
  }

  /// Whether a row weighs so little beside the others of its block that its terms might underflow in T.
  bool is_light(const engine::Block& rows, std::size_t row) const {
    return rows.weights != nullptr && rows.weights[row] > 0 && rows.weights[row] < 0x1p-40 * weight_unit_;
  }

  void weigh(const engine::Block& rows, ChunkPosteriors<T>& posteriors) const {
    T weights[max_chunk_rows];
    for (std::size_t row = 0; row < rows.rows; ++row)
      weights[row] = static_cast<T>(rows.weights[row] / weight_unit_);
    for (std::size_t slot = 0; slot < mixture_.packed.plain_slots; ++slot)
      posteriors.for_each(slot, [&](std::size_t row, T& posterior) { posterior *= weights[row]; });
  }

  void add_exactly(const engine::Block& rows, ChunkPosteriors<T>& posteriors, std::size_t slot,
                   bool only_odd) {
    exact_.resize(mixture_.layout.size());
    const std::size_t k = mixture_.packed.component[slot];
    const double* mean = mixture_.packed.model.means.row(k).data();
    double* sums = &exact_[mixture_.layout.count(k)];
    posteriors.for_each(slot, [&](std::size_t row, T& posterior) {
      if (posterior == 0 || (only_odd && !posteriors.is_far(row) && !is_light(rows, row))) return;
      const double share = std::exchange(posterior, 0) * (rows.weights != nullptr ? rows.weights[row] : 1.0);
      mixture_.routines.exact.add_weighted(rows_of(rows, row), share, mean, sums);
    });
  }

  void take_framed(std::size_t slot) {
    const std::size_t columns = mixture_.layout.columns;
    for (std::size_t first = 0; first <= columns; first += width) {
      T* sums = sums_of(first / width, slot);
      const double* __restrict units = units_.data() + first;
      double* __restrict terms = terms_.data() + 1 + first;
      const std::size_t count = std::min(width, columns - first);
      for (std::size_t d = 0; d < count; ++d) terms[d] = sums[d] * units[d];
      for (std::size_t d = 0; d < count; ++d) terms[columns + d] = sums[width + d] * units[d] * units[d];
      std::fill_n(sums, 2 * width, T(0));
    }
    if constexpr (!is_sparse<T>) {  // From the frame's centre to the component's mean.
      const auto mean = mixture_.packed.model.means.row(mixture_.packed.component[slot]);
      for (std::size_t d = 0; d < columns; ++d) {
        const double gap = mean[d] - mixture_.packed.frame.centre[d];
        const double about_centre = std::exchange(terms_[1 + d], terms_[1 + d] - terms_[0] * gap);
        terms_[1 + columns + d] -= gap * (about_centre + terms_[1 + d]);
      }
    }
  }

  const DiagonalMixture<T>& mixture_;
  Aligned<T> framed_;          ///< [slab][slot]{first, second}[column].
  std::vector<double> exact_;  ///< In the SumLayout; empty until needed.
  std::vector<double> units_;
  std::vector<double> terms_;
  double weight_unit_ = 1;
};

template <class T>
using DiagonalWorker = MixtureWorker<ChunkPosteriors<T>, MomentSums<T>>;

/// One thread adds a sample's blocks in their order, so plain float64 sums have fixed bits.
struct OrderedSums {
  std::span<double> sums;

  void add(std::size_t index, double term) const { sums[index] += term; }
  void add(std::size_t first, std::span<const double> terms) const {
    for (std::size_t i = 0; i < terms.size(); ++i) sums[first + i] += terms[i];
  }
};

template <class T>
class CpuSampleKernel : public SampleKernel {
 public:
  CpuSampleKernel(const Routines& routines, const GmmModel& model, Moments moments)
      : mixture_(routines, model, {.moments = moments}), worker_(mixture_) {}

  void add(const BlockFeed& blocks, std::span<double> sums) override {
    const OrderedSums total{sums};
    while (const std::optional<engine::Block> block = blocks()) worker_.process(*block, total);
  }

 private:
  DiagonalMixture<T> mixture_;
  DiagonalWorker<T> worker_;
};

}  // namespace

std::unique_ptr<engine::SumKernel> make_mixture_kernel(const Setting& setting, const GmmModel& model,
                                                       MixtureRequest request) {
  const auto make = request.precision == Precision::float32 ? DiagonalWorker<float>::kernel
                                                            : DiagonalWorker<double>::kernel;
  return make(setting, model, std::move(request));
}

std::unique_ptr<SampleKernel> make_sample_kernel(const Routines& routines, const GmmModel& model,
                                                 Precision precision, Moments moments) {
  if (precision == Precision::float32)
    return std::make_unique<CpuSampleKernel<float>>(routines, model, moments);
  return std::make_unique<CpuSampleKernel<double>>(routines, model, moments);
}

engine::Need mixture_need(const Workload& workload) {
  const auto need =
      workload.precision == Precision::float32 ? DiagonalWorker<float>::need : DiagonalWorker<double>::need;
  return need(Covariance::diagonal, workload);
}

}  // namespace mixtide::algorithms::cpu
