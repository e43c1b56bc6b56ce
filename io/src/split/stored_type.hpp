#pragma once

#include <optional>
#include <span>
#include <string_view>

#include <mixtide/engine/catalog.hpp>

#include "../shared_file.hpp"

namespace mixtide::io {

/// A type that values can be turned back into, once they have been read as float32 or float64.
struct StoredType {
  std::string_view name;
  Stored stored;
  std::size_t bytes;
  /// In place. Stops at a value that reading may have rounded, and returns its index.
  std::optional<std::size_t> (*restore)(engine::ElementType from, std::span<std::byte> values);

  /// Null if there is none.
  static const StoredType* named(std::string_view name);
};

}  // namespace mixtide::io
