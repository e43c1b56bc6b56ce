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
inline constexpr std::string_view script_format = "scp";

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

/// Whether it is text that is mostly numbers, and has no column named path. With an extension to add, a lone
/// number on a line is a file's name.
bool is_table(const File& file, bool with_extension);

/// Whether the input is a Kaldi .scp, by its name or by InputSpec::format.
bool is_script(const std::filesystem::path& path, const InputSpec& spec);

/// Reads a plain list, a CSV list, or a Kaldi .scp, whose columns are "key" and "part". Errors give the cause
/// alone.
ListSummary read_list(const File& file, const InputSpec& spec,
                      const std::function<void(const ListItem&)>& found);

}  // namespace mixtide::io
