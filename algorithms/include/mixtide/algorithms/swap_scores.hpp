#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/engine/budget.hpp>
#include <mixtide/engine/catalog.hpp>
#include <mixtide/model.hpp>

/// The scores of rows in which a group of columns has been swapped for those of other rows, the donors. Each
/// component's score is updated for the changed columns, so none is lost that only the change makes the best.
/// The components' scores are float64, and the bits are the same on every CPU.
namespace mixtide::algorithms {

namespace cpu {
struct SwapModel;
}

/// Rows that are scored together. Results have this many values for each class, whatever the count of rows.
inline constexpr std::size_t swap_rows = 16;

using ColumnGroups = std::vector<std::vector<std::size_t>>;

/// k-means, or else one mixture for each class.
struct SwapSubject {
  const KMeansModel* clusters = nullptr;
  std::span<const GmmModel> mixtures = {};
  std::span<const double> priors = {};  ///< Empty for a single mixture.
};

/// A model as the vector code wants it. Threads share one.
class SwapScores {
 public:
  /// For the model and a Worker on each thread.
  static engine::Needs needs(const SwapSubject& subject, const ColumnGroups& groups);

  /// The groups outlive it.
  SwapScores(const SwapSubject& subject, const ColumnGroups& groups);
  ~SwapScores();

  /// Scores are log-likelihoods with the priors, or squared distances with a minus sign.
  class Worker {
   public:
    explicit Worker(const SwapScores& scores);
    ~Worker();

    /// Takes 1 to swap_rows rows. The scores last until the next such call.
    const double* score(std::span<const std::byte* const> rows, engine::ElementType type);
    /// One for each row.
    void take_donors(std::span<const std::byte* const> rows, engine::ElementType type);
    /// The scores with this group from the donors. They last until the next such call.
    const double* swap(std::size_t group);

   private:
    struct Memory;
    const cpu::SwapModel& model_;
    std::unique_ptr<Memory> memory_;
  };

 private:
  std::unique_ptr<cpu::SwapModel> model_;
};

/// From classes x swap_rows logarithms of joint probabilities, minus the logarithm of the posterior of each
/// row's label. It keeps its relative precision down to 1e-300.
void label_losses(const double* joint, std::size_t classes, const std::int32_t* labels, double* losses);

}  // namespace mixtide::algorithms
