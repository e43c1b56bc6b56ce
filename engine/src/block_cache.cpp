#include "block_cache.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <utility>

namespace mixtide::engine {
namespace {

std::byte* map_pages(std::size_t bytes) {
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();  // NOLINT(performance-no-int-to-ptr)
  return static_cast<std::byte*>(pages);
}

}  // namespace

Pages::Pages(std::size_t bytes) : bytes_(bytes), data_(map_pages(bytes)) {}
Pages::~Pages() { munmap(data_, bytes_); }

std::uint64_t Pages::footprint(std::size_t bytes) {
  constexpr std::uint64_t bookkeeping = 128;
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page + bookkeeping;
}

BlockCache::BlockCache(Budget& budget, Range blocks, std::size_t block_bytes)
    : budget_(budget), first_(blocks.first), block_footprint_(Pages::footprint(block_bytes)) {
  move_to(blocks);
}

void BlockCache::move_to(Range blocks) {
  std::vector<std::shared_ptr<Pages>> kept;
  reservation_ = {};
  {
    const std::lock_guard lock(mutex_);
    kept.swap(blocks_);
    capacity_ = blocks.size();
  }
  reservation_ = budget_.lend("block cache", blocks.size() * block_footprint_,
                              [this](std::uint64_t bytes) { limit(bytes); });
  limit(reservation_.bytes());
  const std::uint64_t kept_first =
      std::exchange(first_, std::clamp(first_, blocks.first, blocks.end - capacity()));
  for (std::size_t i = 0; i < kept.size(); ++i) keep(kept_first + i, std::move(kept[i]));
}

std::uint64_t BlockCache::size() const {
  const std::lock_guard lock(mutex_);
  return blocks_.size() - static_cast<std::uint64_t>(std::count(blocks_.begin(), blocks_.end(), nullptr));
}

void BlockCache::limit(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  capacity_ = std::min(capacity_, bytes / block_footprint_);
  if (blocks_.size() > capacity_) blocks_.resize(capacity_);
}

std::uint64_t BlockCache::capacity() const {
  const std::lock_guard lock(mutex_);
  return capacity_;
}

std::shared_ptr<Pages> BlockCache::find(std::uint64_t block) const {
  const std::lock_guard lock(mutex_);
  return block - first_ < blocks_.size() ? blocks_[block - first_] : nullptr;
}

void BlockCache::keep(std::uint64_t block, std::shared_ptr<Pages> pages) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t index = block - first_;
  if (index >= capacity_) return;
  if (index >= blocks_.size()) blocks_.resize(index + 1);
  blocks_[index] = std::move(pages);
}

}  // namespace mixtide::engine
