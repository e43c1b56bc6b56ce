#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/archive.hpp>
#include <mixtide/engine/random.hpp>

namespace mixtide::algorithms {

/// Shares `count` splits among the components whose promise is above 0, and lists them in ascending order.
/// One whose promise far exceeds the others' is listed several times.
std::vector<std::uint32_t> choose_parents(std::span<const double> promise, std::size_t count);

/// A search for a better optimum, by ordinary passes over all rows. A round splits components, lets the data
/// move the halves, and merges the cheapest pairs until there are as many as before. So a useless component
/// ends up where a split paid most. A round that does not improve the score is undone.
class Search {
 public:
  /// How many of `count` components with so many parameters each are split at once: all if they are small.
  static std::size_t most_splits(std::size_t count, std::size_t parameters);

  virtual ~Search() = default;
  /// Collective; one or two passes. True once finished, and the model is then the best that was seen.
  bool step(const Workspace& work);

 protected:
  struct Plan {
    std::string label;
    std::size_t count = 0;
    std::size_t parameters = 0;  ///< Of one component.
    std::size_t splits = 0;
    std::size_t first_steps = 0;     ///< Before the first round.
    std::size_t split_steps = 0;     ///< In a round, before merging.
    std::size_t settling_steps = 0;  ///< And after.
    bool may_hurry = false;  ///< Whether one dear round is enough to show that there is nothing to move.
  };

  Search(std::size_t count, engine::Random random) : random_(random), failures_(count) {}
  std::size_t round() const { return round_; }
  void transfer_search(engine::Archive& archive);

 private:
  virtual Plan plan(const Workspace& work) const = 0;
  /// Collective. One update. If `judged`, returns a log-likelihood per row, up to a constant, or infinity for
  /// a perfect fit. Returns nothing if it made no update, and is to be called again.
  virtual std::optional<double> refine(const Workspace& work, const engine::Pass& pass, bool judged) = 0;
  /// What splitting each component might gain, on any scale. Asked of a model that was judged.
  virtual std::vector<double> promise(const Workspace& work) const = 0;
  /// Collective. Appends a component for each entry of `parents`.
  virtual void split(const Workspace& work, const engine::Pass& pass, std::span<const std::uint32_t> parents,
                     engine::Random random) = 0;
  /// Prepares for cost() and join(), and gives a point for each component such that cheap pairs are near.
  virtual const Matrix& begin_merging(const Workspace& work) = 0;
  virtual double cost(std::size_t first, std::size_t second) const = 0;
  /// The first becomes the union of both.
  virtual void join(std::size_t first, std::size_t second) = 0;
  /// Drops all but these components, which ascend.
  virtual void end_merging(std::span<const std::uint32_t> kept) = 0;
  virtual void keep_as_best() = 0;
  virtual void return_to_best() = 0;

  void merge(const Workspace& work, engine::Random random);
  bool has_few_moves(const Plan& plan) const { return 16 * moves_ < plan.count; }
  static double round_work(const Workspace& work, const Plan& plan);
  bool judge(const Workspace& work, const Plan& plan, double score);

  engine::Random random_;
  std::size_t round_ = 0;
  std::size_t steps_ = 0;  ///< Done in this round.
  double best_score_ = 0;
  std::size_t doubt_ = 0;                    ///< Grows with each fruitless round in a row.
  std::size_t moves_ = 0;                    ///< Splits of this round that lasted.
  std::size_t clear_moves_ = 0;              ///< Those that gained far more than any merge lost.
  std::vector<std::uint32_t> parents_;       ///< Of this round.
  std::vector<std::uint8_t> failures_;       ///< How often each of the best model was split in vain.
  std::vector<std::uint8_t> next_failures_;  ///< The same for the model on trial.
};

}  // namespace mixtide::algorithms
