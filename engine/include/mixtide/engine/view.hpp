#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/engine/choice.hpp>
#include <mixtide/engine/source.hpp>

namespace mixtide::engine {

/// Some rows and columns of another source, its base, in the order of the base's rows. It keeps a few numbers
/// for each sample and none for a row. The base outlives it. Copies are cheap.
class View final : public Source {
 public:
  /// At most what one narrowing keeps for each sample that remains.
  static constexpr std::uint64_t bytes_per_sample = 48;

  /// All rows. The columns must exist; none stands for all.
  View(const Source& base, std::vector<std::size_t> columns);

  /// Narrows it to these samples, which ascend.
  View with_samples(std::span<const std::uint64_t> samples) const;
  /// Narrows it to the rows that a choice has, and keeps every sample, however short it gets. Each choice
  /// numbers the rows of the samples that `strata` gives its index; without `strata`, the first has them all.
  View with_rows(std::vector<Choice> choices, std::span<const std::uint32_t> strata = {}) const;

  const Source& base() const { return *base_; }
  const std::vector<std::size_t>& base_columns() const { return *columns_; }
  std::uint64_t base_sample(std::uint64_t sample) const;
  /// Replaces the numbers of rows, which must not descend, by those that they have in the base.
  void to_base(std::span<std::uint64_t> rows) const;
  /// The rows that come from these rows of the base.
  Range rows_within(Range base_rows) const;
  /// What it keeps, which needs() includes.
  std::uint64_t bytes() const;

  const Catalog& catalog() const override { return *catalog_; }
  std::unique_ptr<Reader> open() const override;
  std::string describe(std::size_t entry) const override;
  std::string key(std::uint64_t sample) const override { return base_->key(base_sample(sample)); }
  Needs needs() const override;
  bool worth_caching() const override { return base_->worth_caching(); }
  std::optional<Range> local_rows() const override;
  const Source* weights() const override { return weights_.get(); }

 private:
  class Layer;
  void follow_weights();
  View with(std::shared_ptr<const Layer> layer) const;

  const Source* base_;
  std::shared_ptr<const std::vector<std::size_t>> columns_;
  std::vector<std::shared_ptr<const Layer>> layers_;  ///< Each narrows the one before.
  std::shared_ptr<const Catalog> catalog_;
  std::shared_ptr<const Source> weights_;
};

}  // namespace mixtide::engine
