#pragma once

#include <cstddef>
#include <utility>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/random.hpp>

namespace mixtide::algorithms {

/// Chooses starting centres, a pass at a time. If the data has too few distinct rows, some centres repeat.
class Seeding {
 public:
  /// The most centres that it hands to a kernel.
  static std::size_t most_centres(KMeansInit method, std::size_t count);
  /// The most rows that it holds in memory.
  static std::size_t most_rows(KMeansInit method, std::size_t count);

  Seeding(KMeansInit method, std::size_t count, engine::Random random)
      : method_(method), count_(count), random_(random) {}

  /// Whether it measures distances at all.
  bool measures() const { return method_ != KMeansInit::random; }
  /// Collective. True once finished.
  bool step(const Workspace& work);
  Matrix take_centres() { return std::exchange(centres_, {}); }
  void transfer(engine::Archive& archive);

 private:
  void reduce_candidates(const Workspace& work, engine::Random random);

  KMeansInit method_;
  std::size_t count_;
  engine::Random random_;
  std::size_t steps_ = 0;
  Matrix centres_;
};

}  // namespace mixtide::algorithms
