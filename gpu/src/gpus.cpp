#include <mixtide/gpu/gpus.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include <mixtide/engine/host.hpp>
#include <mixtide/error.hpp>

#include "device.hpp"
#include "placement.hpp"

namespace mixtide::gpu {

struct Team {
  std::map<std::string, Card> opened;  ///< By UUID.
  std::unique_ptr<Reducer> reducer;
  DeviceSetup setup;
  engine::Budget::Reservation host_memory;
};

namespace {

constexpr const char* built_without_cuda = "this build of mixtide has no CUDA";
/// What a budget must leave for a job beside the driver, for the GPU to be worth opening.
constexpr std::uint64_t least_for_job = std::uint64_t{48} << 20;
/// How much the driver may grow after start-up, as it loads kernels and fills its queues.
constexpr std::uint64_t later_growth = std::uint64_t{32} << 20;

std::string environment(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : "";
}

/// What a rank tells the others about its cards.
struct Standing {
  std::string host;
  std::vector<std::string> usable;
  std::string problem;     ///< Why a card, or every card, is not among them.
  bool has_cards = false;  ///< So that the problem is worth a warning.

  void transfer(engine::Archive& archive) { archive(host, usable, problem, has_cards); }
};

/// The steps of Gpus::open.
class Opener {
 public:
  Opener(engine::Context& context, const std::shared_ptr<Driver>& driver, const Options& options)
      : context_(context), ranks_(context.ranks()), driver_(driver), options_(options) {}

  std::unique_ptr<Team> run() {
    mine_.host = engine::find_host_share(ranks_).host;
    const std::uint64_t resident = engine::resident_bytes();
    look();
    if (!take_cards()) return nullptr;
    agree_on_tier();
    for (Card* card : team_->setup.cards) check_against_cpu(*card, team_->setup.tier);
    connect();
    share_memory();
    const std::uint64_t grown = std::max(engine::resident_bytes(), resident) - resident;
    team_->host_memory =
        context_.budget().record("CUDA driver (none with --device cpu)", grown + later_growth);
    team_->setup.batch_blocks = options_.batch_blocks;
    return std::move(team_);
  }

 private:
  bool affordable(std::size_t cards, bool nccl) const {
    return driver_->host_bytes(cards, nccl) + least_for_job <= context_.budget().available();
  }

  /// Checked before the driver is loaded, since the peak of resident memory cannot be taken back.
  void require_host_memory(std::size_t cards) {
    if (driver_->host_bytes(cards, false) == 0 || affordable(cards, false)) return;
    mine_.has_cards = true;
    const engine::Budget& budget = context_.budget();
    const std::uint64_t needed =
        budget.capacity() - budget.available() + driver_->host_bytes(cards, false) + least_for_job;
    throw Error(fmt::format("--memory is {}, but with the CUDA driver it must be {}M or more",
                            engine::format_bytes(budget.capacity()), (needed >> 20) + 4));
  }

  void look() {
    try {
      if (!driver_) throw Error(built_without_cuda);
      require_host_memory(1);
      std::vector<CardInfo> seen = driver_->cards();
      mine_.has_cards = true;
      for (CardInfo& card : granted_cards(std::move(seen), options_.grant)) {
        mine_.usable.push_back(card.uuid);
        infos_[mine_.usable.back()] = std::move(card);
      }
    } catch (const Error& error) {
      mine_.problem = error.what();
    }
  }

  /// Opening a card costs memory on it, so a rank opens only its own. If one fails, they are divided again.
  bool take_cards() {
    do {
      const std::vector<Standing> all = ranks_.gather(mine_);
      CardsByRank seen;
      for (const Standing& rank : all) seen.push_back(rank.usable);
      if (std::ranges::any_of(seen, [](const auto& cards) { return cards.empty(); })) return give_up(all);
      taken_ = divide_cards(seen);
    } while (ranks_.sum(open_mine() ? 0 : 1) > 0);

    for (const Standing& rank : ranks_.gather(mine_)) {
      if (!rank.problem.empty())
        context_.warn(fmt::format("leaving out a GPU of {}: {}.", rank.host, rank.problem));
    }
    for (const std::string& uuid : taken_[ranks_.rank()])
      team_->setup.cards.push_back(&team_->opened.at(uuid));
    return true;
  }

  bool open_mine() {
    const std::vector<std::string>& uuids = taken_[ranks_.rank()];
    const std::string* trying = nullptr;
    try {
      require_host_memory(uuids.size());
      for (const std::string& uuid : uuids) {
        trying = &uuid;
        team_->opened.try_emplace(uuid, driver_, infos_.at(uuid), options_.patience);
      }
      return true;
    } catch (const Error& error) {
      mine_.problem = error.what();
      std::erase(mine_.usable, trying != nullptr ? *trying : uuids.back());
      return false;
    }
  }

  bool give_up(const std::vector<Standing>& all) const {
    const auto rank = std::ranges::find_if(all, [](const Standing& one) { return one.usable.empty(); });
    const std::string reason =
        all.size() == 1 ? rank->problem
                        : fmt::format("on {} (rank {}), {}", rank->host, rank - all.begin(), rank->problem);
    if (options_.required) {
      throw Error(fmt::format(
          "--device gpu needs a usable GPU, but {}. `mixtide doctor` shows what was found.", reason));
    }
    if (std::ranges::any_of(all, &Standing::has_cards))
      context_.warn(fmt::format("computing on the CPU: {}.", reason));
    return false;
  }

