#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/algorithms/extractor.hpp>

namespace mixtide::algorithms::speech {

/// A row of values for each frame of a recording: the first in memory, the others in a spill.
class Tape {
 public:
  Tape(std::size_t columns, const Extractor::Means& means)
      : columns_(columns), capacity_(columns * means.frames_in_memory), means_(means) {
    held_.reserve(capacity_);
  }

  std::uint64_t frames() const { return size_ / columns_; }

  void clear() {
    held_.clear();
    spill_.reset();
    size_ = 0;
  }

  void append(std::span<const double> values) {
    const std::size_t fitting = std::min<std::size_t>(values.size(), capacity_ - held_.size());
    held_.insert(held_.end(), values.data(), values.data() + fitting);
    if (fitting < values.size()) {
      if (!spill_) spill_ = means_.make_spill();
      spill_->write((size_ + fitting - capacity_) * sizeof(double), std::as_bytes(values.subspan(fitting)));
    }
    size_ += values.size();
  }

  void read(std::uint64_t first_frame, std::span<double> out) const {
    means_.check_cancelled();
    const std::uint64_t first = first_frame * columns_;
    const std::size_t held = first < capacity_ ? std::min<std::size_t>(out.size(), capacity_ - first) : 0;
    if (held > 0) std::copy_n(&held_[first], held, out.data());
    if (held < out.size())
      spill_->read((first + held - capacity_) * sizeof(double), std::as_writable_bytes(out.subspan(held)));
  }

 private:
  std::size_t columns_;
  std::uint64_t capacity_;
  const Extractor::Means& means_;
  std::vector<double> held_;
  std::unique_ptr<Spill> spill_;
  std::uint64_t size_ = 0;
};

}  // namespace mixtide::algorithms::speech
