#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include <mixtide/engine/context.hpp>
#include <mixtide/engine/host.hpp>
#include <mixtide/mixtide.hpp>

#include "device.hpp"

namespace mixtide::app {

/// What a Session owns, and its calls share.
class Resources {
 public:
  /// Collective.
  explicit Resources(const SessionOptions& options);
  static Resources& of(Session& session) { return *session.resources_; }

  const SessionOptions& options() const { return options_; }
  const engine::Communicator& world() const { return world_; }
  engine::Runtime& runtime() { return *runtime_; }
  Devices& devices() { return devices_; }

  /// For tests: DatasetOptions::block_rows of every call.
  std::size_t block_rows = 0;

  /// Collective. Each call has its own, so that its failure or its messages cannot reach another.
  engine::Communicator new_communicator();
  /// What any job's threads hold besides their buffers.
  static engine::Need thread_need();
  /// Collective. Warns, once in a session, if some rank has more threads than cores to run them on.
  void warn_if_pinned(engine::Context& context, std::size_t threads);

 private:
  SessionOptions options_;
  std::mutex world_mutex_;
  engine::Communicator world_;
  engine::HostShare share_;
  std::unique_ptr<engine::Runtime> runtime_;
  engine::Budget::Reservation process_;
  Devices devices_{world_.duplicate(), options_};
  std::atomic<bool> warned_ = false;
};

}  // namespace mixtide::app
