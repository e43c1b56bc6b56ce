// What a rank may use: the memory budget and its share of the host.
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include <mixtide/engine/host.hpp>
#include <mixtide/limits.hpp>

#include "block_cache.hpp"
#include "cgroup.hpp"
#include "fixtures.hpp"
#include "support/scratch.hpp"
#include "support/thread_ranks.hpp"

namespace mixtide::engine {
namespace {

constexpr std::uint64_t mib = 1 << 20;

Needs model_and_scores() { return {{"model", 30 * mib}, {"scores", 0, 20 * mib}, {"unused"}}; }

TEST(Budget, PlansAsManyThreadsAsFitAndGetsTheBytesBack) {
  Budget budget(90 * mib);
  EXPECT_EQ(budget.plan(model_and_scores(), 2).threads, 2U);
  {
    const Budget::Plan plan = budget.plan(model_and_scores(), 8);
    EXPECT_EQ(plan.threads, 3U);
    EXPECT_EQ(budget.available(), 0U);
    ASSERT_EQ(budget.holdings().size(), 2U);
    EXPECT_EQ(budget.holdings()[1].name, "scores");
    EXPECT_EQ(budget.holdings()[1].bytes, 60 * mib);
  }
  EXPECT_EQ(budget.available(), 90 * mib);
}

TEST(Budget, ARefusalListsTheReservationsAndACapThatWorks) {
  const auto plan_under = [](std::uint64_t cap) {
    Budget budget(cap, "--gpu-memory");
    const Budget::Reservation program = budget.record("program", 25 * mib + 1);
    return budget.plan(model_and_scores(), 4).threads;
  };
  const std::string message = message_of([&] { plan_under(16 * mib); });
  for (const char* part : {"is 16.0 MiB", "25.0 MiB  program", "30.0 MiB  model", "20.0 MiB  scores"}) {
    EXPECT_TRUE(has(message, part));
  }
  EXPECT_FALSE(has(message, "unused"));
  const std::string advice = "with --gpu-memory ";
  ASSERT_TRUE(has(message, advice));
  EXPECT_EQ(plan_under(std::stoull(message.substr(message.find(advice) + advice.size())) * mib), 1U);
}

TEST(Budget, CachesGetWhatIsLeftAndYieldToLaterPlans) {
  Budget budget(100 * mib);
  const Budget::Reservation program = budget.record("program", 10 * mib);
  std::uint64_t told = 0;
  const Budget::Reservation cache = budget.lend("cache", 500 * mib, [&](std::uint64_t left) { told = left; });
  EXPECT_EQ(cache.bytes(), 90 * mib);
  EXPECT_EQ(budget.plan(model_and_scores(), 2).threads, 2U);
  EXPECT_EQ(told, 20 * mib);
  EXPECT_EQ(cache.bytes(), 20 * mib);
}

TEST(Budget, BytesReadWell) {
  EXPECT_EQ(format_bytes(12), "12 B");
  EXPECT_EQ(format_bytes(240 << 10), "240 KiB");
  EXPECT_EQ(format_bytes(1536 * mib), "1.5 GiB");
  EXPECT_EQ(format_bytes(unlimited), "16.0 EiB");
}

TEST(BlockCache, GivesMemoryBackToTheSystemWhenShrunk) {
  Budget budget(65 * mib);
  BlockCache cache(budget, {100, 200}, 4 * mib);
  ASSERT_EQ(cache.capacity(), 16U);
  for (std::uint64_t block = 100; block < 117; ++block) cache.keep(block, std::make_shared<Pages>(4 * mib));
  EXPECT_TRUE(cache.find(115) && !cache.find(116) && !cache.find(99));
  const std::uint64_t full = resident_bytes();
  const Budget::Plan plan = budget.plan({{"another job", 56 * mib}}, 1);
  EXPECT_TRUE(cache.find(101) && !cache.find(102));
  EXPECT_LT(resident_bytes(), full - 48 * mib);
  EXPECT_GE(peak_resident_bytes(), full - mib);
}

TEST(Runtime, EnforcesTheThreadLimit) {
  for (const std::size_t threads : {std::size_t{0}, std::size_t{limits::threads + 1}}) {
    EXPECT_TRUE(has(message_of<UsageError>([&] { Runtime(mib, threads); }), "from 1 to 1024"));
  }
}

void write(const std::filesystem::path& file, const std::string& text) {
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file) << text;
}

TEST(Cgroup, Version2TakesTheTightestAncestor) {
  const testing::ScratchFolder root;
  EXPECT_EQ(find_cgroup_limits(root.path()).memory, unlimited);
  write(root / "proc/self/cgroup", "0::/job/step\n");
  write(root / "sys/fs/cgroup/job/memory.max", "1000000\n");
  write(root / "sys/fs/cgroup/job/cpu.max", "max 100000\n");
  write(root / "sys/fs/cgroup/job/step/memory.max", "max\n");
  write(root / "sys/fs/cgroup/job/step/cpu.max", "250000 100000\n");
  write(root / "sys/fs/cgroup/other/memory.max", "5\n");
  EXPECT_EQ(find_cgroup_limits(root.path()).memory, 1'000'000U);
  EXPECT_EQ(find_cgroup_limits(root.path()).cores, 3U);
}

TEST(Cgroup, Version1InAContainerHasItsLimitsAtTheTop) {
  const testing::ScratchFolder root;
  write(root / "proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n");
  write(root / "sys/fs/cgroup/memory/memory.limit_in_bytes", "8589934592\n");
  write(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(find_cgroup_limits(root.path()).memory, 8192 * mib);
  EXPECT_EQ(find_cgroup_limits(root.path()).cores, unlimited);
}

/// Starts without a scheduler's variables.
class Host : public ::testing::Test {
 protected:
  void SetUp() override { TearDown(); }
  void TearDown() override {
    for (const char* name :
         {"NSLOTS", "PE_HOSTFILE", "SLURM_CPUS_ON_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_NODE"}) {
      unsetenv(name);
    }
  }
  static HostShare alone() {
    Communicator ranks;
    return find_host_share(ranks);
  }
};

TEST_F(Host, RanksDivideItsCoresAndMemory) {
  const HostShare whole = alone();
  const auto physical = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  EXPECT_LE(default_memory(whole, 1), physical / 2);
  testing::on_ranks({.ranks = 2}, [&](Context& context) {
    const HostShare share = find_host_share(context.ranks());
    EXPECT_EQ(share.ranks_on_host, 2U);
    EXPECT_EQ(share.rank_on_host, static_cast<std::size_t>(context.ranks().rank()));
    EXPECT_EQ(share.default_threads, std::max<std::size_t>(whole.default_threads / 2, 1));
    EXPECT_LE(default_memory(share, 1), physical / 4);
  });
}

TEST_F(Host, SchedulersLimitTheMemory) {
  const auto physical = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  setenv("SLURM_CPUS_ON_NODE", "1", 1);
  EXPECT_LE(default_memory(alone(), 1), physical / sysconf(_SC_NPROCESSORS_ONLN) / 2);
  setenv("SLURM_CPUS_ON_NODE", "3", 1);
  setenv("SLURM_MEM_PER_CPU", "100", 1);
  EXPECT_EQ(default_memory(alone(), 1), 150 * mib);
  unsetenv("SLURM_MEM_PER_CPU");
  setenv("SLURM_MEM_PER_NODE", "80", 1);
  EXPECT_EQ(default_memory(alone(), 1), 40 * mib);
}

TEST_F(Host, APinnedRankHasOneCore) {
  std::jthread([] {
    cpu_set_t core{};
    CPU_SET(sched_getcpu(), &core);
    ASSERT_EQ(sched_setaffinity(0, sizeof core, &core), 0);
    EXPECT_EQ(alone().allowed_cores, 1U);
    EXPECT_EQ(alone().default_threads, 1U);
  }).join();
}

TEST_F(Host, SchedulersLimitTheThreads) {
  const HostShare whole = alone();
  if (whole.default_threads < 2) GTEST_SKIP() << "needs two cores";
  for (const char* name : {"NSLOTS", "SLURM_CPUS_ON_NODE"}) {
    setenv(name, "1", 1);
    EXPECT_EQ(alone().default_threads, 1U) << name;
    unsetenv(name);
  }
  const testing::ScratchFolder folder;
  write(folder / "hosts", "elsewhere 63 all.q UNDEFINED\n" + whole.host + ".example.org 1 all.q UNDEFINED\n");
  setenv("NSLOTS", "64", 1);
  setenv("PE_HOSTFILE", (folder / "hosts").c_str(), 1);
  EXPECT_EQ(alone().default_threads, 1U);
}

TEST_F(Host, AnAddressSpaceLimitLowersTheDefaultMemory) {
  std::uint64_t mapped_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages;
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  const rlimit tight{mapped_pages * sysconf(_SC_PAGESIZE) + 1024 * mib, before.rlim_max};
  if (setrlimit(RLIMIT_AS, &tight) != 0) GTEST_SKIP() << "the address space is limited already";
  const std::uint64_t few = default_memory({}, 1);
  const std::uint64_t many = default_memory({}, 64);
  setrlimit(RLIMIT_AS, &before);
  EXPECT_LT(few, 512 * mib);
  EXPECT_LT(many, few);
  EXPECT_GT(many, 200 * mib);
}

}  // namespace
}  // namespace mixtide::engine
