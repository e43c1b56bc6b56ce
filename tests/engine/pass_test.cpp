#include <unistd.h>

#include <cmath>
#include <random>

#include "fixtures.hpp"
#include "support/thread_ranks.hpp"

namespace mixtide::engine {
namespace {

using testing::on_ranks;

std::vector<std::uint64_t> random_split(std::mt19937_64& random, std::uint64_t rows) {
  std::vector<std::uint64_t> lengths;
  for (; rows > 0; rows -= lengths.back()) {
    lengths.push_back(random() % 4 == 0 ? 0 : std::min(rows, random() % 90));
  }
  return lengths;
}

/// The error of a pass over 400 rows in blocks of 10, after checking that all three ranks caught the same.
template <class Thrown = Error>
std::string failure_of(const Source& source, const std::function<void(Context&, const Block&)>& visit,
                       Observer* observer = nullptr) {
  std::array<std::string, 3> messages;
  EXPECT_ANY_THROW(on_ranks({.ranks = 3, .threads = 2, .observer = observer}, [&](Context& context) {
    messages[context.ranks().rank()] = message_of<Thrown>([&] {
      Dataset data(context, source, {.block_rows = 10});
      for_each_block(context, data, {"fail"},
                     [&](std::size_t, const Block& block) { visit(context, block); });
    });
  }));
  EXPECT_TRUE(messages[0] == messages[1] && messages[1] == messages[2]);
  return messages[0];
}

void ignore(Context& /*context*/, const Block& /*block*/) {}

TEST(Pass, SumsHaveTheSameBitsForAnyRanksThreadsBudgetBatchAndFiles) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const std::uint64_t rows = std::array{0, 1, 25, 403, 403}[trial % 5];
    const FormulaSource source(random_split(random, rows));
    const DatasetOptions options{.batch_blocks = 1 + random() % 3, .block_rows = 10};
    const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
    on_ranks({static_cast<int>(1 + random() % 5), 1 + random() % 4, (7 + random() % 40) * page},
             [&](Context& context) {
               Dataset data(context, source, options);
               EXPECT_EQ(sum_columns(context, data), expected_sums(rows, 10)) << "trial " << trial;
               EXPECT_EQ(sum_columns(context, data), expected_sums(rows, 10)) << "cached, trial " << trial;
             });
  }
}

TEST(Pass, LaterPassesReadOnlyWhatTheCacheCannotHold) {
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)) + 128;
  for (const std::uint64_t cached : {0, 15, 40}) {
    const FormulaSource source({400});
    on_ranks({.memory = (2 + cached) * page}, [&](Context& context) {
      Dataset data(context, source, {.block_rows = 10});
      for (int pass = 0; pass < 3; ++pass) sum_columns(context, data);
    });
    EXPECT_EQ(source.rows_read, 400 + 2 * (400 - 10 * cached));
  }
}

TEST(Pass, ReadsOneBatchAheadWhileAllThreadsCompute) {
  for (const std::size_t threads : {1, 4}) {
    const FormulaSource source({400});
    std::array<std::atomic<int>, 4> arrived{};
    std::atomic<std::uint64_t> done = 0;
    on_ranks({.threads = threads}, [&](Context& context) {
      Dataset data(context, source, {.cache = false, .block_rows = 10});
      for_each_block(context, data, {"overlap"}, [&](std::size_t worker, const Block&) {
        if (arrived.at(worker)++ == 0) {
          EXPECT_TRUE(eventually([&] {
            return std::count(arrived.begin(), arrived.begin() + threads, 0) == 0 &&
                   source.rows_read >= 10 * (threads + 1);
          }));
        }
        const std::uint64_t read = source.rows_read;
        EXPECT_LE(read, 10 * (done + threads + 1));
        ++done;
      });
    });
    EXPECT_EQ(done, 40U);
  }
}

