#pragma once

#include <cmath>

#include <mixtide/classifier.hpp>

#include "binding.hpp"

namespace mixtide::python {

/// With the keys that `predict --json` has.
inline nb::dict to_dict(const ClassMeasures& measures) {
  nb::dict all;
  all["rows"] = measures.rows;
  all["accuracy"] = measures.accuracy;
  all["log_loss"] = measures.log_loss;
  all["auc"] = measures.auc;
  all["auc_error"] = measures.auc_error;
  all["eer"] = measures.eer;
  all["eer_error"] = measures.eer_error;
  const auto labels = static_cast<std::size_t>(std::sqrt(measures.confusion.size()));
  all["confusion"] = to_numpy(std::vector<std::int64_t>(measures.confusion.begin(), measures.confusion.end()),
                              {labels, labels});
  return all;
}

}  // namespace mixtide::python
