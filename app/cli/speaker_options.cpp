#include "speaker_options.hpp"

namespace mixtide::cli {

void declare_enrolment(Parser& parser, speaker::EnrollOptions& options) {
  speaker::Adaptation& adaptation = options.adaptation;
  parser.number({"relevance", "R", "A component with n rows moves n / (n + R) of the way to them"},
                adaptation.relevance);
  parser.add({"alpha", "A", "Move every component by this fraction instead", "none"},
             [&adaptation](const std::string& flag, const std::string& text) {
               adaptation.alpha = parse_number(flag, text);
             });
  declare_update(parser, {"update", "LIST", "Which of means, variances and weights adapt", "means"},
                 adaptation.update);
  parser.count({"iterations", "N", "Steps of adaptation"}, adaptation.iterations, {1});
  parser.number({"min-count", "N", "A component with fewer rows keeps its mean and variance"},
                adaptation.min_count);
  parser.add({"variance-floor", "V", "The smallest adapted variance", "0.001 of the UBM's"},
             [&adaptation](const std::string& flag, const std::string& text) {
               adaptation.variance_floor = parse_number(flag, text);
             });
  declare_ubm_precision(parser, options.precision);
}

void declare_scoring(Parser& parser, speaker::ScoreRule& options) {
  using speaker::ScoreMethod;
  using speaker::ScoreNorm;
  parser.choice({"method", "", "The linear score, or the log-likelihood ratio"}, options.method,
                {{"linear", ScoreMethod::linear}, {"llr", ScoreMethod::llr}});
  parser.yes_or_no("per-row", "Divide a score by the probe's rows", options.per_row);
  parser.choice({"norm", "", "Standardise by a cohort: per model (z), per probe (t), or both (s)"},
                options.norm,
                {{"none", ScoreNorm::none}, {"z", ScoreNorm::z}, {"t", ScoreNorm::t}, {"s", ScoreNorm::s}});
  parser.add({"reject-below", "T", "A best match with a lower score is rejected", "none"},
             [&options](const std::string& flag, const std::string& text) {
               options.reject_below = parse_signed_number(flag, text);
             });
  declare_ubm_precision(parser, options.precision);
}

void declare_ubm_precision(Parser& parser, std::optional<Precision>& precision) {
  parser.choice({"precision", "", "Arithmetic of the kernels", "as the UBM was trained"}, precision,
                precisions);
}

GmmModel load_ubm(Session& session, const RunOptions& run) {
  Model model = session.load_model(run.model_file);
  if (auto* mixture = std::get_if<GmmModel>(&model)) return std::move(*mixture);
  throw Error(run.model_file.string() + " is k-means, but a UBM is a mixture; train one with `mixtide gmm`");
}

void add_scoring(Figures& figures, const speaker::Scoring& scoring) {
  figures.add("models", scoring.models);
  figures.add("probes", scoring.probes);
  figures.add("trials", scoring.trials);
  if (scoring.unlabelled == 0) figures.add("identified", scoring.identified);
  figures.add("rejected", scoring.rejected);
}

}  // namespace mixtide::cli
