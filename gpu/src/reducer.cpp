#include "reducer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include <mixtide/error.hpp>

namespace mixtide::gpu {

Reducer::Reducer(engine::Communicator& ranks, std::unique_ptr<Nccl> nccl, std::span<Card* const> cards,
                 std::chrono::milliseconds patience)
    : nccl_(std::move(nccl)), ranks_(ranks.size()), patience_(patience) {
  Nccl::Id id = ranks.is_root() ? nccl_->make_id() : Nccl::Id{};
  ranks.share(id);
  const std::vector<int> counts = ranks.gather(static_cast<int>(cards.size()));
  const int members = std::reduce(counts.begin(), counts.end());
  std::vector<int> indices;
  for (const Card* card : cards) indices.push_back(card->info().index);
  clique_ = nccl_->connect(id, indices, std::reduce(counts.begin(), counts.begin() + ranks.rank()), members);
  await(ranks, [&] { return clique_->ready(); });
  prove(ranks, cards, members);
}

/// NCCL sets up its channels at the first collective, so this also shows what they cost before plans are
/// made.
void Reducer::prove(engine::Communicator& ranks, std::span<Card* const> cards, std::int64_t members) {
  const Memory pinned = cards[0]->allocate(Place::pinned, sizeof members);
  std::int64_t& word = *reinterpret_cast<std::int64_t*>(pinned.get());
  word = 1;
  std::vector<Memory> memory;
  std::vector<std::unique_ptr<Stream>> streams;
  std::vector<Member> mine;
  try {
    for (Card* card : cards) {
      memory.push_back(card->allocate(Place::device, sizeof word));
      streams.push_back(card->make_stream());
      mine.push_back({reinterpret_cast<std::int64_t*>(memory.back().get()), streams.back().get()});
      streams.back()->upload(mine.back().words, &word, sizeof word);
    }
    all_reduce(ranks, mine, 0, 0, 1, engine::Reduction::sum);
    await_streams(ranks, mine);
    streams[0]->download(&word, mine[0].words, sizeof word);
    cards[0]->wait(*streams[0]);
  } catch (...) {
    clique_.reset();
    for (std::size_t i = 0; i < streams.size(); ++i) cards[i]->settle(*streams[i]);
    throw;
  }
  if (word != members) throw Error(fmt::format("NCCL counted {} cards instead of {}", word, members));
}

Reducer::Lease Reducer::lease(engine::Communicator& ranks, Reducer* reducer) {
  const bool taken = reducer != nullptr && !reducer->leased_.exchange(true);
  Lease lease(taken ? reducer : nullptr, [](Reducer* leased) { leased->leased_ = false; });
  const bool fit = taken && reducer->clique_ && reducer->ranks_ == ranks.size();
  if (ranks.sum(fit ? 1 : 0) < ranks.size()) lease.reset();
  return lease;
}

void Reducer::reduce(engine::Communicator& ranks, const Program& program, std::span<const Member> members) {
  if (!clique_) throw Error("NCCL has failed earlier in this job");
  const AccumulatorLayout layout = program.accumulator();
  ranks.pulse(false, 0);  // A rank that failed before now leaves the connection whole.
  try {
    all_reduce(ranks, members, 0, layout.agreed_offset(), layout.peaks, engine::Reduction::max);
    for (const Member& member : members) program.align(*member.stream, member.words);
    all_reduce(ranks, members, layout.peaks, layout.peaks, layout.totals, engine::Reduction::sum);
    await_streams(ranks, members);
  } catch (...) {
    clique_.reset();
    throw;
  }
}

void Reducer::all_reduce(engine::Communicator& ranks, std::span<const Member> members, std::size_t from,
                         std::size_t to, std::size_t words, engine::Reduction reduction) {
  std::vector<Clique::Part> parts;
  for (const Member& member : members)
    parts.push_back({member.words + from, member.words + to, member.stream});
  clique_->all_reduce(parts, words, reduction);
  await(ranks, [&] { return clique_->ready(); });
}

void Reducer::await_streams(engine::Communicator& ranks, std::span<const Member> members) {
  await(ranks, [&] {
    return clique_->ready() &&
           std::ranges::all_of(members, [](const Member& one) { return one.stream->idle(); });
  });
}

/// The pulses bring news of a rank that has failed, which NCCL alone would wait for.
void Reducer::await(engine::Communicator& ranks, const std::function<bool()>& ready) {
  const std::chrono::milliseconds interval = std::min(patience_, std::chrono::milliseconds(100));
  // Rounds are counted, not timed, so that a job that the scheduler suspends does not run out of patience.
  for (auto waited = interval;; waited += interval) {
    const bool done = poll(ready, interval, Manner::eager);
    if (!done && waited >= patience_) {
      // Like a stall, it may well not happen again, so the job is one to resume.
      throw Stopped(fmt::format(
          "NCCL did not answer in {:g} s. NCCL_DEBUG=WARN shows why; MIXTIDE_NCCL=off does without it",
          std::chrono::duration<double>(patience_).count()));
    }
    if (ranks.pulse(!done, 0).busy_ranks == 0) return;
  }
}

}  // namespace mixtide::gpu
