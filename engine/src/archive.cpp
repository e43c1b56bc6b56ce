#include <mixtide/engine/archive.hpp>

namespace mixtide::engine {

void Archive::raw(void* data, std::size_t size) {
  if (size == 0) return;
  if (loading_) {
    require(size <= unread_.size());
    std::memcpy(data, unread_.data(), size);
    unread_ = unread_.subspan(size);
  } else {
    const auto* bytes = static_cast<const std::byte*>(data);
    saved_.insert(saved_.end(), bytes, bytes + size);
  }
}

void Archive::require(bool enough_bytes) {
  if (!enough_bytes) throw Error("saved state ends too early: it is damaged, or from another program");
}

}  // namespace mixtide::engine