  void agree_on_tier() {
    Tier lowest = options_.highest_tier;
    for (const Card* card : team_->setup.cards) lowest = std::min(lowest, card->tier());
    team_->setup.tier = std::ranges::min(ranks_.gather(lowest));
  }

  std::size_t users(const std::string& uuid) const {
    return std::ranges::count_if(taken_,
                                 [&](const auto& cards) { return std::ranges::count(cards, uuid) > 0; });
  }

  /// NCCL refuses two members on one card. Without it the sums are the same, so no failure here is an error.
  void connect() {
    const std::vector<Card*>& cards = team_->setup.cards;
    const bool several = ranks_.sum(static_cast<std::int64_t>(cards.size())) > 1 || options_.nccl_alone;
    const bool shared =
        std::ranges::any_of(cards, [&](const Card* card) { return users(card->info().uuid) > 1; });
    const bool wanted = several && !shared && !options_.nccl.empty() && affordable(cards.size(), true);
    if (ranks_.sum(wanted ? 0 : 1) > 0) return;

    engine::Communicator attempt = ranks_.duplicate();
    bool loaded = false;
    try {
      std::unique_ptr<Nccl> nccl;
      attempt.together([&] { nccl = driver_->load_nccl(options_.nccl); });
      loaded = true;
      attempt.together([&] {
        team_->reducer = std::make_unique<Reducer>(attempt, std::move(nccl), cards, options_.patience);
      });
      team_->setup.reducer = team_->reducer.get();
    } catch (const Error& error) {
      team_->reducer.reset();
      const std::string text = fmt::format("adding the GPUs' sums on the host: {}.", error.what());
      if (loaded || options_.nccl != Options().nccl) {
        context_.warn(text);
      } else {
        context_.detail(text);
      }
    }
  }

  /// Every rank measures after all have opened their cards, and before any allocates.
  void share_memory() {
    ranks_.pulse(false, 0);
    for (Card* card : team_->setup.cards)
      card->limit(options_.memory, card->usable_bytes() / users(card->info().uuid));
    ranks_.pulse(false, 0);
  }

  engine::Context& context_;
  engine::Communicator& ranks_;
  const std::shared_ptr<Driver>& driver_;
  const Options& options_;
  std::unique_ptr<Team> team_ = std::make_unique<Team>();
  Standing mine_;
  std::map<std::string, CardInfo> infos_;
  CardsByRank taken_;
};

Survey::Finding examine(const std::shared_ptr<Driver>& driver, const CardInfo& info,
                        const std::vector<CardInfo>& seen, const Options& options) {
  Survey::Finding finding{info};
  try {
    if (std::ranges::count(granted_cards(seen, options.grant), info.uuid, &CardInfo::uuid) == 0) {
      throw Error(fmt::format("the scheduler granted only '{}'", options.grant));
    }
    Card card(driver, info, options.patience);
    finding.free_bytes = driver->free_bytes(info.index);
    finding.kernels = describe(card.tier());
    check_against_cpu(card, card.tier());
  } catch (const Error& error) {
    finding.problem = error.what();
  }
  return finding;
}

std::string examine_nccl(Driver& driver, const Options& options) {
  if (options.nccl.empty()) return "turned off";
  try {
    const int version = driver.load_nccl(options.nccl)->version();
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

Options options_from_environment() {
  Options options;
  if (const std::string nccl = environment("MIXTIDE_NCCL"); !nccl.empty())
    options.nccl = nccl == "off" ? "" : nccl;
  // Slurm, and Grid Engine where it is set up to, hide the other cards with this variable.
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) options.grant = environment("SGE_HGR_gpu");
  return options;
}

std::unique_ptr<Gpus> Gpus::open(engine::Context& context, const std::shared_ptr<Driver>& driver,
                                 const Options& options) {
  std::unique_ptr<Team> team;
  context.ranks().together([&] { team = Opener(context, driver, options).run(); });
  return team ? std::make_unique<Gpus>(std::move(team)) : nullptr;
}

Gpus::Gpus(std::unique_ptr<Team> team) : team_(std::move(team)) {}
Gpus::~Gpus() = default;

std::unique_ptr<algorithms::Device> Gpus::device(bool cache) {
  DeviceSetup setup = team_->setup;
  setup.cache = cache;
  return make_device(std::move(setup));
}

std::vector<CardPlan> Gpus::plans() const {
  std::vector<CardPlan> plans;
  for (const Card* card : team_->setup.cards) {
    plans.push_back({card->info().label(), card->budget().capacity(), card->budget().holdings()});
  }
  return plans;
}

bool Gpus::has_nccl() const { return team_->reducer != nullptr; }

Survey survey(const std::shared_ptr<Driver>& driver, const Options& options) {
  if (!driver)
    return {.cuda = "not in this build", .problem = built_without_cuda, .nccl = "not in this build"};
  Survey found{.cuda = driver->version(), .nccl = examine_nccl(*driver, options)};
  try {
    const std::vector<CardInfo> seen = driver->cards();
    for (const CardInfo& card : seen) found.cards.push_back(examine(driver, card, seen, options));
  } catch (const Error& error) {
    found.problem = error.what();
  }
  return found;
}

}  // namespace mixtide::gpu
