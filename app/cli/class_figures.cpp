#include "class_figures.hpp"

#include <fmt/format.h>

#include <cmath>

namespace mixtide::cli {

void add_classifier(Figures& figures, const Classifier& model) {
  figures.add("labels", model.names.size());
  add_by_label(figures, "names", model.names);
  add_by_label(figures, "priors", model.priors);
  figures.add("components", model.mixtures.front().means.rows);
}

void add_bounded(Figures& figures, const std::string& key, double value, double error) {
  figures.add_detail(key, value);
  figures.add_detail(key + "_error", error);
  const std::string bound = error > 0 ? fmt::format(", within {:.2g}", error) : "";
  figures.add_remark(key,
                     std::isnan(value) ? "needs rows of two labels" : fmt::format("{:.6g}{}", value, bound));
}

void add_class_measures(Figures& figures, const std::string& prefix, const ClassMeasures& measures,
                        std::size_t labels) {
  figures.add(prefix + "accuracy", measures.accuracy);
  figures.add(prefix + "log_loss", measures.log_loss);
  add_bounded(figures, prefix + "auc", measures.auc, measures.auc_error);
  add_bounded(figures, prefix + "eer", measures.eer, measures.eer_error);
  std::vector<Figures::Counts> confusion;
  for (auto row = measures.confusion.begin(); row != measures.confusion.end();) {
    const auto end = row + static_cast<std::ptrdiff_t>(labels);
    confusion.emplace_back(row, end);
    row = end;
  }
  if (!confusion.empty()) add_by_label(figures, prefix + "confusion", confusion);
}

}  // namespace mixtide::cli
