#pragma once

#include <functional>
#include <span>
#include <vector>

#include "speech/tape.hpp"

namespace mixtide::algorithms::speech {

/// Makes the rows of speech frames from the cepstra of all frames: adds slopes, and keeps some columns.
class RowMaker {
 public:
  explicit RowMaker(const speaker::FrontEnd& front);
  static std::uint64_t bytes(const speaker::FrontEnd& front);

  /// `take` gets whole rows, and may change them.
  void make(const Tape& statics, const std::vector<bool>& labels,
            const std::function<void(std::span<double>)>& take);

 private:
  static constexpr std::size_t frames_at_once = 256;
  static std::size_t level_values(const speaker::FrontEnd& front);

  /// Of the frames from `first` to `end`, and as many around them as the next level needs.
  void fill_levels(const Tape& statics, std::uint64_t first, std::uint64_t end);
  double* row_of(std::size_t level, std::uint64_t frame) {
    return &levels_[level][(frame - origin_) * columns_];
  }

  const speaker::FrontEnd& front_;
  std::size_t columns_;                      ///< Of each level.
  std::vector<std::vector<double>> levels_;  ///< The cepstra, their slopes, and the slopes of those.
  std::uint64_t origin_ = 0;                 ///< The frame with which they begin.
  std::vector<double> rows_;
};

}  // namespace mixtide::algorithms::speech