TEST(Pass, AProblemOfOneBlockRunsOnTheCallingThread) {
  const std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  const auto source = make_array_source({values.data(), ElementType::float32, 2, 3});
  on_ranks({.threads = 4}, [&](Context& context) {
    Dataset data(context, *source);
    std::thread::id thread;
    for_each_block(context, data, {"inline"},
                   [&](std::size_t, const Block&) { thread = std::this_thread::get_id(); });
    EXPECT_TRUE(thread == std::this_thread::get_id());
    EXPECT_EQ(sum_columns(context, data), (std::vector<double>{5, 7, 9, 2}));
  });
}

TEST(Pass, BlocksThatTheKernelHoldsAreNotRead) {
  struct HoldsEven : Kernel {
    bool holds(std::uint64_t block) const override { return block % 2 == 0; }
    void process(std::size_t /*worker*/, std::span<const Block> batch) override {
      for (const Block& block : batch) as_promised += (block.data == nullptr) == holds(block.index) ? 1 : 0;
    }
    void finish() override { at_finish.push_back(as_promised); }
    std::atomic<int> as_promised = 0;
    std::vector<int> at_finish;
  } kernel;
  const FormulaSource source({400});
  on_ranks({.threads = 2}, [&](Context& context) {
    Dataset data(context, source, {.batch_blocks = 3, .block_rows = 10});
    run_pass(context, data, {"held"}, kernel);
  });
  EXPECT_EQ(source.rows_read, 200U);
  EXPECT_EQ(kernel.at_finish, std::vector{40});
}

TEST(Pass, CutWithinSamplesKeepsEachSampleOnOneRank) {
  FormulaSource source({25, 0, 130, 3});
  source.shape.add(12, 5);
  std::vector<std::atomic<int>> rank_of_row(source.shape.rows());
  on_ranks({.ranks = 3, .threads = 2}, [&](Context& context) {
    Dataset data(context, source, {.cut = Cut::within_samples, .block_rows = 10});
    for_each_block(context, data, {"samples"}, [&](std::size_t, const Block& block) {
      const Range sample = source.shape.sample_rows(source.shape.sample_of_row(block.first_row));
      EXPECT_EQ((block.first_row - sample.first) % 10, 0U);
      EXPECT_EQ(block.rows, std::min<std::uint64_t>(10, sample.end - block.first_row));
      EXPECT_EQ(*static_cast<const double*>(block.data), FormulaSource::value(block.first_row, 0));
      for (std::size_t i = 0; i < block.rows; ++i)
        rank_of_row[block.first_row + i] += 1 + context.ranks().rank();
    });
  });
  for (std::uint64_t row = 0; row < rank_of_row.size(); ++row) {
    ASSERT_GT(rank_of_row[row], 0);
    ASSERT_EQ(rank_of_row[row], rank_of_row[source.shape.sample_rows(source.shape.sample_of_row(row)).first]);
  }
}

TEST(Pass, ArraysLocalToRanksGiveTheBitsOfOneArray) {
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 30; ++trial) {
    std::vector<std::uint64_t> starts{0, 57};
    for (int cut = 0; cut <= trial % 5; ++cut) starts.push_back(random() % (trial % 2 == 0 ? 58 : 12));
    std::ranges::sort(starts);
    on_ranks({.ranks = static_cast<int>(starts.size() - 1), .threads = 2}, [&](Context& context) {
      const Range mine{starts[context.ranks().rank()], starts[context.ranks().rank() + 1]};
      std::vector<double> values(3 * mine.size());
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = FormulaSource::value(mine.first, i);
      const auto array =
          make_local_array_source(context.ranks(), {values.data(), ElementType::float64, mine.size(), 3});
      FormulaSource one_entry({});
      one_entry.shape.add(1, 57);
      one_entry.local = mine;
      for (const Source* source : std::array<const Source*, 2>{array.get(), &one_entry}) {
        Dataset data(context, *source, {.block_rows = 10});
        EXPECT_EQ(sum_columns(context, data), expected_sums(57, 10)) << "trial " << trial;
        EXPECT_EQ(data.gather_rows(context, std::array<std::uint64_t, 1>{9})[2], FormulaSource::value(9, 2));
      }
    });
  }
}

