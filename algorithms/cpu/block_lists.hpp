#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/listed_mixture.hpp"
#include "src/shortlist_kernels.hpp"

namespace mixtide::algorithms::cpu {

/// The shortlists of one block, turned round: for each component, the rows that list it.
class BlockLists {
 public:
  /// The most entries of a block's lists.
  static std::size_t capacity(std::size_t components, std::size_t rows) {
    return std::min(components, longest_shortlist) * rows;
  }
  static std::size_t bytes(const Workload& workload);

  BlockLists(std::size_t components, std::size_t rows);

  /// `anchor` scores with the rule's.
  void make(const engine::Block& block, const ListRule& rule, AllComponents& anchor);
  bool fetch(engine::BlockNotes& notes, std::uint64_t block);
  void keep(engine::BlockNotes& notes, std::uint64_t block) const;

  /// The row of each entry, component by component.
  std::span<const std::uint16_t> entries() const { return std::span(words_).subspan(components_); }
  std::size_t first_entry(std::size_t k) const { return starts_[k]; }
  /// Ascending.
  std::span<const std::uint16_t> rows_listing(std::size_t k) const {
    return entries().subspan(starts_[k], words_[k]);
  }

 private:
  void choose(const engine::Block& rows, std::size_t first, const ListRule& rule,
              std::span<const Posterior> posteriors);
  void find_starts();

  std::size_t components_;
  std::size_t capacity_;
  std::vector<std::uint16_t> words_;  ///< Each component's count of entries, and then the entries.
  std::vector<std::uint32_t> starts_;

  // While lists are made.
  std::vector<std::uint32_t> chosen_;  ///< The component in the high half, the row in the low.
  std::vector<float> by_row_;
};

}  // namespace mixtide::algorithms::cpu
