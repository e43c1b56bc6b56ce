// Work across ranks: collectives, agreement on errors, and the graph of stages.
#include <mixtide/engine/graph.hpp>

#include <stdexcept>

#include "fixtures.hpp"
#include "support/thread_ranks.hpp"

namespace mixtide::engine {
namespace {

using testing::on_ranks;

void nothing(Context& /*context*/) {}
void must_not_run(Context& /*context*/) { ADD_FAILURE() << "a stage ran after a failure"; }

void run_until_cancelled(Context& context) {
  EXPECT_TRUE(eventually([&] { return context.cancelled(); }));
  context.check_cancelled();
}

TEST(Communicator, SumsSharesAndGathers) {
  for (const int count : {1, 4}) {
    on_ranks({.ranks = count}, [&](Context& context) {
      Communicator& ranks = context.ranks();
      EXPECT_EQ(ranks.sum(ranks.rank() + 1), count * (count + 1) / 2);
      EXPECT_EQ(ranks.max(-5 - ranks.rank()), -5);
      const std::vector<std::string> all = ranks.gather(std::string(ranks.rank(), 'x'));
      for (int rank = 0; rank < count; ++rank) EXPECT_EQ(all.at(rank), std::string(rank, 'x'));
      std::string text = ranks.rank() == count - 1 ? "last" : "something longer";
      ranks.share(text, count - 1);
      EXPECT_EQ(text, "last");
    });
  }
}

TEST(Communicator, AllRanksThrowTheLowestRanksErrorRatherThanAStop) {
  on_ranks({.ranks = 4}, [](Context& context) {
    Communicator ranks = context.ranks().duplicate();
    const auto fail = [&] {
      if (ranks.rank() == 0) throw Stopped("stopped");
      if (ranks.rank() == 1) ranks.together([&] { ranks.gather(1); });
      throw UsageError("rank " + std::to_string(ranks.rank()));
    };
    EXPECT_EQ(message_of<UsageError>([&] { ranks.together(fail); }), "rank 2");
    EXPECT_EQ(message_of<UsageError>([&] { ranks.sum(1); }), "rank 2");
    EXPECT_EQ(context.ranks().sum(1), 4);
  });
}

TEST(Communicator, RunningOutOfMemoryKeepsItsType) {
  const auto fail = [](Context& context) {
    if (!context.ranks().is_root()) throw std::bad_alloc();
  };
  EXPECT_THROW(on_ranks({.ranks = 2}, fail), std::bad_alloc);
}

TEST(Graph, AChainRunsInOrderOnTheCallingThread) {
  on_ranks({.ranks = 2}, [](Context& context) {
    Graph graph;
    graph.run(context.job(), context.ranks());
    std::string order;
    const auto step = [&, caller = std::this_thread::get_id()](char name) {
      return [&order, caller, name](Context&) { order += std::this_thread::get_id() == caller ? name : '?'; };
    };
    graph.add({"c", step('c'), {graph.add({"b", step('b'), {graph.add({"a", step('a')})}})}});
    graph.run(context.job(), context.ranks());
    EXPECT_EQ(order, "abc");
  });
}

TEST(Graph, IndependentStagesOverlapWithPassesOfTheirOwn) {
  const FormulaSource source({403});
  on_ranks({.ranks = 3, .threads = 2}, [&](Context& outer) {
    std::atomic<int> started = 0;
    std::atomic<int> ended = 0;
    const auto branch = [&](Context& context) {
      ++started;
      EXPECT_TRUE(eventually([&] { return started == 3; }));
      Dataset data(context, source, {.block_rows = 10});
      for (int pass = 0; pass < 5; ++pass) EXPECT_EQ(sum_columns(context, data), expected_sums(403, 10));
      ++ended;
    };
    Graph graph;
    const StageId top = graph.add({"top", [&](Context&) { EXPECT_EQ(started++, 0); }});
    const std::vector sides{graph.add({"left", branch, {top}}), graph.add({"right", branch, {top}})};
    graph.add({"bottom", [&](Context&) { EXPECT_EQ(ended++, 2); }, sides});
    graph.run(outer.job(), outer.ranks());
    EXPECT_EQ(ended, 3);
  });
}

TEST(Graph, GroupsHaveTheirOwnRanksAndLaterStagesWaitForThem) {
  std::array<std::atomic<std::int64_t>, 2> sums{};
  on_ranks({.ranks = 4}, [&](Context& outer) {
    const auto add_up = [&](std::size_t group) {
      return [&, group](Context& context) { sums[group] = context.ranks().sum(1 << outer.ranks().rank()); };
    };
    Graph graph;
    const std::vector groups{graph.add({"one", add_up(0), {}, {0, 2}}),
                             graph.add({"two", add_up(1), {}, {2, 3}})};
    graph.add({"all", [&](Context&) { EXPECT_TRUE(sums[0] == 0b0101 && sums[1] == 0b1100); }, groups});
    graph.run(outer.job(), outer.ranks());
  });
}

TEST(Graph, AnErrorCancelsOtherGroupsSkipsTheRestAndReachesEveryRank) {
  on_ranks({.ranks = 4}, [](Context& outer) {
    const auto fail = [](Context& context) {
      if (context.ranks().rank() == 1) throw Error("the cause");
    };
    Graph graph;
    const StageId slow = graph.add({"slow", run_until_cancelled, {}, {0}});
    graph.add({"after", must_not_run, {graph.add({"fail", fail, {}, {1, 2}})}});
    graph.add({"after slow", must_not_run, {slow}, {0}});
    EXPECT_EQ(message_of([&] { graph.run(outer.job(), outer.ranks()); }), "the cause");
    EXPECT_EQ(outer.ranks().sum(1), 4);
  });
}

TEST(Graph, AnyRankCanCancelEvenAnIdleOne) {
  for (const std::vector<int>& group : {std::vector<int>{}, std::vector{0}}) {
    std::stop_source stop;
    on_ranks({.ranks = 2}, [&](Context& outer) {
      if (!outer.ranks().is_root()) outer.job().stop = stop.get_token();
      const auto work = [&](Context& context) {
        stop.request_stop();
        if (!group.empty()) run_until_cancelled(context);
      };
      Graph graph;
      graph.add({"after", must_not_run, {graph.add({"work", work, {}, group})}, group});
      EXPECT_THROW(graph.run(outer.job(), outer.ranks()), Stopped);
    });
  }
}

TEST(Graph, ExclusiveStagesFollowOneAnotherWhereTheyShareRanks) {
  Graph graph;
  graph.add({.name = "a", .run = nothing, .ranks = {0}, .exclusive = true});
  graph.add({.name = "b", .run = nothing});
  graph.add({.name = "c", .run = nothing, .ranks = {1}, .exclusive = true});
  graph.add({.name = "d", .run = nothing, .exclusive = true});
  EXPECT_TRUE(graph.stages()[2].after.empty());
  EXPECT_EQ(graph.stages()[3].after, (std::vector<StageId>{0, 2}));
}

TEST(Graph, RefusesStagesThatCouldNeverRunInOrder) {
  Graph graph;
  EXPECT_THROW(graph.add({"itself", nothing, {0}}), std::invalid_argument);
  const StageId first = graph.add({"first", nothing, {}, {1}});
  EXPECT_THROW(graph.add({"apart", nothing, {first}, {0}}), std::invalid_argument);
  const auto run = [&](Context& context) { graph.run(context.job(), context.ranks()); };
  EXPECT_EQ(message_of<std::invalid_argument>([&] { on_ranks({}, run); }),
            "first names a rank that does not exist");
}

TEST(Graph, NamesStayTextInDot) {
  Graph graph;
  graph.add({"train", nothing, {graph.add({R"(read "a"]; \N &lt; \)", nothing})}});
  EXPECT_TRUE(has(graph.to_dot(), R"(s0 [label="read \"a\"]; \\N &amp;lt; \\"];)"));
  EXPECT_TRUE(has(graph.to_dot(), "s0 -> s1;"));
}

}  // namespace
}  // namespace mixtide::engine
