#include <mixtide/engine/journal.hpp>

#include <algorithm>

namespace mixtide::engine {

void Journal::clear() {
  records_.clear();
  passes_ = 0;
  left_out_ = 0;
}

void Journal::save_if_due(Context& context) {
  if (context.ranks().sum(due() ? 1 : 0) > 0) save(context);
}

void Journal::save(Context& context) {
  const Trace::Scope scope(context.trace(), "checkpoint");
  save_(context);
  // Work that others began meanwhile would be at stake on top of a whole interval.
  context.ranks().pulse(false, 0);
  at_stake_ = left_out_;
  since_save_ = {};
}

bool Journal::leave_out(double seconds) {
  if (left_out_ + seconds > std::min(interval_ / 4, 2.0)) return false;
  left_out_ += seconds;
  return true;
}

}  // namespace mixtide::engine
