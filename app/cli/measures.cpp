#include "measures.hpp"

#include <fmt/format.h>

namespace mixtide::cli {
namespace {

/// Lines and keys for one score file.
class MeasureFigures {
 public:
  MeasureFigures(Figures& figures, std::string prefix) : figures_(figures), prefix_(std::move(prefix)) {}

  void add_counts(const speaker::Measures& measures) {
    figures_.add(prefix_ + "targets", measures.targets);
    figures_.add(prefix_ + "non_targets", measures.non_targets);
    figures_.add(prefix_ + "failed", measures.failed);
  }

  void add_own(const speaker::Measures& measures) {
    add_error("eer", measures.best.eer);
    add_error("min_hter", measures.best.min_hter);
    add_cost("min_dcf", measures.best.min_dcf);
    for (const auto& [key, value] : {std::pair("auc", measures.auc), std::pair("cllr", measures.cllr)}) {
      figures_.add_detail(prefix_ + key, value);
      figures_.add_remark(prefix_ + key, fmt::format("{:.6g}", value));
    }
  }

  void add_error(const std::string& key, const speaker::OperatingPoint& point, std::string_view whose = "") {
    add_point(key, point.hter, percentage(point.hter), point, whose);
  }

  void add_cost(const std::string& key, const speaker::OperatingPoint& point, std::string_view whose = "") {
    add_point(key, point.dcf, fmt::format("{:.4f}", point.dcf), point, whose);
    figures_.add_detail(prefix_ + key + "_bob", point.dcf_bob);
    figures_.add_remark(prefix_ + key + "_bob",
                        fmt::format("{:<8}  not normalised", percentage(point.dcf_bob)));
  }

 private:
  static std::string percentage(double fraction) { return fmt::format("{:.4g}%", 100 * fraction); }

  void add_point(const std::string& key, double value, const std::string& shown,
                 const speaker::OperatingPoint& point, std::string_view whose) {
    const std::string name = prefix_ + key;
    figures_.add_detail(name, value);
    figures_.add_detail(name + "_threshold", point.threshold);
    figures_.add_detail(name + "_far", point.far);
    figures_.add_detail(name + "_frr", point.frr);
    figures_.add_remark(
        name, fmt::format("{:<8}  FAR {}, FRR {} at {}threshold {:.10g}", shown, percentage(point.far),
                          percentage(point.frr), whose, point.threshold));
  }

  Figures& figures_;
  std::string prefix_;
};

bool has_both_kinds(const speaker::Measures& measures) {
  return measures.targets > 0 && measures.non_targets > 0;
}

}  // namespace

void declare_costs(Parser& parser, speaker::EvaluateOptions& options) {
  parser.number({"p-target", "P", "The prior of a target, for the detection cost"}, options.p_target);
  parser.number({"cost-miss", "C", "The cost of rejecting a target"}, options.cost_miss);
  parser.number({"cost-false-alarm", "C", "The cost of accepting a non-target"}, options.cost_false_alarm);
}

void add_measures(Figures& figures, const speaker::Evaluation& evaluation) {
  MeasureFigures dev(figures, "");
  dev.add_counts(evaluation.dev);
  if (has_both_kinds(evaluation.dev)) dev.add_own(evaluation.dev);
  if (!evaluation.eval) return;

  MeasureFigures eval(figures, "eval_");
  eval.add_counts(*evaluation.eval);
  if (!has_both_kinds(*evaluation.eval)) return;
  if (has_both_kinds(evaluation.dev)) {
    eval.add_error("hter", evaluation.eval_at_dev.eer, "dev's EER ");
    eval.add_error("hter_at_min_hter", evaluation.eval_at_dev.min_hter, "dev's ");
    eval.add_cost("dcf", evaluation.eval_at_dev.min_dcf, "dev's min DCF ");
  }
  eval.add_own(*evaluation.eval);
}

}  // namespace mixtide::cli
