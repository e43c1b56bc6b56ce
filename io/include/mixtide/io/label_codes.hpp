#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <mixtide/engine/context.hpp>

namespace mixtide::io {

/// A series of labels, each as the number of its name. Past a million, they go to a file that has no name and
/// vanishes with this. Errors give the cause alone.
class LabelCodes {
 public:
  using Code = std::uint16_t;
  static constexpr std::size_t most_names = 65'536;
  static constexpr std::size_t longest_name = 255;

  /// The file goes in `folder`, or if that is empty in the system's temporary folder.
  explicit LabelCodes(std::filesystem::path folder);
  ~LabelCodes();

  /// The same code for the same name. Throws for an empty name, and past the limits.
  Code code_of(std::string_view name);
  void add(Code code);

  /// By code.
  const std::vector<std::string>& names() const;
  std::uint64_t size() const;
  /// What it holds in memory.
  std::uint64_t bytes() const;
  /// Thread-safe.
  void read(std::uint64_t first, std::span<Code> out) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Nothing unless the name is a finite number.
std::optional<double> label_number(std::string_view name);
/// One spelling for each number: 1.0, 1e+00 and +1 become 1. Other names stay as they are, and so does 007.
std::string plain_label(std::string_view name);

/// Collective. Adds the labels in a file: one a line, a column of a table, or a 1-D array of numbers or of
/// strings. `part` may name the column or the array. Errors name the file.
void read_label_file(engine::Context& context, const std::filesystem::path& path, const std::string& part,
                     LabelCodes& codes);

/// Which of a table's columns that would read.
std::optional<std::string> label_column_among(std::span<const std::string> names, const std::string& part);

}  // namespace mixtide::io
