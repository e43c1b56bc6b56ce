#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/budget.hpp>
#include <mixtide/engine/context.hpp>
#include <mixtide/gpu/driver.hpp>

namespace mixtide::gpu {

struct Options {
  /// Whether having no usable card on some rank is an Error, rather than a reason to use the CPU.
  bool required = false;
  /// The most that this process takes of each of its cards; 0 for its share of what is free.
  std::uint64_t memory = 0;
  /// The scheduler's names for the cards that the job may use, separated by blanks; empty for all.
  std::string grant = {};
  /// The library to load; empty to reduce through the host.
  std::string nccl = "libnccl.so.2";
  /// Use NCCL even for one card, to try it out.
  bool nccl_alone = false;
  /// How long one batch or one reduction may take.
  std::chrono::milliseconds patience = std::chrono::minutes(2);
  /// The most blocks in one launch; 0 for what keeps a card busy. It changes only speed and memory.
  std::size_t batch_blocks = 0;
  /// Keeps a card from using better kernels, to try out those of older ones.
  Tier highest_tier = Tier::wgmma;
};

/// The defaults, with what MIXTIDE_NCCL and the scheduler's variables say.
Options options_from_environment();

/// What one card's budget holds.
struct CardPlan {
  std::string card;
  std::uint64_t capacity = 0;
  std::vector<engine::Budget::Holding> holdings;
};

struct Team;

/// This rank's cards, checked and ready for any number of jobs, which share their budgets.
class Gpus {
 public:
  /// Collective. Divides the cards among the ranks, checks each against the CPU and records the driver's own
  /// memory in the context's budget, which must outlive the result. If some rank gets no card, all get null,
  /// with a warning unless no rank has seen one. A card that computes wrongly is always an Error.
  static std::unique_ptr<Gpus> open(engine::Context& context, const std::shared_ptr<Driver>& driver,
                                    const Options& options);
  explicit Gpus(std::unique_ptr<Team> team);
  ~Gpus();

  /// For one job, which this object outlives. Binding it plans and reserves each card's arena; the first
  /// kernel allocates them. With `cache`, what is left of a card keeps blocks for later passes.
  std::unique_ptr<algorithms::Device> device(bool cache);

  std::vector<CardPlan> plans() const;
  /// Whether sums can be reduced on the cards.
  bool has_nccl() const;

 private:
  std::unique_ptr<Team> team_;
};

/// What this process finds, for `mixtide doctor`.
struct Survey {
  struct Finding {
    CardInfo card;
    std::uint64_t free_bytes = 0;
    std::string kernels;  ///< Which kind it runs.
    std::string problem;  ///< Empty if it is usable.
  };
  std::string cuda;     ///< Versions.
  std::string problem;  ///< Why no card is seen.
  std::vector<Finding> cards;
  std::string nccl;  ///< Its version, or why there is none.
};

/// Opens and checks every card that is seen and granted. Reports failures instead of throwing them.
Survey survey(const std::shared_ptr<Driver>& driver, const Options& options);

}  // namespace mixtide::gpu
