#include "speech/rows.hpp"

#include "speech/cepstra.hpp"

namespace mixtide::algorithms::speech {

RowMaker::RowMaker(const speaker::FrontEnd& front)
    : front_(front),
      columns_(static_columns(front)),
      levels_(front.deltas + 1, std::vector<double>(level_values(front))),
      rows_(frames_at_once * feature_columns(front)) {}

std::size_t RowMaker::level_values(const speaker::FrontEnd& front) {
  return (frames_at_once + 2 * front.deltas * front.delta_width) * static_columns(front);
}

std::uint64_t RowMaker::bytes(const speaker::FrontEnd& front) {
  return sizeof(double) *
         ((front.deltas + 2) * level_values(front) + frames_at_once * feature_columns(front));
}

void RowMaker::fill_levels(const Tape& statics, std::uint64_t first, std::uint64_t end) {
  const std::uint64_t frames = statics.frames();
  const std::size_t columns = columns_;
  for (std::size_t level = 0; level <= front_.deltas; ++level) {
    const std::uint64_t margin = (front_.deltas - level) * front_.delta_width;
    const std::uint64_t from = first - std::min(first, margin);
    const std::uint64_t to = std::min(end + margin, frames);
    if (level == 0) {
      origin_ = from;
      statics.read(from, {row_of(0, from), (to - from) * columns});
      continue;
    }
    std::fill_n(row_of(level, from), (to - from) * columns, 0.0);
    for (std::uint64_t step = 1; step <= front_.delta_width; ++step) {
      const auto weight = static_cast<double>(step);
      for (std::uint64_t frame = from, count = 1; frame < to; frame += count) {
        // Away from the ends of the recording, where neighbours repeat, many frames make one loop.
        count = frame >= step && frame + step < frames ? std::min(to, frames - step) - frame : 1;
        const double* later = row_of(level - 1, std::min(frame + step, frames - 1));
        const double* earlier = row_of(level - 1, frame - std::min(frame, step));
        double* slope = row_of(level, frame);
        for (std::size_t i = 0; i < count * columns; ++i) slope[i] += weight * (later[i] - earlier[i]);
      }
    }
  }
}

void RowMaker::make(const Tape& statics, const std::vector<bool>& labels,
                    const std::function<void(std::span<double>)>& take) {
  for (std::uint64_t first = 0; first < labels.size(); first += frames_at_once) {
    const std::uint64_t end = std::min<std::uint64_t>(first + frames_at_once, labels.size());
    fill_levels(statics, first, end);
    double* out = rows_.data();
    for (std::uint64_t frame = first; frame < end; ++frame) {
      if (!labels[frame]) continue;
      for (const std::size_t column : front_.keep_columns)
        *out++ = row_of(column / columns_, frame)[column % columns_];
      for (std::size_t level = 0; front_.keep_columns.empty() && level <= front_.deltas; ++level)
        out = std::copy_n(row_of(level, frame), columns_, out);
    }
    if (out != rows_.data()) take({rows_.data(), out});
  }
}

}  // namespace mixtide::algorithms::speech
