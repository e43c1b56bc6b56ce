#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <mixtide/gpu/program.hpp>

#include "device/arguments.hpp"

/// What the programs share: laying out memory, and launching.
namespace mixtide::gpu {

constexpr std::size_t divide_up(std::size_t count, std::size_t size) { return (count + size - 1) / size; }
constexpr std::size_t tiles_for(std::size_t count) { return divide_up(count, kernels::tile_size); }

/// Hands out aligned arrays from a buffer that it never touches. One layout thus serves to measure (from
/// null), to fill a buffer on the host, and to address its copy on the device.
class Carver {
 public:
  explicit Carver(const void* base) : base_(static_cast<std::byte*>(const_cast<void*>(base))) {}

  /// Null for an empty array.
  template <class T>
  T* take(std::size_t count) {
    T* array = base_ == nullptr || count == 0 ? nullptr : reinterpret_cast<T*>(base_ + bytes_);
    bytes_ += divide_up(count * sizeof(T), buffer_alignment) * buffer_alignment;
    return array;
  }
  std::size_t bytes() const { return bytes_; }

 private:
  std::byte* base_;
  std::size_t bytes_ = 0;
};

template <class Argument>
void launch(Launcher& launcher, std::size_t grid, const Argument& argument) {
  launcher.launch({kernels::AllKernels::position<Argument>(), static_cast<std::uint32_t>(grid),
                   std::as_bytes(std::span(&argument, 1))});
}

/// For kernels with one thread per item.
constexpr std::size_t grid_for(std::size_t items) { return divide_up(items, kernels::usual_threads); }

/// A batch as the kernels see it.
struct Work {
  Work(const Target& target, const Batch& batch);

  /// The same rows, as FrameRows wrote them.
  kernels::Rows framed(const float* values) const {
    return {values, false, rows.count, rows.columns, rows.block_rows, rows.weights};
  }

  kernels::Rows rows;
  std::size_t blocks;
  std::size_t tiles_per_block;
  std::size_t tiles;
};

kernels::Accumulator accumulator_at(const Program& program, void* accumulator);

/// Adds the blocks' partials to the program's accumulator.
void fold(Launcher& launcher, const Program& program, void* accumulator, const kernels::Partials& partials,
          std::size_t blocks, const int* slots = nullptr);

/// The most that any program of one kind takes: parameters, and scratch for so many blocks.
Footprint column_footprint(const Target& target, std::size_t blocks);
Footprint cluster_footprint(const Target& target, std::size_t blocks);
Footprint mixture_footprint(const Target& target, std::size_t blocks);
Footprint full_footprint(const Target& target, std::size_t blocks);
Footprint tied_footprint(const Target& target, std::size_t blocks);

/// What is asked of a mixture.
struct MixtureTask {
  algorithms::Moments moments = algorithms::Moments::none;
  std::span<const std::uint32_t> careful = {};
  std::optional<int> posteriors = {};  ///< Empty for a program without results by row.
};

std::unique_ptr<Program> diagonal_program(const Target& target, const GmmModel& model,
                                          const MixtureTask& task);
std::unique_ptr<Program> full_program(const Target& target, const GmmModel& model, const MixtureTask& task);
std::unique_ptr<Program> tied_program(const Target& target, const GmmModel& model, const MixtureTask& task);

}  // namespace mixtide::gpu
