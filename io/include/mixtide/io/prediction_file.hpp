#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include <mixtide/engine/context.hpp>
#include <mixtide/engine/source.hpp>

namespace mixtide::io {

inline constexpr int prediction_format_version = 1;

/// Names the dataset of scores.
enum class ScoreKind { log_likelihood, squared_distance };

struct PredictionSpec {
  std::filesystem::path path;
  ScoreKind score = ScoreKind::log_likelihood;
  std::size_t posteriors = 0;               ///< For each row; 0 for none.
  std::span<const std::string> names = {};  ///< Of a classifier's labels.
};

/// The results for consecutive rows.
struct PredictedRows {
  std::uint64_t first_row = 0;
  std::span<const std::int32_t> assignments;
  std::span<const double> scores;
  std::span<const float> posteriors = {};  ///< Rows x PredictionSpec::posteriors.
  std::span<const std::int32_t> posterior_components = {};
  std::span<const double> probabilities = {};  ///< Rows x PredictionSpec::names.
};

/// Takes each row once, on any one rank, in any order and from several threads at a time.
using PredictionSink = std::function<void(const PredictedRows&)>;

/// Collective, and with several ranks for an exclusive stage only. Reserves the file's space, calls `predict`
/// on every rank, and puts the file in place once all rows of `source` have reached the sink. If anything
/// throws on any rank, all throw, and an earlier file of that name is left as it was.
void write_predictions(engine::Context& context, const engine::Source& source, const PredictionSpec& spec,
                       const std::function<void(const PredictionSink&)>& predict);

}  // namespace mixtide::io
