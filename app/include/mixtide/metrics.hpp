#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/classifier.hpp>

namespace mixtide {

/// Measures any model's scores batch by batch, in bounded memory. It needs no Session. For one thread at a
/// time: give each thread or rank its own, and merge them.
class StreamingMetrics {
 public:
  /// A batch has either one score for each label, which is then 0 or 1, or as many as there are classes. All
  /// batches have the same form.
  struct Batch {
    std::span<const std::int32_t> labels;
    std::span<const double> scores;  ///< Row-major. Higher means more likely.
  };
  /// Calls its argument with every batch once more, in any order and any grouping.
  using Replay = std::function<void(const std::function<void(const Batch&)>&)>;

  /// A single score above `threshold` predicts label 1.
  explicit StreamingMetrics(double threshold = 0.5);
  StreamingMetrics(StreamingMetrics&& other) noexcept;
  StreamingMetrics& operator=(StreamingMetrics&& other) noexcept;
  ~StreamingMetrics();

  /// Throws an Error, and changes nothing, for a NaN, a label out of range or a batch of another form.
  void update(const Batch& batch);
  void merge(const StreamingMetrics& other);

  /// The log-loss is NaN unless all scores were probabilities.
  ClassMeasures compute() const;
  /// With exact AUC and EER. Holds up to `memory` bytes of scores; the fewer, the more often it replays.
  ClassMeasures compute(const Replay& replay, std::uint64_t memory = 64 << 20) const;

  /// For another process, on a machine of the same byte order.
  std::vector<std::byte> to_bytes() const;
  static StreamingMetrics from_bytes(std::span<const std::byte> bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mixtide
