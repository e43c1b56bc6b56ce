#include <chrono>
#include <cmath>
#include <limits>

#include <mixtide/engine/random.hpp>

#include "scanned.hpp"

namespace mixtide::testing {
namespace {

namespace fs = std::filesystem;
using Filter = Hdf5Storage::Filter;

io::InputSpec skipping(std::vector<fs::path> paths) {
  return {.paths = std::move(paths), .bad_samples = io::BadSamples::skip};
}

TEST(Skipping, LeavesJustTheGoodSamplesOfAnyStorageOnAnyRanks) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    const ScratchFolder folder;
    const engine::Random random(seed);
    std::vector<double> good;
    Strings good_keys;
    std::uint64_t bad = 0;
    for (std::uint64_t file = 0; file < 4; ++file) {
      const engine::Random draw = random.stream(file);
      // Many short samples, or samples that take several reads.
      const std::uint64_t samples = file % 2 == 0 ? 300 + draw.below(400, 0) : 3;
      const std::uint64_t length = file % 2 == 0 ? 1 + draw.below(3, 1) : 12'000;
      const fs::path path = folder / (std::to_string(file) + (file == seed ? ".npy" : ".h5"));
      StoredArray array = numbered({samples, length, 3}, file);
      for (std::uint64_t sample = 0; sample < samples; ++sample) {
        const auto values = std::span(array.values).subspan(sample * length * 3, length * 3);
        if (draw.below(3, 10 + sample) == 0) {
          values[draw.below(values.size(), 1000 + sample)] = std::nan("");
          values[draw.below(values.size(), 2000 + sample)] = std::numeric_limits<double>::infinity();
          ++bad;
        } else {
          good.insert(good.end(), values.begin(), values.end());
          good_keys.push_back(path.string() + "[" + std::to_string(sample) + "]");
        }
      }
      if (file == seed) {
        write_npy(path, array, "<f4", seed % 2 == 0);
      } else if (draw.below(2, 2) == 0) {
        write_hdf5(path, "array", array);
      } else {
        write_hdf5(path, "array", array, {.chunk = {2, (length + 1) / 2, 2}, .filters = {Filter::gzip}});
      }
    }
    const auto inputs =
        scan(skipping({folder.path()}), {.ranks = static_cast<int>(1 + seed % 3), .threads = 2});
    EXPECT_EQ(inputs->skipped(), bad);
    EXPECT_EQ(keys(*inputs), good_keys);
    EXPECT_TRUE(all_values(*inputs) == good);
  }
}

TEST(Skipping, OneBadArrayDoesNotCostItsFileAndWidthsAreCountedAmongGoodSamples) {
  const ScratchFolder folder;
  const fs::path file = folder / "x.h5";
  write_hdf5(file, "a", {{3, 1, 1}, {std::nan(""), std::nan(""), 0}});
  write_hdf5(file, "b", numbered({2, 2, 2, 2}));
  write_hdf5(file, "c", numbered({5, 2}));
  write_hdf5(file, "d", numbered({0, 7}));
  write_hdf5(file, "e", numbered({4, 2}));
  io::InputSpec spec = skipping({file});
  spec.dataset = "*";
  Messages messages;
  const auto inputs = scan(spec, {.observer = &messages});
  EXPECT_EQ(keys(*inputs), Strings({file.string() + ":/c", file.string() + ":/d", file.string() + ":/e"}));
  EXPECT_THAT(messages.text,
              Says({"/a[1]: row 0", "/a[2]: it has 1 columns", "dataset /b", "4 of 7 samples"}));
}

TEST(Fingerprint, FollowsWhatIsReadAndNotHowItIsNamed) {
  const ScratchFolder folder;
  const fs::path a = folder / "a.h5", b = folder / "b.h5";
  write_hdf5(a, "array", numbered({4, 2}));
  write_hdf5(a, "other", numbered({4, 2}));
  write_npy(b, numbered({4, 2}));
  write_file(folder / "list.txt", "./a.h5\nb.h5\n");
  const std::uint64_t expected = scan({{a, b}})->fingerprint();
  EXPECT_EQ(scan({{folder.path()}}, {.ranks = 3})->fingerprint(), expected);
  EXPECT_EQ(scan({.paths = {folder / "list.txt"}, .dataset = "array"})->fingerprint(), expected);
  EXPECT_EQ(scan(skipping({a, folder / "missing.h5", b}))->fingerprint(), expected);

  EXPECT_NE(scan({{b, a}})->fingerprint(), expected);
  EXPECT_NE(scan({.paths = {a, b}, .dataset = "other"})->fingerprint(), expected);
  fs::last_write_time(b, fs::last_write_time(b) + std::chrono::seconds(2));
  EXPECT_NE(scan({{a, b}})->fingerprint(), expected);
}

TEST(ChangedFiles, AreErrorsAlsoWhileOpenAndWhenSkipping) {
  for (const Hdf5Storage& storage : {Hdf5Storage{}, Hdf5Storage{.chunk = {2, 2}}}) {
    const ScratchFolder folder;
    const fs::path file = folder / "x.h5";
    write_hdf5(file, "array", numbered({4, 2}), storage);
    const auto inputs = scan(skipping({file}));
    const auto reader = inputs->open();
    read_rows(*inputs, *reader, 0, {0, 2});
    fs::last_write_time(file, fs::last_write_time(file) + std::chrono::seconds(2));
    EXPECT_THAT(error_of([&] { read_rows(*inputs, *reader, 0, {2, 4}); }), Says({"x.h5", "has changed"}));
    fs::remove(file);
    EXPECT_THAT(error_of([&] { all_values(*inputs); }), Says({"x.h5", "no such file"}));
  }
}

}  // namespace
}  // namespace mixtide::testing