TEST(Pass, LocalArraysMayDifferInTypeButNotInWidth) {
  const std::array<float, 3> singles{1, 2, 3};
  const std::array<double, 3> doubles{0.1, 0.2, 0.3};
  const auto sum_with = [&](const ArrayView& second) {
    on_ranks({.ranks = 2}, [&](Context& context) {
      const ArrayView first{singles.data(), ElementType::float32, 1, 3};
      const auto source =
          make_local_array_source(context.ranks(), context.ranks().is_root() ? first : second);
      Dataset data(context, *source);
      EXPECT_EQ(sum_columns(context, data), (std::vector<double>{1 + 0.1, 2 + 0.2, 3 + 0.3, 2}));
    });
  };
  sum_with({doubles.data(), ElementType::float64, 1, 3});
  EXPECT_EQ(message_of([&] {
              sum_with({doubles.data(), ElementType::float64, 3, 1});
            }),
            "the array of rank 1 has 1 columns, but that of rank 0 has 3");
}

TEST(Pass, GathersRowsInTheGivenOrderCachedOrNot) {
  const FormulaSource source({150, 0, 250});
  const std::vector<std::uint64_t> rows{399, 0, 150, 149, 0};
  std::vector<double> expected;
  for (const std::uint64_t row : rows) {
    for (std::size_t column = 0; column < 3; ++column) expected.push_back(FormulaSource::value(row, column));
  }
  on_ranks({.ranks = 3}, [&](Context& context) {
    Dataset data(context, source, {.block_rows = 10});
    EXPECT_EQ(data.gather_rows(context, rows), expected);
    // A block that another rank has done is not in its owner's cache yet.
    while (context.ranks().sum(data.cached_blocks() < data.my_blocks().size() ? 1 : 0) > 0)
      sum_columns(context, data);
    const std::uint64_t read = source.rows_read;
    context.ranks().pulse(false, 0);
    EXPECT_EQ(data.gather_rows(context, rows), expected);
    EXPECT_EQ(source.rows_read, read);
    EXPECT_TRUE(
        has(message_of([&] { data.gather_rows(context, std::array<std::uint64_t, 1>{400}); }), "400 rows"));
  });
}

TEST(Pass, ABadValueIsLocatedInItsFileOnAllRanks) {
  FormulaSource source({205, 0, 95});
  source.shape.add(20, 5);
  const auto with = [&](std::uint64_t bad_row, double value) {
    source.on_row = [=](std::uint64_t row, double* values) { values[2] = row == bad_row ? value : 0; };
    return failure_of(source, ignore);
  };
  EXPECT_TRUE(has(with(207, std::nan("")), "file 2: row 2, column 2 (counted from 0) is NaN"));
  EXPECT_TRUE(has(with(0, -HUGE_VAL), "file 0: row 0, column 2 (counted from 0) is infinite"));
  EXPECT_TRUE(has(with(399, 1e101), "file 3: sample 4, row 19, column 2 (counted from 0) is 1e+101, beyond"));

  std::vector<float> singles(1200);
  singles[1000] = HUGE_VALF;
  const auto array = make_array_source({singles.data(), ElementType::float32, 400, 3});
  EXPECT_TRUE(has(failure_of(*array, ignore), "the array: row 333, column 1 (counted from 0) is infinite"));
}

