#pragma once

#include <cstddef>
#include <utility>

#include "src/mixture_update.hpp"

namespace mixtide::algorithms {

/// Grows a diagonal mixture from one component. Each round splits the heavier half of them and takes a few
/// steps of EM. The options, the columns and the rule outlive it.
class Growth {
 public:
  Growth(const GmmOptions& options, const ColumnSummary& columns, const VarianceRule& rule,
         engine::Random random)
      : options_(options), columns_(columns), rule_(rule), random_(random) {}

  /// Collective; one step of EM. True once finished.
  bool step(const Workspace& work);
  GmmModel take_model() { return std::exchange(model_, {}); }
  void transfer(engine::Archive& archive);

 private:
  void split_heaviest(engine::Random random);

  const GmmOptions& options_;
  const ColumnSummary& columns_;
  const VarianceRule& rule_;
  engine::Random random_;
  std::size_t steps_ = 0;
  GmmModel model_;
};

}  // namespace mixtide::algorithms
