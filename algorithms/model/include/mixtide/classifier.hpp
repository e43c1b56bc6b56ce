#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <mixtide/model.hpp>

namespace mixtide {

/// One mixture for each label, all of one shape and form. A row belongs to the label with the largest product
/// of prior and likelihood; of equals, to the first.
struct Classifier {
  std::vector<std::string> names;
  std::vector<double> priors;  ///< They add up to 1.
  std::vector<GmmModel> mixtures;
  std::vector<std::uint64_t> rows = {};  ///< That each was trained on; may be empty.
  Provenance provenance = {};
  bool operator==(const Classifier&) const = default;
};

/// How well scores agree with labels. What they do not define is NaN.
struct ClassMeasures {
  std::uint64_t rows = 0;
  double accuracy = 0;
  /// The mean of -ln p of the true label. As in scikit-learn, p counts as at least 2^-52.
  double log_loss = 0;
  /// For more than two labels, the mean over those that occur, each against the rest.
  double auc = 0;
  double auc_error = 0;  ///< The exact value is no further away; 0 if it is exact.
  double eer = 0;        ///< Averaged likewise.
  double eer_error = 0;
  /// Labels x labels: how many rows of the first were taken for the second. Empty past 1,024 labels.
  std::vector<std::uint64_t> confusion = {};
};

}  // namespace mixtide
