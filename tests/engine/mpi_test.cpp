// The real transport. The suite Mpi runs under mpirun with three ranks, and NoLauncher without.
// Stall ends the job on purpose; tests/integration/test_stalls.py runs it.
#include <mpi.h>

#include <numeric>

#include <mixtide/engine/graph.hpp>
#include <mixtide/engine/stall.hpp>

#include "fixtures.hpp"

namespace mixtide::engine {
namespace {

TEST(NoLauncher, AWholeGraphRunsWithoutStartingMpi) {
  Communicator ranks = Communicator::world();
  Runtime runtime(1 << 30, 2);
  Job job{runtime};
  const FormulaSource source({403});
  std::vector<double> sums;
  Graph graph;
  graph.add({"sum", [&](Context& context) {
               Dataset data(context, source, {.block_rows = 10});
               sums = sum_columns(context, data);
             }});
  graph.run(job, ranks);
  EXPECT_EQ(sums, expected_sums(403, 10));
  int started = 1;
  MPI_Initialized(&started);
  EXPECT_EQ(started, 0);
}

class Mpi : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(ranks.size(), 3); }

  Communicator ranks = Communicator::world();
  Runtime runtime{1 << 30, 2};
  Job job{runtime};
  Context context{job, ranks};
};

TEST_F(Mpi, CarriesMessagesLongerThanOnePiece) {
  std::vector<std::int64_t> values(600'001);
  std::iota(values.begin(), values.end(), ranks.rank());
  std::vector<std::int64_t> shared = values;
  std::vector<std::int64_t> largest = values;
  ranks.sum(values);
  ranks.max(largest);
  ranks.share(shared, 1);
  std::size_t right = 0;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    right += values[i] == 3 * i + 3 && largest[i] == i + 2 && shared[i] == i + 1 ? 1 : 0;
  }
  EXPECT_EQ(right, values.size());
  EXPECT_EQ(ranks.gather(std::string(ranks.rank(), 'x')), (std::vector<std::string>{"", "x", "xx"}));
}

TEST_F(Mpi, OverlappingStagesWithGraphsInsideDoNotDeadlock) {
  const FormulaSource source({100, 0, 303});
  std::atomic<int> right = 0;
  const auto sum = [&](Context& inner) {
    Dataset data(inner, source, {.block_rows = 10});
    right += sum_columns(inner, data) == expected_sums(403, 10) ? 1 : 0;
  };
  const auto nested = [&](Context& stage) {
    Graph inner;
    inner.add({"sum", sum});
    for (int round = 0; round < 20; ++round) inner.run(job, stage.ranks());
  };
  Graph graph;
  for (int lane = 0; lane < 4; ++lane) graph.add({"nested", nested});
  graph.add({"group", sum, {}, {0, 2}});
  graph.run(job, ranks);
  EXPECT_EQ(right, ranks.rank() == 1 ? 80 : 81);
}

TEST_F(Mpi, IdleRanksTakeTheBlocksOfOneThatIsHeldUp) {
  const FormulaSource source({1200});
  Dataset data(context, source, {.block_rows = 10});
  ColumnSums kernel;
  std::atomic<int> mine = 0;
  kernel.before = [&](const Block&) {
    if (ranks.rank() == 1 && mine++ < 2) std::this_thread::sleep_for(std::chrono::seconds(2));
  };
  EXPECT_EQ(values_of(reduce_blocks(context, data, {"uneven"}, kernel)), expected_sums(1200, 10));
  EXPECT_LT(mine, 20);
}

TEST_F(Mpi, AFailedReadReachesEveryRank) {
  FormulaSource source({400});
  source.on_row = [](std::uint64_t row, double*) {
    if (row == 390) throw Error("the last file is gone");
  };
  Dataset data(context, source, {.block_rows = 10});
  EXPECT_EQ(message_of([&] { sum_columns(context, data); }), "the last file is gone");
}

TEST_F(Mpi, LibrariesCallItOnItsOwnThread) {
  int on_main_thread = 0;
  int total = 1;
  ranks.on_mpi_thread([&](int handle) {
    MPI_Is_thread_main(&on_main_thread);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, MPI_Comm_f2c(handle));
  });
  EXPECT_NE(on_main_thread, 0);
  EXPECT_EQ(total, 3);
}

class Stall : public Mpi {
 protected:
  void SetUp() override { ranks.pulse(false, 0); }
  StallWatch watch{2};
};

TEST_F(Stall, EveryReadHangs) {
  FormulaSource source({400});
  source.on_row = [](std::uint64_t, double*) { std::this_thread::sleep_for(std::chrono::hours(1)); };
  Dataset data(context, source, {.block_rows = 10});
  sum_columns(context, data);
}

TEST_F(Stall, AllWaitForAMessageThatNeverComes) {
  Communicator other = ranks.duplicate();
  (ranks.is_root() ? other : ranks).pulse(false, 0);
}

TEST_F(Stall, NoneIfARankIsBusyOrAPassIsLong) {
  if (ranks.is_root()) std::this_thread::sleep_for(std::chrono::seconds(4));
  FormulaSource source({400});
  source.on_row = [](std::uint64_t, double*) { std::this_thread::sleep_for(std::chrono::milliseconds(60)); };
  Dataset data(context, source, {.block_rows = 2});
  EXPECT_EQ(sum_columns(context, data), expected_sums(400, 2));
}

}  // namespace
}  // namespace mixtide::engine
