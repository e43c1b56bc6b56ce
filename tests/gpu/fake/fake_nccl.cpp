#include <algorithm>
#include <cstring>
#include <utility>

#include <mixtide/error.hpp>

#include "state.hpp"

namespace mixtide::gpu::fake {

struct NcclGroup {
  struct Share {
    Clique::Part part;
    Mark before;  ///< Its stream, up to the collective.
  };
  struct Collective {
    std::size_t words = 0;
    engine::Reduction reduction = engine::Reduction::sum;
    std::vector<Share> shares;
    bool done = false;
  };
  std::size_t members = 0;
  std::map<int, int> card_of_member;
  std::map<std::size_t, Collective> collectives;  ///< In the order of each member's calls.
  bool aborted = false;
};

namespace {

using Lock = std::lock_guard<std::recursive_mutex>;

bool perform(State& state, NcclGroup& group, NcclGroup::Collective& collective) {
  if (collective.done) return true;
  if (group.aborted || state.nccl_fault != NcclFault::none || collective.shares.size() < group.members)
    return false;
  for (const NcclGroup::Share& share : collective.shares) {
    if (!state.reach(share.before)) return false;
  }
  std::vector<std::uint64_t> result(collective.words);
  for (const NcclGroup::Share& share : collective.shares) {
    const auto* words = static_cast<const std::uint64_t*>(share.part.from);
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = collective.reduction == engine::Reduction::sum ? result[i] + words[i]
                                                                 : std::max(result[i], words[i]);
    }
  }
  for (const NcclGroup::Share& share : collective.shares) {
    std::ranges::copy(result, static_cast<std::uint64_t*>(share.part.to));
  }
  ++state.reductions;
  collective.done = true;
  return true;
}

class FakeClique : public Clique {
 public:
  FakeClique(State& state, std::shared_ptr<NcclGroup> group) : state_(state), group_(std::move(group)) {}
  ~FakeClique() override {
    const Lock lock(state_.mutex);
    group_->aborted = true;
    *alive_ = false;
  }

  bool ready() override {
    const Lock lock(state_.mutex);
    if (state_.nccl_fault == NcclFault::fails) throw Error("NCCL failed: an injected failure");
    if (state_.nccl_fault == NcclFault::never_connects || group_->card_of_member.size() < group_->members)
      return false;
    return !std::exchange(busy_, false);
  }

  void all_reduce(std::span<const Part> parts, std::size_t words, engine::Reduction reduction) override {
    const Lock lock(state_.mutex);
    state_.call(queue_of(*parts[0].stream)->card);
    state_.require(!std::exchange(busy_, true), "NCCL was called before it was ready");
    NcclGroup::Collective& collective = group_->collectives[calls_++];
    state_.require(
        collective.shares.empty() || (collective.words == words && collective.reduction == reduction),
        "members disagree on a collective");
    collective.words = words;
    collective.reduction = reduction;
    for (const Part& part : parts) {
      const std::shared_ptr<Queue>& queue = queue_of(*part.stream);
      state_.require_on_card(queue->card, part.from, words * sizeof(std::int64_t));
      state_.require_on_card(queue->card, part.to, words * sizeof(std::int64_t));
      collective.shares.push_back({part, {queue, queue->end()}});
      // Only a member's own abort frees its stream; the others' streams would wait for ever.
      const auto attempt = [&state = state_, group = group_, &collective, alive = alive_] {
        return !*alive || perform(state, *group, collective);
      };
      queue->steps.push_back({attempt, {part.from, part.to}});
    }
  }

 private:
  State& state_;
  std::shared_ptr<NcclGroup> group_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
  std::size_t calls_ = 0;
  bool busy_ = true;
};

class FakeNccl : public Nccl {
 public:
  FakeNccl(std::shared_ptr<State> state, std::vector<int> visible)
      : state_(std::move(state)), visible_(std::move(visible)) {}

  int version() const override { return 22809; }

  Id make_id() override {
    const Lock lock(state_->mutex);
    const std::size_t index = state_->groups.size();
    state_->groups.push_back(std::make_shared<NcclGroup>());
    Id id{};
    std::memcpy(id.data(), &index, sizeof index);
    return id;
  }

  std::unique_ptr<Clique> connect(const Id& id, std::span<const int> cards, int first, int members) override {
    const Lock lock(state_->mutex);
    std::size_t index = 0;
    std::memcpy(&index, id.data(), sizeof index);
    const std::shared_ptr<NcclGroup> group = state_->groups.at(index);
    group->members = static_cast<std::size_t>(members);
    for (const int card : cards) {
      for (const auto& member : group->card_of_member) {
        state_->require(member.second != visible_[card], "two members of NCCL share a card");
      }
      state_->require(first < members && group->card_of_member.emplace(first, visible_[card]).second,
                      "a member of NCCL has a wrong number");
      ++first;
    }
    return std::make_unique<FakeClique>(*state_, group);
  }

 private:
  std::shared_ptr<State> state_;
  std::vector<int> visible_;
};

}  // namespace

std::unique_ptr<Nccl> make_nccl(std::shared_ptr<State> state, std::vector<int> visible) {
  return std::make_unique<FakeNccl>(std::move(state), std::move(visible));
}

}  // namespace mixtide::gpu::fake
