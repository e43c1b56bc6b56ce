#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <mixtide/engine/archive.hpp>
#include <mixtide/limits.hpp>

#include "file.hpp"

namespace mixtide::io::table {

/// With a line of more cells than this, the table is refused.
inline constexpr std::size_t most_cells = limits::columns + 16;

/// How a table of numbers is written.
struct Dialect {
  char separator = ',';
  std::uint64_t width = 0;        ///< Cells in a row.
  std::uint64_t index_cells = 0;  ///< So many of the first are not data.
  /// The line of names, which tables that were joined repeat. Empty if it is a comment.
  std::string header;

  void transfer(engine::Archive& archive) { archive(separator, width, index_cells, header); }
};

/// What the first lines of a table show.
struct Opening {
  Dialect dialect;
  std::uint64_t first_line = 1;    ///< Of the rows.
  std::uint64_t width_line = 0;    ///< The one that has the right number of cells.
  std::vector<std::string> names;  ///< One for each cell, or none.
  std::vector<std::string> left_out;
  std::string doubt;  ///< See Annex.
};

/// Throws if the lines can be read in two ways.
Opening read_opening(const File& file);

}  // namespace mixtide::io::table
