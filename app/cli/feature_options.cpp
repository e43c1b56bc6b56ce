#include "feature_options.hpp"

#include <fmt/format.h>

namespace mixtide::cli {
namespace {

/// "0-19,40", or "all".
std::vector<std::size_t> parse_kept_columns(const std::string& flag, std::string list) {
  std::vector<std::size_t> columns;
  for (const auto& [spaced, plain] : {std::pair(", ", ","), {" ,", ","}}) {
    for (std::size_t place = 0; (place = list.find(spaced)) != list.npos;) list.replace(place, 2, plain);
  }
  const std::string_view text = list;
  if (lower_case(text) == "all") return columns;
  for (std::size_t start = 0; start <= text.size();) {
    const std::string_view part = text.substr(start, text.find(',', start) - start);
    start += part.size() + 1;
    const std::size_t dash = part.find('-');
    const std::size_t first = parse_count(flag, part.substr(0, dash), {0, limits::columns});
    const std::size_t last =
        dash == part.npos ? first : parse_count(flag, part.substr(dash + 1), {first, limits::columns});
    for (std::size_t column = first; column <= last; ++column) columns.push_back(column);
    if (columns.size() > limits::columns)
      throw UsageError(fmt::format("{} is past the limit of {} columns", flag, limits::columns));
  }
  return columns;
}

}  // namespace

void declare_front_end(Parser& parser, speaker::FeatureOptions& options) {
  speaker::FrontEnd& front = options.front_end;
  parser.section("Audio");
  parser.count({"channel", "N", "From 0; a list's channel column overrides it"}, options.channel);
  parser.add({"sample-rate", "HZ|own", "Resample to this rate, or keep each file's own", "own"},
             [&front](const std::string& flag, const std::string& text) {
               front.sample_rate = lower_case(text) == "own" ? 0 : parse_count(flag, text, {1});
             });

  parser.section("Cepstra");
  parser.number({"window-ms", "MS", "Length of a frame"}, front.window_ms);
  parser.number({"shift-ms", "MS", "From one frame to the next"}, front.shift_ms);
  parser.number({"pre-emphasis", "A", "Share of the previous sample to subtract; 0 for none"},
                front.pre_emphasis);
  parser.count({"filters", "N", "Triangular filters"}, front.filters);
  parser.choice({"filter-scale", "", "On which they are evenly spaced"}, front.filter_scale,
                {{"mel", speaker::FilterScale::mel}, {"linear", speaker::FilterScale::linear}});
  parser.number({"min-frequency", "HZ", "Lower edge of the first filter"}, front.min_frequency);
  parser.number({"max-frequency", "HZ", "Upper edge of the last filter"}, front.max_frequency);
  parser.count({"cepstra", "N", "Coefficients, counting c0"}, front.cepstra);
  parser.yes_or_no("dct-norm", "Make the cosine transform orthonormal", front.dct_norm);
  parser.yes_or_no("energy", "Append the frame's log energy", front.energy);
  parser.count({"deltas", "0|1|2", "Append slopes, and slopes of slopes"}, front.deltas, {0, 2});
  parser.count({"delta-width", "N", "Frames on each side of a slope"}, front.delta_width);
  parser.add({"keep-columns", "LIST", "Keep only these columns, such as 1-19,40", "all"},
             [&front](const std::string& flag, const std::string& text) {
               front.keep_columns = parse_kept_columns(flag, text);
             });
  parser.yes_or_no("normalise", "Give each column of a file mean 0 and variance 1", front.normalise);
  parser.choice({"dtype", "", "How values are stored"}, options.type,
                {{"float32", ValueType::float32}, {"float64", ValueType::float64}});

  parser.section("Voice detection");
  parser.choice({"vad", "", "energy keeps the frames of the louder of two Gaussians"}, front.vad,
                {{"energy", speaker::VoiceDetector::energy}, {"none", speaker::VoiceDetector::none}});
  parser.count({"vad-iterations", "N", "At most this many of k-means, and of EM"}, front.vad_iterations);
  parser.number({"vad-tolerance", "T", "Each stops when its score changes by a smaller fraction"},
                front.vad_tolerance);
  parser.number({"vad-variance-floor", "V", "As a share of the energy's variance"}, front.vad_variance_floor);
  parser.count({"vad-smoothing", "N", "Invert runs of fewer frames between longer ones; 0 for none"},
               front.vad_smoothing);
}

}  // namespace mixtide::cli
