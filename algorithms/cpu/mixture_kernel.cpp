// The E-step of a diagonal mixture: what becomes of each chunk's posteriors.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include <mixtide/algorithms/portable_math.hpp>

#include "cpu/chunk_posteriors.hpp"
#include "cpu/kernels.hpp"

namespace mixtide::algorithms::cpu {
namespace {

template <class T>
struct Mixture {
  const Routines& routines;
  PackedMixture<T> packed;
  SumLayout layout;
  std::size_t posteriors = 0;
  RowSink sink;
};

/// One block's moments: most in T and in the frame, those that T cannot resolve in float64 from the stored
/// rows.
template <class T>
class MomentSums {
 public:
  static std::size_t bytes(const SumLayout& layout) {
    return framed_count(layout) * sizeof(T) + layout.size() * sizeof(double);
  }

  explicit MomentSums(const Mixture<T>& mixture)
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
    for (std::size_t slab = 0; slab < Chunk<T>::slab_count(rows.columns); ++slab) {
      posteriors.accumulate(slab, sums_of(slab, 0));
    }
  }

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

  static std::size_t framed_count(const SumLayout& layout) {
    return Chunk<T>::slab_count(layout.columns) * round_up(layout.components, dense_group) * 2 * width;
  }
  T* sums_of(std::size_t slab, std::size_t slot) const {
    return &framed_[(slab * round_up(mixture_.layout.components, dense_group) + slot) * 2 * width];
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

  const Mixture<T>& mixture_;
  Aligned<T> framed_;          ///< [slab][slot]{first, second}[column].
  std::vector<double> exact_;  ///< In the SumLayout; empty until needed.
  std::vector<double> units_;
  std::vector<double> terms_;
  double weight_unit_ = 1;
};

/// One block's results by row.
template <class T>
class RowResults {
 public:
  static std::size_t bytes(const Workload& workload) {
    return workload.block_rows * (12 + 8 * workload.posteriors) + workload.components * sizeof(Ranked);
  }

  explicit RowResults(const Mixture<T>& mixture) : mixture_(mixture) {}

  void begin(std::size_t rows) {
    assignments_.resize(rows);
    scores_.resize(rows);
    posteriors_.resize(rows * mixture_.posteriors);
    components_.resize(rows * mixture_.posteriors);
  }

  /// Calls normalise() for the chunk that begins at row `first`, and returns its result.
  double normalise(ChunkPosteriors<T>& chunk, std::size_t first, std::size_t rows) {
    const std::size_t wanted = mixture_.posteriors;
    for (std::size_t row = 0; wanted > 0 && row < rows; ++row) rank(chunk, row, (first + row) * wanted);
    const double sum = chunk.normalise(&assignments_[first]);
    for (std::size_t row = 0; row < rows; ++row) {
      scores_[first + row] = chunk.log_likelihood(row);
      for (float& posterior : std::span(posteriors_).subspan((first + row) * wanted, wanted)) {
        posterior = static_cast<float>(posterior * chunk.best_posterior(row));
      }
    }
    return sum;
  }

  void send(std::uint64_t first_row) const {
    mixture_.sink({first_row, assignments_, scores_, posteriors_, components_});
  }

 private:
  using Ranked = std::pair<T, std::uint32_t>;  ///< How far below the best, and the component.

  void rank(const ChunkPosteriors<T>& chunk, std::size_t row, std::size_t place) {
    ranked_.resize(mixture_.packed.slots());
    for (std::size_t slot = 0; slot < ranked_.size(); ++slot) {
      ranked_[slot] = {-chunk.relative_score(slot, row), mixture_.packed.component[slot]};
    }
    std::ranges::partial_sort(ranked_, ranked_.begin() + static_cast<std::ptrdiff_t>(mixture_.posteriors));
    for (std::size_t i = 0; i < mixture_.posteriors; ++i) {
      posteriors_[place + i] = static_cast<float>(portable_exp(-ranked_[i].first));
      components_[place + i] = static_cast<std::int32_t>(ranked_[i].second);
    }
  }

