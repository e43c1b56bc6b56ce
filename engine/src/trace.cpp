#include <mixtide/engine/trace.hpp>

#include <utility>

namespace mixtide::engine {

Trace::Scope::Scope(Trace* trace, std::string_view name, std::int64_t block)
    : trace_(trace), name_(name), block_(block), start_(trace != nullptr ? trace->clock_.seconds() : 0) {}

Trace::Scope::~Scope() {
  if (trace_ != nullptr) trace_->record(name_, start_, block_);
}

void Trace::record(std::string_view name, double start, std::int64_t block) {
  const double seconds = clock_.seconds() - start;
  const std::lock_guard lock(mutex_);
  if (timeline_.spans.size() >= (block < 0 ? most_spans : most_spans / 10 * 9)) {
    ++timeline_.dropped;
    return;
  }
  auto known = names_.find(name);
  if (known == names_.end()) {
    known = names_.emplace(name, timeline_.names.size()).first;
    timeline_.names.emplace_back(name);
  }
  const auto thread = threads_.try_emplace(std::this_thread::get_id(), threads_.size()).first;
  timeline_.spans.push_back({known->second, thread->second, start, seconds, block});
}

Timeline Trace::take() {
  const std::lock_guard lock(mutex_);
  names_.clear();
  return std::exchange(timeline_, {});
}

}  // namespace mixtide::engine
