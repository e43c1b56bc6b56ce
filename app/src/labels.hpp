#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <mixtide/io/inputs.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide::io {
class LabelCodes;
}

namespace mixtide::app {

/// The label of each row of an input, in step with the rows that its scan has kept, and before any view.
/// Every rank has them all, also those of a local array. Thread-safe. Data::read_labels() follows the view.
class Labels {
 public:
  /// These are collective, and read all labels once. `name` is a file, or FILE:ARRAY or FILE:COLUMN.
  Labels(engine::Context& context, const std::filesystem::path& name, const io::Inputs& rows,
         const RunOptions& run);
  /// From the label column of a list.
  Labels(engine::Context& context, const io::Inputs& rows, const RunOptions& run);
  Labels(engine::Context& context, const Array& array, const engine::Catalog& rows, const RunOptions& run);
  ~Labels();

  /// A label is an index into these. Those of files ascend: as numbers if all are, else byte by byte.
  const std::vector<std::string>& names() const { return names_; }
  /// For each label, the index of its name among `others`, or -1. 1.0 is the same name as 1.
  std::vector<std::int32_t> places_among(std::span<const std::string> others) const;
  /// For messages: where they come from.
  const std::string& origin() const { return origin_; }
  /// Empty unless they come from a file of their own.
  const std::filesystem::path& file() const { return file_; }
  /// The name of their column in that file, if it is also among `rows`.
  const std::optional<std::string>& column() const { return column_; }
  /// Of the names and of all labels in their order; 0 for an array.
  std::uint64_t hash() const { return hash_; }
  /// What it holds, and what reading takes.
  engine::Need need() const;

  /// Whether they were given by sample.
  bool per_sample() const { return per_sample_; }
  std::int32_t of_sample(std::uint64_t sample) const;
  /// `rows` do not descend.
  void read(std::span<const std::uint64_t> rows, std::span<std::int32_t> out) const;

 private:
  /// From an item on, so many more stored labels come before.
  using Shift = std::pair<std::uint64_t, std::uint64_t>;

  void gather_labels(engine::Context& context, std::uint64_t mine, const RunOptions& run);
  void sort_names();
  void keep_in_step(const io::Inputs& rows);
  void read_items(std::span<const std::uint64_t> items, std::span<std::int32_t> out) const;

  const engine::Catalog& catalog_;
  std::string origin_;
  std::filesystem::path file_;
  std::optional<std::string> column_;
  std::vector<std::string> names_;
  std::uint64_t hash_ = 0;
  bool per_sample_ = false;
  const std::int32_t* array_ = nullptr;  ///< The caller's labels, in place of codes.
  std::unique_ptr<io::LabelCodes> codes_;
  std::vector<std::int32_t> label_of_code_;
  std::vector<Shift> shifts_{{0, 0}};
};

/// In quotation marks, and fit for a message.
std::string quoted_label(const std::string& name);

}  // namespace mixtide::app
