#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include <mixtide/engine/catalog.hpp>

#include "file.hpp"

/// Kaldi's .scp lists, whose lines are `[KEY] PATH[:OFFSET][[ROWS[,COLUMNS]]]`.
namespace mixtide::io::kaldi {

struct ScriptEntry {
  std::string_view key;
  std::string_view path;
  std::string_view part;  ///< What follows the path, such as ":17[0:9]".
  std::uint64_t line = 0;
};

/// Throws at an entry that is a command. Errors give the line and the cause.
void read_script(const File& file, const std::function<void(const ScriptEntry&)>& found);

/// What ScriptEntry::part means.
struct Part {
  /// Throws if it is malformed.
  explicit Part(std::string_view text);

  std::optional<std::uint64_t> offset;
  std::optional<engine::Range> rows;
  std::optional<engine::Range> columns;
};

}  // namespace mixtide::io::kaldi
