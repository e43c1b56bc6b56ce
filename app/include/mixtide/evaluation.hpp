#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include <mixtide/mixtide.hpp>

namespace mixtide::speaker {

/// What errors cost. The defaults give Bob's weights: 0.99 on false alarms and 0.01 on misses.
struct EvaluateOptions {
  double p_target = 0.01;
  double cost_miss = 1;
  double cost_false_alarm = 1;
};

/// The errors, as fractions, of accepting the scores at or above a threshold.
struct OperatingPoint {
  double threshold = 0;
  double far = 0;      ///< Of the non-targets: those accepted.
  double frr = 0;      ///< Of the targets: those rejected.
  double hter = 0;     ///< The mean of the two.
  double dcf = 0;      ///< The detection cost, where 1 is that of the best decision that ignores the score.
  double dcf_bob = 0;  ///< The same cost with weights that add up to 1, as Bob prints it.
};

/// One point for each way to choose a threshold.
struct OperatingPoints {
  OperatingPoint eer;  ///< FAR and FRR are closest. Its `hter` is the equal error rate.
  OperatingPoint min_dcf;
  OperatingPoint min_hter;
};

/// Of one score file.
struct Measures {
  std::uint64_t targets = 0;
  std::uint64_t non_targets = 0;
  std::uint64_t failed = 0;  ///< Trials whose score is NaN; nothing else counts them.
  OperatingPoints best;
  double auc = 0;
  double cllr = 0;  ///< In bits, taking scores as natural logarithms of likelihood ratios.
};

struct Evaluation {
  Measures dev;
  std::optional<Measures> eval;
  OperatingPoints eval_at_dev;  ///< With `eval`: its errors at the thresholds of `dev.best`.
  Report report;
};

/// Measures one score file, or two unless `eval` is empty. Exact, however little memory there is.
Evaluation evaluate(Session& session, const std::filesystem::path& dev,
                    const std::filesystem::path& eval = {}, const EvaluateOptions& options = {},
                    const RunOptions& run = {});

/// What one reading of a score file tells.
struct Estimate {
  std::uint64_t targets = 0;
  std::uint64_t non_targets = 0;
  std::uint64_t failed = 0;
  double auc = 0;
  double auc_error = 0;  ///< The exact value is no further away.
  double eer = 0;
  double eer_error = 0;
  double cllr = 0;  ///< Exact.
  Report report;
};

/// Reads the file once, however large it is.
Estimate estimate(Session& session, const std::filesystem::path& scores, const RunOptions& run = {});

}  // namespace mixtide::speaker
