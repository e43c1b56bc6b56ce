#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <mixtide/algorithms/mixture_sums.hpp>
#include <mixtide/engine/random.hpp>

namespace mixtide::algorithms {

/// No list is longer. Memory is planned for this.
inline constexpr std::size_t longest_shortlist = 128;

/// A row's list holds its best components under the anchor, so it is a pure function of the row and this.
/// A row of weight 0 has none.
struct ListRule {
  const GmmModel& anchor;  ///< Diagonal or tied.
  float cut;               ///< The logarithm of the least posterior, as a share of the row's best.
  std::size_t longest;
};

struct ShortlistRequest {
  ListRule rule;
  engine::BlockNotes& notes;  ///< Lists that were made by the same rule. The kernel adds those it makes.
  std::uint64_t blocks;       ///< In the dataset.
  engine::Random probes;      ///< Picks the rows that are also scored against all components.
  std::span<const std::uint32_t> careful;
};

/// The sums that follow a model's MixtureLayout.
struct ShortlistLayout {
  explicit ShortlistLayout(const MixtureLayout& moments)
      : probed(moments.size()), missed(probed + 1), listed(probed + 2), size(probed + 3) {}

  std::size_t probed;  ///< The weight that the probed rows stand for.
  std::size_t missed;  ///< As much of it as their posteriors give to components that are not listed.
  std::size_t listed;  ///< The lengths of all lists.
  std::size_t size;
};

/// Kernels that can do this derive from it too.
class ShortlistKernels {
 public:
  virtual ~ShortlistKernels() = default;
  /// As mixture_sums() with EM's moments, but each row sees only the components on its list.
  virtual std::unique_ptr<engine::SumKernel> listed_sums(const GmmModel& model,
                                                         const ShortlistRequest& request) = 0;
};

}  // namespace mixtide::algorithms
