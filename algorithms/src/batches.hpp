#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/batch_feed.hpp>

namespace mixtide::algorithms {

/// What online training reads instead of whole passes: batches, and one bounded sample to start from.
class Batches {
 public:
  struct Sizes {
    std::uint64_t batch_rows = 0;
    std::size_t components = 0;
    std::size_t least_rows = 0;  ///< That a component should rest on.
  };

  /// Collective. It reads no rows. The workspace's dataset and kernels outlive it.
  Batches(const Workspace& work, const Sizes& sizes, const engine::FeedOptions& options,
          engine::Random random);

  std::size_t least_rows() const { return sizes_.least_rows; }
  engine::BatchPlan plan(engine::Random random) const;
  engine::BatchFeed& feed() { return feed_; }

  std::uint64_t sample_rows() const { return sample_ ? sample_->rows() : data_.rows(); }
  /// Collective. Calls `use` with a workspace for the sample, without the hold-out. Its messages are marked
  /// as the sample's, and its warnings, which may not hold for the data, become details.
  void on_sample(const Workspace& work, const std::function<void(const Workspace&)>& use);

 private:
  void draw_sample(const Workspace& work, engine::Random random);

  engine::Dataset& data_;
  Sizes sizes_;
  // Each of these outlives the next.
  engine::BatchFeed feed_;
  std::unique_ptr<engine::Source> sample_source_;
  std::unique_ptr<engine::Source> unit_rows_;
  std::unique_ptr<engine::Dataset> sample_;  ///< Null if the data is its own sample.
  std::unique_ptr<Kernels> sample_kernels_;
};

}  // namespace mixtide::algorithms
