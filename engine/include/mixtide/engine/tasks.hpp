#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include <mixtide/engine/context.hpp>

namespace mixtide::engine {

/// Numbered pieces of work that do their own reading, such as one for each recording or each speaker.
struct Tasks {
  std::string label;  ///< For progress and traces.
  std::string unit;   ///< What progress calls the tasks, such as "files".
  std::uint64_t count = 0;
  std::size_t threads = 1;  ///< On this rank: Budget::Plan::threads.
};

/// Calls run side by side, each with its own `worker` below the number of threads. A task may take long, so
/// it puts a Vigil around what could hang, and calls Context::check_cancelled() now and then.
using TaskWork = std::function<void(std::size_t worker, std::uint64_t task)>;

/// Collective. Does each task on one rank: a rank begins with a range of them, and then helps slower ones. An
/// error or a cancellation on any rank stops all ranks at their next task, and all throw it.
void run_tasks(Context& context, const Tasks& tasks, const TaskWork& work);

/// Does `count` tasks on this rank alone. Throws the error of the earliest task that failed.
void run_local_tasks(const Context& context, std::uint64_t count, std::size_t threads, const TaskWork& work);

}  // namespace mixtide::engine