TEST(Pass, AnErrorStopsTheOtherRanksEarly) {
  FormulaSource source({300'000});
  const auto slowly = [](Context&, const Block& block) {
    if (block.index == 20'000) throw UsageError("from the kernel");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  EXPECT_EQ(failure_of<UsageError>(source, slowly), "from the kernel");
  source.on_row = [](std::uint64_t row, double*) {
    if (row == 100'000) throw Error("from the reader");
  };
  EXPECT_EQ(
      failure_of(source,
                 [](Context&, const Block&) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }),
      "from the reader");
  EXPECT_LT(source.rows_read, 100'000U);
}

TEST(Pass, CancellingOneRankStopsAll) {
  const FormulaSource source({400});
  const auto cancel = [](Context& context, const Block& block) {
    if (block.index == 30) context.job().abandoned = true;
  };
  EXPECT_TRUE(has(failure_of<Stopped>(source, cancel), "stopped"));
}

TEST(Pass, AnObserverThatThrowsEndsAllRanks) {
  struct Impatient : Observer {
    void progress(const Progress& /*progress*/) override { throw Error("from the observer"); }
  } observer;
  EXPECT_EQ(failure_of(FormulaSource({400}), ignore, &observer), "from the observer");
}

TEST(Pass, ABudgetTooSmallOnOneRankIsRefusedOnAllBeforeReading) {
  const FormulaSource source({400});
  const std::string message = message_of([&] {
    on_ranks({.ranks = 2}, [&](Context& context) {
      Dataset data(context, source,
                   {.needs = {{"model", context.ranks().is_root() ? 0 : std::uint64_t{1} << 31}}});
      ADD_FAILURE() << "rank " << context.ranks().rank() << " went on";
    });
  });
  EXPECT_TRUE(has(message, "2.0 GiB  model"));
  EXPECT_EQ(source.rows_read, 0U);
}

TEST(Pass, PausesAndGoesOnWithOtherRanks) {
  const FormulaSource source({403});
  BlockSet saved;
  ExactSums total = ColumnSums().sums;
  int parts = 0;
  for (; saved.first_gap({0, 41}).size() > 0; ++parts) {
    ASSERT_LT(parts, 41);
    const BlockSet before = saved;
    on_ranks({.ranks = 1 + parts % 3, .threads = 2}, [&](Context& context) {
      Dataset data(context, source, {.batch_blocks = 2, .block_rows = 10});
      ColumnSums kernel;
      BlockSet mine = before;
      const ExactSums part =
          reduce_blocks(context, data, {.finished = &mine, .pause = [] { return true; }}, kernel);
      if (context.ranks().rank() != context.ranks().size() - 1) return;
      total.merge(part);
      saved = mine;
    });
  }
  EXPECT_GT(parts, 2);
  EXPECT_EQ(values_of(total), expected_sums(403, 10));
}

TEST(Pass, ProgressCountsAllRanksAndEndsOnceAtTheTotal) {
  struct Recorder : Observer {
    void progress(const Progress& progress) override {
      done.push_back(progress.done);
      latest = progress.done;
    }
    std::vector<std::uint64_t> done;
    std::atomic<std::uint64_t> latest = 0;
  } observer;
  const FormulaSource source({400});
  on_ranks({.ranks = 2, .observer = &observer}, [&](Context& context) {
    Dataset data(context, source, {.block_rows = 10});
    for_each_block(context, data, {"count"}, [&](std::size_t, const Block& block) {
      EXPECT_TRUE(block.index != 39 || eventually([&] { return observer.latest >= 300; }));
    });
  });
  EXPECT_TRUE(std::ranges::is_sorted(observer.done));
  EXPECT_EQ(std::ranges::count(observer.done, 400), 1);
}

TEST(Trace, ShowsReadsAndComputesInBoundedMemory) {
  Trace trace;
  const FormulaSource source({400});
  on_ranks({.threads = 2}, [&](Context& context) {
    context.job().trace = &trace;
    Dataset data(context, source, {.block_rows = 10});
    for (int pass = 0; pass < 2; ++pass) sum_columns(context, data);
  });
  const Timeline timeline = trace.take();
  std::map<std::string, int> counts;
  for (const Timeline::Span& span : timeline.spans) ++counts[timeline.names[span.name]];
  EXPECT_TRUE(counts ==
              (std::map<std::string, int>{{"compute", 80}, {"read", 40}, {"reduce", 2}, {"sum", 2}}));

  for (std::size_t i = 0; i < 2 * Trace::most_spans; ++i) const Trace::Scope scope(&trace, "compute", 0);
  { const Trace::Scope scope(&trace, "stage"); }
  const Timeline full = trace.take();
  EXPECT_LE(full.spans.size(), Trace::most_spans);
  EXPECT_EQ(full.spans.size() + full.dropped, 2 * Trace::most_spans + 1);
  EXPECT_EQ(full.names[full.spans.back().name], "stage");
}

}  // namespace
}  // namespace mixtide::engine
