#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace mixtide::engine {

enum class Reduction { sum, max };

/// A message from one rank to another.
using Note = std::array<std::int64_t, 2>;
using Answerer = std::function<Note(const Note&)>;

/// Bare collectives over a group of ranks. Communicator adds error agreement; use that instead.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// The one operation that ranks may enter far apart in time, so it waits without using the CPU.
  virtual void rendezvous(std::span<std::int64_t> values_to_sum) = 0;
  virtual void allreduce(std::span<std::int64_t> values, Reduction reduction) = 0;
  virtual void broadcast(std::span<std::byte> bytes, int root) = 0;
  /// `all` receives each rank's bytes in rank order; `sizes` has one entry per rank.
  virtual void allgather(std::span<const std::byte> mine, std::span<const std::int64_t> sizes,
                         std::span<std::byte> all) = 0;
  /// A separate channel among the ranks that pass true, in the same order; null on the others.
  virtual std::unique_ptr<Transport> subgroup(bool member) = 0;
  /// The subgroup of all ranks.
  virtual std::unique_ptr<Transport> duplicate() { return subgroup(true); }
  /// See Communicator for these two.
  virtual Note ask(int rank, const Note& question) = 0;
  virtual void answer_with(Answerer answerer) = 0;
  /// See Communicator::on_mpi_thread.
  virtual void on_mpi_thread(const std::function<void(int)>& call) = 0;
};

/// This process's rank, if mpirun, srun or another launcher started it. Does not start MPI.
std::optional<int> launcher_rank();
inline bool started_by_launcher() { return launcher_rank().has_value(); }

/// The name and version of the MPI library. Does not start it.
std::string mpi_library();

/// All ranks of the job. Starts MPI on first use, on the one thread that will ever call it, and ends it at
/// exit.
std::unique_ptr<Transport> mpi_world();

/// The ranks of the program's own communicator, by its MPI_Comm_c2f(). Collective over those alone.
std::unique_ptr<Transport> mpi_group(int handle);

}  // namespace mixtide::engine
