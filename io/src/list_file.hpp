#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <mixtide/io/inputs.hpp>

#include "file.hpp"

namespace mixtide::io {

inline constexpr std::string_view plain_list_format = "list";
inline constexpr std::string_view csv_list_format = "csv-list";

struct ListItem {
  std::string_view path;
  std::string_view label;
  std::uint64_t line = 0;
  std::span<const std::string_view> cells = {};  ///< One for each of ListSummary::columns.
};

struct ListSummary {
  bool has_header = false;
  std::uint64_t ignored_lines = 0;        ///< Comments, and text above the header.
  std::vector<std::string> columns = {};  ///< All with InputSpec::keep_columns, or else just the key.
};

/// Reads a plain or a CSV list. Errors give the cause alone.
ListSummary read_list(const File& file, const InputSpec& spec,
                      const std::function<void(const ListItem&)>& found);

}  // namespace mixtide::io
