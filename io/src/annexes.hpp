#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <mixtide/engine/context.hpp>

#include "format.hpp"
#include "string_table.hpp"

namespace mixtide::io {

/// Keeps what is needed of the annexes of all arrays, which come in the order of their files.
class Annexes {
 public:
  /// Throws if the array has the columns of an earlier one in another order.
  void add(const engine::Context& context, std::uint32_t file, Annex annex, std::uint64_t columns,
           const std::function<std::string()>& describe);

  /// Of the first array that has so many.
  std::vector<std::string> column_names(std::uint64_t columns) const;
  /// Empty if the file has none.
  std::span<const std::byte> index(std::uint32_t file) const;
  std::uint64_t bytes() const {
    return 2 * (indexes_.bytes() + indexed_files_.size() * sizeof(std::uint32_t));
  }

 private:
  struct Names {
    std::vector<std::string> names;
    std::string source;
  };
  void compare(const engine::Context& context, const Names& first, const Names& other);

  std::vector<Names> names_;  ///< One for each width.
  bool warned_ = false;
  std::vector<std::string> remarks_;
  std::vector<std::string> doubts_;
  std::vector<std::uint32_t> indexed_files_;
  StringTable indexes_;
};

}  // namespace mixtide::io