  const Mixture<T>& mixture_;
  std::vector<std::int32_t> assignments_;
  std::vector<double> scores_;
  std::vector<float> posteriors_;
  std::vector<std::int32_t> components_;
  std::vector<Ranked> ranked_;
};

template <class T>
class MixtureWorker {
 public:
  explicit MixtureWorker(const Mixture<T>& mixture)
      : mixture_(mixture), chunk_(mixture.routines, mixture.packed) {
    if (mixture.layout.moments != Moments::none) moments_.emplace(mixture);
    if (mixture.sink) results_.emplace(mixture);
  }

  template <class Total>
  void process(const engine::Block& block, Total& total) {
    const std::size_t step = ChunkPosteriors<T>::capacity(mixture_.layout.components, block.columns);
    if (results_) results_->begin(block.rows);
    if (moments_) moments_->begin(block);
    double score = 0;
    for (std::size_t first = 0; first < block.rows; first += step) {
      const engine::Block rows = rows_of(block, first, std::min(step, block.rows - first));
      chunk_.score(rows, bytes_of(block, first + rows.rows, step), mixture_.posteriors > 0);
      score += results_ ? results_->normalise(chunk_, first, rows.rows) : chunk_.normalise(nullptr);
      if (moments_) moments_->add(rows, chunk_);
    }
    total.add(SumLayout::score, score);
    if (moments_) moments_->flush(total);
    if (results_) results_->send(block.first_row);
  }

 private:
  const Mixture<T>& mixture_;
  ChunkPosteriors<T> chunk_;
  std::optional<MomentSums<T>> moments_;
  std::optional<RowResults<T>> results_;
};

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
      : mixture_{routines,
                 PackedMixture<T>(model, {}, moments != Moments::none),
                 {model.means.rows, model.means.columns, moments}},
        worker_(mixture_) {}

  void add(const BlockFeed& blocks, std::span<double> sums) override {
    const OrderedSums total{sums};
    while (const std::optional<engine::Block> block = blocks()) worker_.process(*block, total);
  }

 private:
  Mixture<T> mixture_;
  MixtureWorker<T> worker_;
};

template <class T>
std::unique_ptr<engine::SumKernel> make_kernel(const Setting& setting, const GmmModel& model,
                                               MixtureRequest request) {
  const SumLayout layout{model.means.rows, model.means.columns, request.moments};
  Mixture<T> mixture{setting.routines,
                     PackedMixture<T>(model, request.careful, request.moments != Moments::none), layout,
                     request.posteriors, std::move(request.sink)};
  return std::make_unique<WorkerKernel<Mixture<T>, MixtureWorker<T>>>(std::move(mixture), setting.threads,
                                                                      layout.size());
}

template <class T>
engine::Need need(const Workload& workload) {
  const SumLayout layout{workload.components, workload.columns, Moments::second};
  return {"mixture kernel",
          PackedMixture<T>::bytes(layout.components, layout.columns) +
              layout.size() * engine::ExactSums::bytes_per_sum,
          ChunkPosteriors<T>::bytes(layout.components, layout.columns) +
              std::max(MomentSums<T>::bytes(layout), RowResults<T>::bytes(workload))};
}

}  // namespace

std::unique_ptr<engine::SumKernel> make_mixture_kernel(const Setting& setting, const GmmModel& model,
                                                       MixtureRequest request) {
  const auto make = request.precision == Precision::float32 ? make_kernel<float> : make_kernel<double>;
  return make(setting, model, std::move(request));
}

std::unique_ptr<SampleKernel> make_sample_kernel(const Routines& routines, const GmmModel& model,
                                                 Precision precision, Moments moments) {
  if (precision == Precision::float32)
    return std::make_unique<CpuSampleKernel<float>>(routines, model, moments);
  return std::make_unique<CpuSampleKernel<double>>(routines, model, moments);
}

engine::Need mixture_need(const Workload& workload) {
  return workload.precision == Precision::float32 ? need<float>(workload) : need<double>(workload);
}

}  // namespace mixtide::algorithms::cpu
