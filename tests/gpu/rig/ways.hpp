#pragma once

#include <ostream>
#include <vector>

#include <mixtide/mixtide.hpp>

#include "support/scratch.hpp"
#include "support/synthetic.hpp"

/// The ways to train that use the kernels differently, for fake cards and real ones.
namespace mixtide::testing {

struct Way {
  const char* name;
  std::optional<Covariance> covariance = {};  ///< None for k-means.
  enum { given, seeded, split } start = given;
  bool weighted = false;
  Metric metric = Metric::euclidean;
  bool online = false;
  Precision precision = Precision::float32;
};
std::ostream& operator<<(std::ostream& out, const Way& way);

std::vector<Way> all_ways();

/// Rows and their weights in files, since only training from files can be resumed.
struct WayData {
  explicit WayData(const Blobs& blobs);

  Synthetic made;
  ScratchFolder folder;
};

struct Outcome {
  Model model;
  double score = 0;  ///< From predict().
  Report report;
};

Outcome train_by(const Way& way, Session& session, const WayData& data, const RunOptions& run = {});

/// The greatest difference of a parameter or of the score, relative to it or to 1. Infinite for a NaN.
double distance_between(const Outcome& found, const Outcome& expected);

}  // namespace mixtide::testing
