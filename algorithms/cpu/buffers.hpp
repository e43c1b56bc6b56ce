#pragma once

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cstddef>
#include <new>

#include "cpu/routines.hpp"

namespace mixtide::algorithms::cpu {

/// Zeros, aligned for any vector.
template <class T>
class Aligned {
 public:
  explicit Aligned(std::size_t size) : values_(hwy::AllocateAligned<T>(std::max<std::size_t>(size, 1))) {
    if (!values_) throw std::bad_alloc();
    std::fill_n(values_.get(), size, T{});
  }
  T* data() const { return values_.get(); }
  T& operator[](std::size_t index) const { return values_[index]; }

 private:
  hwy::AlignedFreeUniquePtr<T[]> values_;
};

/// The memory of a ChunkView. After its columns comes a column of ones, whose first moment is the count.
template <class T>
class Chunk {
 public:
  static std::size_t slab_count(std::size_t columns) { return columns / slab_columns<T> + 1; }
  static std::size_t bytes(std::size_t capacity, std::size_t columns) {
    return 2 * capacity * slab_count(columns) * slab_columns<T> * sizeof(T);
  }

  Chunk(std::size_t capacity, std::size_t columns)
      : capacity_(capacity),
        columns_(columns),
        slabs_(capacity * slab_count(columns) * slab_columns<T>),
        panels_(capacity * round_up(columns, 4)) {
    T* ones = slab(columns / slab_columns<T>) + columns % slab_columns<T>;
    for (std::size_t row = 0; row < capacity; ++row) ones[row * slab_columns<T>] = 1;
  }

  ChunkView<T> view(std::size_t rows, std::span<const std::byte> upcoming = {}) const {
    return {round_up(rows, row_step), columns_, capacity_, slabs_.data(), panels_.data(), upcoming};
  }
  T* slab(std::size_t index) const { return &slabs_[index * capacity_ * slab_columns<T>]; }

 private:
  std::size_t capacity_;
  std::size_t columns_;
  Aligned<T> slabs_;
  Aligned<T> panels_;
};

}  // namespace mixtide::algorithms::cpu
