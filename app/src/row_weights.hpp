#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <mixtide/engine/dataset.hpp>
#include <mixtide/io/inputs.hpp>

namespace mixtide::app {

/// The weights of an input's rows, in step with the rows that its scan has kept.
class RowWeights {
 public:
  /// Collective. `name` is a data file, or FILE:ARRAY. Throws an Error unless it has one weight for each row.
  RowWeights(engine::Context& context, const std::filesystem::path& name, const std::filesystem::path& cache,
             const io::Inputs& rows);
  /// Collective. One for each of this rank's `count` rows, which are all of `rows` unless that is local.
  RowWeights(engine::Context& context, const double* weights, std::uint64_t count,
             const engine::Source& rows);

  /// The rows, which outlive this, with their weights.
  const engine::Source& weighted_rows() const { return *weighted_; }
  bool includes(const std::filesystem::path& file) const {
    return files_ != nullptr && files_->includes(file);
  }

  /// Collective. Checks every weight, also those that a view will leave out.
  void check_all(engine::Context& context) const;
  /// Throws an Error unless a part of the rows has weight to learn from or to score.
  void require_weight(const engine::Dataset& part, const std::string& part_name) const;

 private:
  std::string name_;
  // Each of these reads the one before.
  std::unique_ptr<engine::Source> stored_;
  std::unique_ptr<engine::Source> column_;
  std::unique_ptr<engine::Source> kept_;  ///< Null unless it leaves out those of skipped rows.
  std::unique_ptr<engine::Source> weighted_;
  const io::Inputs* files_ = nullptr;
};

}  // namespace mixtide::app
