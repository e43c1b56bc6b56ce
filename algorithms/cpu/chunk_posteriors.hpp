#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cpu/packed_mixture.hpp"

namespace mixtide::algorithms::cpu {

/// The posteriors of a diagonal mixture.
template <class T>
class ChunkPosteriors : public Posteriors<T> {
 public:
  using Packed = PackedMixture<T>;
  static std::size_t bytes(std::size_t components, std::size_t columns);

  ChunkPosteriors(const Routines& routines, const Packed& mixture);

  /// Scores every slot. Those too far below the best may keep an upper bound, unless `all_exact`.
  /// Throws as set_far() does.
  void score(const engine::Block& rows, std::span<const std::byte> upcoming, bool all_exact);
  /// After normalise(): adds the plain slots' moments to `sums`, each slab of which has room for whole dense
  /// groups.
  void accumulate(T* sums, std::size_t slab_stride) const;

 private:
  using Base = Posteriors<T>;
  using Base::best_, Base::capacity_, Base::chosen_, Base::cut_, Base::masks_, Base::routines_, Base::rows_,
      Base::scores_, Base::starts_, Base::stride_, Base::table_, Base::thresholds_;

  double exact_score(const engine::Block& row, std::size_t slot) const;
  void score_tight(const engine::Block& rows, bool all_exact);

  const Packed& mixture_;
  Chunk<T> chunk_;
  std::optional<MixtureScreen> screen_;
  std::vector<double> far_scores_;
};

extern template class ChunkPosteriors<float>;
extern template class ChunkPosteriors<double>;

}  // namespace mixtide::algorithms::cpu
