#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <mixtide/gpu/driver.hpp>

namespace mixtide::gpu::fake {

enum class Fault {
  none,
  unusable,    ///< It cannot be opened.
  wrong_bits,  ///< One bit of every block flips on its way in.
  hangs,       ///< Its streams stand still.
  lost         ///< Every call but a release fails.
};

enum class NcclFault { none, missing, never_connects, hangs, fails };

struct CardUse {
  std::uint64_t peak_bytes = 0;
  std::uint64_t uploaded_bytes = 0;
  std::uint64_t launches = 0;
};

struct State;

/// A host with GPUs that run the kernels in the emulator, and with NCCL.
///
/// It is as late as CUDA may be: work stays queued until the host asks about it, and then only what the
/// answer depends on is done. A buffer reused too early or a missing wait between streams so gives a wrong
/// result. New memory is filled with NaN patterns. Thread-safe.
class Host {
 public:
  explicit Host(int cards, Tier tier = Tier::plain, std::uint64_t memory = std::uint64_t{1} << 30);

  /// The driver of a process that sees only the `visible` cards, or all if that is empty.
  std::shared_ptr<Driver> driver(std::vector<int> visible = {}) const;

  void set_fault(int card, Fault fault);
  void set_nccl_fault(NcclFault fault);
  void set_tier(int card, Tier tier);
  /// What Driver::host_bytes says of each card.
  void set_host_bytes(std::uint64_t bytes);
  /// Another program holds this much of the card.
  void occupy(int card, std::uint64_t bytes);
  /// The call that comes after `calls` others fails. Questions and releases are not counted.
  void fail_after(std::uint64_t calls);

  /// Since the last reset_use().
  CardUse use(int card) const;
  std::uint64_t calls() const;
  std::uint64_t reductions() const;
  void reset_use();

  /// Allocations, streams and events that exist.
  std::size_t live_objects() const;
  /// What the real runtime would refuse or might get wrong, such as a copy from memory that is not pinned.
  std::vector<std::string> misuses() const;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace mixtide::gpu::fake
