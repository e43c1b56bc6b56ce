#include <sys/resource.h>

#include <mixtide/engine/host.hpp>
#include <mixtide/io/mock.hpp>

#include "scanned.hpp"

namespace mixtide::testing {
namespace {

TEST(InputScale, HundredThousandFilesWithFewDescriptorsInTheDeclaredMemory) {
  const ScratchFolder folder;
  rlimit limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = 256;
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
  on_ranks({}, [&](engine::Context& context) {
    io::write_mock(context, {folder.path(), 1000, 100, 2, 3});
    const std::uint64_t before = engine::resident_bytes();
    const auto inputs = io::scan_inputs(context, {{folder / "train.csv"}});
    std::uint64_t declared = 0;
    for (const engine::Need& need : inputs->needs()) declared += need.total(1);
    EXPECT_LT(engine::peak_resident_bytes() - before, declared);
    EXPECT_LT(declared, 28 << 20);
    EXPECT_EQ(inputs->label(99'999), "spk0999");
    EXPECT_EQ(all_values(*inputs).size(), 100'000 * 2 * 3);
  });
}

}  // namespace
}  // namespace mixtide::testing
