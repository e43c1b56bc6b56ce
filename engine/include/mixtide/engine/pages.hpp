#pragma once

#include <cstddef>
#include <cstdint>

namespace mixtide::engine {

/// Memory straight from the system, so that freeing it lowers the resident size at once.
class Pages {
 public:
  explicit Pages(std::size_t bytes);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  /// What `bytes` cost, bookkeeping included.
  static std::uint64_t footprint(std::size_t bytes);
  std::byte* data() const { return data_; }

 private:
  std::size_t bytes_;
  std::byte* data_;
};

}  // namespace mixtide::engine
