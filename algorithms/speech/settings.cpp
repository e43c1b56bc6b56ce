#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include <mixtide/algorithms/column_runs.hpp>
#include <mixtide/algorithms/extractor.hpp>
#include <mixtide/error.hpp>

#include "speech/cepstra.hpp"

namespace mixtide::algorithms {
namespace {

constexpr double longest_window = 32'768;

template <class Number>
void require_setting(const char* option, Number value, double least, double most) {
  if (static_cast<double>(value) >= least && static_cast<double>(value) <= most) return;
  throw UsageError(fmt::format("--{} is {}, but must be from {} to {}", option, value, least, most));
}

}  // namespace

void check_front_end(const speaker::FrontEnd& front) {
  require_setting("sample-rate", front.sample_rate, 0, 1e6);
  require_setting("window-ms", front.window_ms, 0.1, 10'000);
  require_setting("shift-ms", front.shift_ms, 0.1, 10'000);
  if (front.shift_ms > front.window_ms) {
    throw UsageError(fmt::format("--shift-ms {} is more than --window-ms {}, so samples would be left out",
                                 front.shift_ms, front.window_ms));
  }
  require_setting("pre-emphasis", front.pre_emphasis, 0, 1);
  require_setting("filters", front.filters, 1, 512);
  require_setting("min-frequency", front.min_frequency, 0, 1e6);
  require_setting("max-frequency", front.max_frequency, front.min_frequency + 1, 1e6);
  if (front.cepstra < 1 || front.cepstra > front.filters) {
    throw UsageError(
        fmt::format("--cepstra is {}, but must be from 1 to --filters, {}", front.cepstra, front.filters));
  }
  require_setting("deltas", front.deltas, 0, 2);
  require_setting("delta-width", front.delta_width, 1, 100);
  require_setting("vad-iterations", front.vad_iterations, 0, 1000);
  require_setting("vad-tolerance", front.vad_tolerance, 0, 1);
  require_setting("vad-variance-floor", front.vad_variance_floor, 1e-12, 1);

  std::vector<bool> kept(speech::static_columns(front) * (front.deltas + 1));
  for (const std::size_t column : front.keep_columns) {
    if (column >= kept.size()) {
      throw UsageError(
          fmt::format("--keep-columns names {}, but the columns are 0 to {}", column, kept.size() - 1));
    }
    if (kept[column]) throw UsageError(fmt::format("--keep-columns names {} twice", column));
    kept[column] = true;
  }
  try {
    if (front.sample_rate > 0) Framing(front, front.sample_rate).frames(0);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

std::string front_end_line(const speaker::FrontEnd& front) {
  std::string line;
  const auto add = [&](const char* name, const auto& value) {
    line += fmt::format("{}{}={}", line.empty() ? "" : " ", name, value);
  };
  const auto yes_or_no = [](bool value) { return value ? "yes" : "no"; };
  add("sample-rate", front.sample_rate > 0 ? std::to_string(front.sample_rate) : "own");
  add("window-ms", front.window_ms);
  add("shift-ms", front.shift_ms);
  add("pre-emphasis", front.pre_emphasis);
  add("filters", front.filters);
  add("filter-scale", front.filter_scale == speaker::FilterScale::mel ? "mel" : "linear");
  add("min-frequency", front.min_frequency);
  add("max-frequency", front.max_frequency);
  add("cepstra", front.cepstra);
  add("dct-norm", yes_or_no(front.dct_norm));
  add("energy", yes_or_no(front.energy));
  add("deltas", front.deltas);
  if (front.deltas > 0) add("delta-width", front.delta_width);
  const bool all = feature_columns(front) == speech::static_columns(front) * (front.deltas + 1) &&
                   std::is_sorted(front.keep_columns.begin(), front.keep_columns.end());
  add("keep-columns", all ? "all" : runs_of_columns(front.keep_columns));
  add("normalise", yes_or_no(front.normalise));
  add("vad", front.vad == speaker::VoiceDetector::energy ? "energy" : "none");
  if (front.vad == speaker::VoiceDetector::energy) {
    add("vad-iterations", front.vad_iterations);
    add("vad-tolerance", front.vad_tolerance);
    add("vad-variance-floor", front.vad_variance_floor);
    add("vad-smoothing", front.vad_smoothing);
  }
  return line;
}

std::size_t feature_columns(const speaker::FrontEnd& front) {
  if (!front.keep_columns.empty()) return front.keep_columns.size();
  return speech::static_columns(front) * (front.deltas + 1);
}

Framing::Framing(const speaker::FrontEnd& front, std::size_t rate) {
  const auto hertz = static_cast<double>(rate);
  if (front.max_frequency > hertz / 2) {
    throw Error(fmt::format("a rate of {} Hz holds frequencies up to {} Hz, but --max-frequency is {}", rate,
                            hertz / 2, front.max_frequency));
  }
  const double length = std::floor(hertz * front.window_ms / 1000);
  if (length < 4 || length > longest_window) {
    throw Error(fmt::format("at {} Hz, --window-ms {} is {} samples, but must be from 4 to {}", rate,
                            front.window_ms, length, longest_window));
  }
  window = static_cast<std::size_t>(length);
  shift = static_cast<std::size_t>(hertz * front.shift_ms / 1000);
  if (shift == 0)
    throw Error(fmt::format("at {} Hz, --shift-ms {} is under one sample", rate, front.shift_ms));
  points = std::bit_ceil(window);
}

}  // namespace mixtide::algorithms
