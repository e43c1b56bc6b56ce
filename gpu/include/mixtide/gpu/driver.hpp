#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <mixtide/engine/transport.hpp>
#include <mixtide/gpu/launch.hpp>

/// All that mixtide asks of CUDA and NCCL. Any thread may call; a failure is an Error that names the card.
namespace mixtide::gpu {

struct CardInfo {
  int index = 0;  ///< Among the cards that this process sees.
  std::string name;
  std::string uuid;    ///< As nvidia-smi prints it; the same in every process.
  std::string bus;     ///< The PCI address, by which nvidia-smi numbers cards.
  int capability = 0;  ///< 90 for sm_90.
  std::uint64_t memory = 0;

  /// "GPU 0 (NVIDIA H100)".
  std::string label() const { return "GPU " + std::to_string(index) + " (" + name + ")"; }
};

/// A point in a stream of the card that made it.
class Event {
 public:
  virtual ~Event() = default;
  /// Whether the stream has passed the latest record(); true before the first.
  virtual bool done() = 0;
};

/// Work that one card does in order, some time after the calls return. Host memory must be pinned.
class Stream : public Launcher {
 public:
  virtual void upload(void* device, const void* host, std::size_t bytes) = 0;
  virtual void download(void* host, const void* device, std::size_t bytes) = 0;
  virtual void zero(void* device, std::size_t bytes) = 0;
  virtual void record(Event& event) = 0;
  /// Later work waits for the event's latest record().
  virtual void wait(Event& event) = 0;
  /// Whether all work is done.
  virtual bool idle() = 0;
};

/// This process's cards in an NCCL communicator. No call blocks. Destroying it aborts what is in flight.
class Clique {
 public:
  struct Part {
    const void* from = nullptr;
    void* to = nullptr;
    Stream* stream = nullptr;
  };
  virtual ~Clique() = default;
  /// Whether connecting has ended and the last all_reduce() is in its streams. Throws once NCCL has failed.
  virtual bool ready() = 0;
  /// Sums int64 words, or takes the maximum of uint64 ones. One part for each card; only when ready().
  virtual void all_reduce(std::span<const Part> parts, std::size_t words, engine::Reduction reduction) = 0;
};

class Nccl {
 public:
  using Id = std::array<char, 128>;
  virtual ~Nccl() = default;
  /// 22809 for 2.28.9.
  virtual int version() const = 0;
  virtual Id make_id() = 0;
  /// Makes `cards` the members from `first` on, of `members` in all.
  virtual std::unique_ptr<Clique> connect(const Id& id, std::span<const int> cards, int first,
                                          int members) = 0;
};

enum class Place { device, pinned };

class Driver {
 public:
  virtual ~Driver() = default;
  /// At most this much host memory becomes resident by opening that many cards, with or without NCCL. Loads
  /// nothing itself, and gives 0 on a host that plainly has no card.
  virtual std::uint64_t host_bytes(std::size_t cards, bool nccl) const = 0;
  /// For people: the versions of the runtime and the driver.
  virtual std::string version() const = 0;

  /// Throws, with the reason, if there is none.
  virtual std::vector<CardInfo> cards() = 0;
  /// Comes before any other use of the card. Throws if it is unusable.
  virtual Tier open(int card) = 0;
  virtual std::uint64_t free_bytes(int card) = 0;

  /// Null if there is not enough. Pinned memory serves all cards.
  virtual void* allocate(int card, Place place, std::size_t bytes) = 0;
  virtual void release(int card, Place place, void* memory) noexcept = 0;
  virtual std::unique_ptr<Stream> make_stream(int card) = 0;
  virtual std::unique_ptr<Event> make_event(int card) = 0;

  /// Throws if the library is missing or too old.
  virtual std::unique_ptr<Nccl> load_nccl(const std::string& path) = 0;
};

/// CUDA; null in a build without it.
std::shared_ptr<Driver> cuda_driver();

}  // namespace mixtide::gpu
