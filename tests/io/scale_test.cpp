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

/// Such a chunk is decoded again for each part of its rows, because all columns of it would not fit.
TEST(InputScale, ChunksThatSpanWholeColumns) {
  const ScratchFolder folder;
  const StoredArray array = numbered({150'000, 60});
  write_hdf5(folder / "x.h5", "data", array, {.chunk = {150'000, 1}, .filters = {Hdf5Storage::Filter::gzip}});
  Messages messages;
  const auto inputs = scan({{folder / "x.h5"}}, {.observer = &messages});
  EXPECT_THAT(messages.text, Says({"x.h5", "3 times"}));
  EXPECT_LT(inputs->needs().back().bytes_per_thread, 40 << 20);
  EXPECT_TRUE(all_values(*inputs) == array.values);
}

}  // namespace
}  // namespace mixtide::testing
