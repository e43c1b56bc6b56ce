#include "resources.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mixtide::app {
namespace {

constexpr std::uint64_t mib = 1 << 20;

/// Resident memory that no reservation names and that is first touched after start-up: pages of code, HDF5's
/// caches, and what the allocator keeps.
constexpr std::uint64_t later_pages = 16 * mib;
/// MPI's buffers for reductions, and its shared-memory segments.
constexpr std::uint64_t later_mpi_pages = 12 * mib;

engine::Communicator ranks_of(const SessionOptions& options) {
  if (options.alone) return {};
  if (!options.communicator) return engine::Communicator::world();
  return engine::Communicator(engine::mpi_group(*options.communicator));
}

}  // namespace

Resources::Resources(const SessionOptions& options) : options_(options), world_(ranks_of(options)) {
  world_.together([&] {
    if (options.threads > limits::threads) {
      throw UsageError(
          fmt::format("--threads is {}, beyond the limit of {}", options.threads, limits::threads));
    }
    share_ = engine::find_host_share(world_);
    const std::size_t threads = options.threads > 0
                                    ? options.threads
                                    : std::min<std::size_t>(share_.default_threads, limits::threads);
    runtime_ = std::make_unique<engine::Runtime>(
        options.memory > 0 ? options.memory : engine::default_memory(share_, threads), threads);
    if (options.memory_scope == MemoryScope::process) {
      // The largest rank's, so that a cap which suits one rank suits all.
      const auto resident =
          static_cast<std::uint64_t>(world_.max(static_cast<std::int64_t>(engine::resident_bytes())));
      process_ = runtime_->budget().record(
          "program and libraries", resident + later_pages + (world_.size() > 1 ? later_mpi_pages : 0));
    }
  });
}

engine::Communicator Resources::new_communicator() {
  const std::lock_guard lock(world_mutex_);
  return world_.duplicate();
}

engine::Need Resources::thread_need() { return {"thread stacks", 0, mib / 4}; }

void Resources::warn_if_pinned(engine::Context& context, std::size_t threads) {
  engine::Communicator& ranks = context.ranks();
  const std::int64_t from_last = ranks.max(share_.allowed_cores < threads ? ranks.size() - ranks.rank() : 0);
  if (from_last == 0) return;
  std::string warning = fmt::format(
      "rank {} on {} has {} threads but may use only {} core(s). Use fewer --threads, or give it more cores: "
      "mpirun --bind-to none, or --map-by slot:PE={}.",
      ranks.rank(), share_.host, threads, share_.allowed_cores, threads);
  ranks.share(warning, ranks.size() - static_cast<int>(from_last));
  if (!warned_.exchange(true)) context.warn(warning);
}

}  // namespace mixtide::app
