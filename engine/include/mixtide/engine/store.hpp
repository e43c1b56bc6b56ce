#pragma once

#include <optional>
#include <span>
#include <string>

#include <mixtide/engine/archive.hpp>

namespace mixtide::engine {

/// Named bytes that outlive the process. The engine and the trainers reach storage only through this.
class Store {
 public:
  virtual ~Store() = default;
  /// Replaces the entry whole, or throws and leaves it as it was.
  virtual void put(const std::string& name, std::span<const std::byte> bytes) = 0;
  /// Nothing if there is no such entry; an Error if it is damaged.
  virtual std::optional<Bytes> get(const std::string& name) const = 0;
  virtual void remove(const std::string& name) = 0;
};

}  // namespace mixtide::engine
