#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include <mixtide/engine/pass.hpp>

namespace mixtide::engine {

/// A Source that is also one of these runs the passes over its datasets itself. They cannot be paused.
class PassHost {
 public:
  virtual ~PassHost() = default;
  virtual void host_pass(Context& context, Kernel& kernel) const = 0;
};

/// What a member of a cohort works with.
class CohortSeat {
 public:
  virtual ~CohortSeat() = default;
  /// With a communicator of its own, and without an observer.
  virtual Context& context() = 0;
  /// Collective. In place of run_pass(): returns once a pass that other members share has fed the kernel. If
  /// the kernel throws, this throws the error of the earliest block, and the other members go on.
  virtual void share_pass(Dataset& data, Kernel& kernel) = 0;
};

/// Computations of many passes each, which read the data together.
struct Cohort {
  std::string label;  ///< For progress and traces.
  std::size_t members = 0;
  /// Members take turns in a fixed order, so they need no locks, and every rank sees the same collectives.
  std::function<void(std::size_t member, CohortSeat&)> work;
  /// Called on every rank before each pass, while all members wait.
  std::function<void()> before_pass = {};
};

/// Collective. An error that a member does not catch, or one in reading, ends all of them.
void run_cohort(Context& context, const Cohort& cohort);

}  // namespace mixtide::engine
