// The E-step of a mixture with full covariances.
#include <algorithm>
#include <cmath>
#include <type_traits>

#include "cpu/full_posteriors.hpp"
#include "cpu/mixture_worker.hpp"
#include "cpu/outer_products.hpp"

namespace mixtide::algorithms::cpu {
namespace {

/// Lists the posteriors of many chunks, and then takes one component's moments at a time. So its D x D sums
/// stay in the cache, and a thread holds those of one component only.
template <class T>
class CrossSums {
 public:
  static std::size_t bytes(const SumLayout& layout, std::size_t block_rows) {
    const std::size_t chunks = block_rows / chunk_rows(layout.components, layout.columns) + 1;
    // Those two grow, and are then briefly there three times.
    const std::size_t growing = chunks * layout.components * sizeof(std::uint32_t) + 12 * block_rows;
    return capacity(layout) * (sizeof(T) + 1) + 3 * growing + layout.stride() * sizeof(double) +
           OuterProducts<T>::bytes(layout.columns) + OuterProducts<double>::bytes(layout.columns);
  }

  explicit CrossSums(const Mixture<PackedTriangles<T>>& mixture)
      : packed_(mixture.packed),
        layout_(mixture.layout),
        step_(chunk_rows(layout_.components, layout_.columns)),
        fast_(packed_.table, packed_.frame.scale),
        exact_(packed_.table, packed_.ones),
        terms_(layout_.stride()) {
    rows_.reserve(capacity(layout_));
    posteriors_.reserve(capacity(layout_));
  }

  void begin(const engine::Block& block) {
    block_ = block;
    first_row_ = 0;
  }

  void add(const engine::Block& /*rows*/, FullPosteriors<T>& chunk) {
    has_far_.resize(layout_.components);
    for (std::size_t slot = 0; slot < layout_.components; ++slot) {
      chunk.for_each(slot, [&](std::size_t row, T posterior) {
        if (posterior == 0) return;
        rows_.push_back(static_cast<std::uint8_t>(row));
        posteriors_.push_back(posterior);
        if (chunk.is_far(row)) has_far_[slot] = true;
      });
      starts_.push_back(static_cast<std::uint32_t>(rows_.size()));
    }
  }

  bool full() const { return rows_.size() + step_ * layout_.components > capacity(layout_); }

  void flush(engine::ExactSums& total) {
    const std::size_t chunks = (starts_.size() - 1) / layout_.components;
    for (std::size_t slot = 0; slot < layout_.components; ++slot) {
      gather(slot, chunks);
      if (!chosen_.empty()) add_component(slot, total);
    }
    first_row_ += chunks * step_;
    rows_.clear();
    posteriors_.clear();
    starts_.resize(1);
    has_far_.clear();
  }

 private:
  /// Handing over costs as much as some fifty rows, so even with no posterior dropped it waits for this many.
  static std::size_t capacity(const SumLayout& layout) {
    return std::max<std::size_t>(512 * layout.components, 1 << 16);
  }

  void gather(std::size_t slot, std::size_t chunks) {
    chosen_.clear();
    shares_.clear();
    for (std::size_t chunk = 0; chunk < chunks; ++chunk) {
      const std::uint32_t* start = &starts_[chunk * layout_.components + slot];
      for (std::size_t i = start[0]; i < start[1]; ++i) {
        const std::size_t row = first_row_ + chunk * step_ + rows_[i];
        const double share = posteriors_[i] * (block_.weights != nullptr ? block_.weights[row] : 1.0);
        if (share == 0) continue;
        chosen_.push_back(static_cast<std::uint32_t>(row));
        shares_.push_back(share);
      }
    }
  }

  void add_component(std::size_t slot, engine::ExactSums& total) {
    // Shares count in units of the largest. Only a far row can make up for one that is lost in any sum.
    const double unit = std::ranges::max(shares_);
    const double least = has_far_[slot] ? 0 : 1e-30 * unit;
    std::size_t count = 0;
    terms_[0] = 0;
    for (std::size_t i = 0; i < shares_.size(); ++i) {
      terms_[0] += shares_[i];
      chosen_[count] = chosen_[i];
      shares_[count] = shares_[i];
      count += shares_[count] >= least ? 1 : 0;
    }
    for (double& share : std::span(shares_).first(count)) share = std::sqrt(share / unit);

    const std::size_t k = packed_.component[slot];
    const ChosenRows chosen{count, chosen_.data(), shares_.data()};
    if (sizeof(T) == 8 || has_far_[slot] || packed_.exact_moments[k]) {
      exact_.take(block_, chosen, packed_.model.means.row(k).data(), unit, &terms_[1]);
    } else {
      fast_.take(block_, chosen, packed_.model.means.row(k).data(), unit, &terms_[1]);
    }
    total.add(layout_.count(k), terms_);
  }

  const PackedTriangles<T>& packed_;
  SumLayout layout_;
  std::size_t step_;
  OuterProducts<float> fast_;
  OuterProducts<double> exact_;
  engine::Block block_;
  std::size_t first_row_ = 0;  ///< Of the first chunk that is listed.

  std::vector<std::uint32_t> starts_{0};  ///< [chunk][slot], into the next two.
  std::vector<std::uint8_t> rows_;
  std::vector<T> posteriors_;
  std::vector<bool> has_far_;  ///< By slot.

  // Of one component.
  std::vector<std::uint32_t> chosen_;
  std::vector<double> shares_;
  std::vector<double> terms_;
};

template <class T>
using FullWorker = MixtureWorker<FullPosteriors<T>, CrossSums<T>>;

}  // namespace

std::unique_ptr<engine::SumKernel> make_full_kernel(const Setting& setting, const GmmModel& model,
                                                    MixtureRequest request) {
  const auto make =
      request.precision == Precision::float32 ? FullWorker<float>::kernel : FullWorker<double>::kernel;
  return make(setting, model, std::move(request));
}

engine::Need full_need(const Workload& workload) {
  const auto need =
      workload.precision == Precision::float32 ? FullWorker<float>::need : FullWorker<double>::need;
  return need(Covariance::full, workload);
}

}  // namespace mixtide::algorithms::cpu
