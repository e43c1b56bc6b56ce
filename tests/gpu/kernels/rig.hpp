#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <mixtide/gpu/program.hpp>

/// Runs programs on whole matrices, in the emulator or on a card.
namespace mixtide::gpu::testing {

/// Somewhere to run kernels.
class Backend : public Launcher {
 public:
  using Memory = std::shared_ptr<void>;

  /// Aligned for any buffer, and with every bit set.
  virtual Memory allocate(std::size_t bytes) = 0;
  /// In either direction, after all launches so far.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
};

/// The best tier of the first card; empty if there is none, or in a build without CUDA.
std::optional<Tier> card_tier();
std::unique_ptr<Backend> make_card_backend();

struct Feed {
  std::size_t batch_blocks = 2;
  engine::ElementType type = engine::ElementType::float64;
  std::span<const double> weights = {};  ///< For a weighted workload.
};

struct Result {
  std::vector<std::int64_t> words;  ///< The accumulator's peaks and totals.
  std::vector<std::int32_t> assignments;
  std::vector<double> scores;
  std::vector<float> posteriors;
  std::vector<std::int32_t> posterior_components;

  bool operator==(const Result&) const = default;
};

/// One pass, in buffers of just the footprint's size. Workload::posteriors must be the program's.
Result run_pass(Backend& backend, const Target& target, const Program& program, const Matrix& rows,
                const Feed& feed = {});

template <class T>
Backend::Memory upload(Backend& backend, std::span<const T> values, std::size_t room = 0) {
  auto memory = backend.allocate(room > 0 ? room : values.size_bytes());
  backend.copy(memory.get(), values.data(), values.size_bytes());
  return memory;
}

}  // namespace mixtide::gpu::testing
