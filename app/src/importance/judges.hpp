#pragma once

#include <memory>
#include <span>
#include <string>

#include <mixtide/algorithms/swap_tally.hpp>
#include <mixtide/importance.hpp>

#include "../data.hpp"

namespace mixtide::app {

/// What a kind of model brings to permutation importance.
class Judge {
 public:
  /// Measures the variants of a piece, for one thread. The sums are those of SwapTally::add().
  using Work = std::function<void(const engine::Piece&, std::span<double> sums)>;

  struct Traits {
    std::string metric;
    bool takes_labels = false;
    bool foreign = false;  ///< It needs whole items, and the caller's thread.
    bool sum = false;      ///< The metric is a sum rather than a mean.
    bool negated = false;  ///< The metric is minus the measure.
  };

  virtual ~Judge() = default;
  virtual Traits traits() const = 0;
  /// Collective. Throws unless the data suits. The arguments outlive it. Leaves Form::cells to the caller.
  virtual algorithms::SwapTally::Form meet(const engine::Context& context, const Data& data, Unit unit,
                                           const engine::Dealing& dealing,
                                           const algorithms::ColumnGroups& groups) = 0;
  virtual engine::Needs needs() const = 0;
  /// Once its needs are reserved.
  virtual void prepare() {}
  virtual Work worker(const engine::Context& context, algorithms::SwapTally& tally,
                      engine::Range groups) const = 0;
};

/// These check the model, which outlives the result. `name` is for messages.
std::unique_ptr<Judge> make_judge(const Model& model, const std::string& name);
std::unique_ptr<Judge> make_judge(const Classifier& model, const std::string& name, ImportanceMetric metric);
std::unique_ptr<Judge> make_judge(const CallableModel& model);

}  // namespace mixtide::app
