#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <set>
#include <sstream>
#include <thread>

#include <mixtide/engine/host.hpp>
#include <mixtide/engine/random.hpp>
#include <mixtide/limits.hpp>

#include "scanned.hpp"

namespace mixtide::testing {
namespace {

namespace fs = std::filesystem;
using enum Hdf5Storage::Filter;

Strings split(const std::string& text, char separator) {
  Strings parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

/// The arrays that a row of the README describes, as it lists their figures.
std::vector<io::InputSpec> specs_of(const fs::path& folder, const Strings& cells) {
  const fs::path file = folder / split(split(cells[1], ' ')[1], ',')[0];
  io::InputSpec spec{.paths = {file}};
  if (file.stem() == "nested" || file.extension() == ".mat") spec.dataset = split(cells[2], '`')[1];
  // It has MATLAB's arrays as HDF5 shows them.
  if (file.extension() == ".mat") spec.format = "hdf5";
  if (file.parent_path().filename() == "kaldi") spec.root = file.parent_path();
  std::vector<io::InputSpec> specs{spec};
  if (file.extension() == ".ark") specs.emplace_back(spec).paths[0].replace_extension(".scp");
  if (file.extension() == ".mat" && split(cells[3], 'x').size() == 2) {
    specs.emplace_back(spec).format = "";
    specs.back().feature_axis = 0;
  }
  return specs;
}

void expect_figures(const io::InputSpec& spec, const Strings& cells) {
  const auto inputs = scan(spec);
  const Strings shape = split(cells[3], 'x');
  const std::size_t columns = inputs->catalog().columns();
  ASSERT_EQ(columns, shape.size() == 1 ? 1 : std::stoul(shape.back()));
  ASSERT_EQ(inputs->catalog().rows(), std::stoul(shape[0]) * (shape.size() == 3 ? std::stoul(shape[1]) : 1));
  const std::vector<double> values = all_values(*inputs);
  const Strings sums = split(cells[4], ',');
  for (std::size_t column = 0; column < sums.size(); ++column) {
    double sum = 0;
    double order = 0;
    for (std::size_t row = 0; row < inputs->catalog().rows(); ++row) {
      sum += values[row * columns + column];
      order += static_cast<double>(row + 1) * values[row * columns];
    }
    EXPECT_NEAR(sum, std::stod(sums[column]), 1e-7 * std::abs(sum));
    EXPECT_NEAR(order, std::stod(cells[5]), 1e-7 * std::abs(order));
  }
}

/// Its README has a table row for each array: file, description, shape, column sums, and a check of row
/// order.
TEST(ReferenceFiles, GiveThePublishedSums) {
  MIXTIDE_NEEDS_REFERENCE_DATA();
  const fs::path folder = reference_data() / "formats";
  std::set<fs::path> unchecked;
  for (const char* format : {"audio", "csv", "hdf5", "htk", "kaldi", "matlab", "npy", "zarr"}) {
    for (const std::string& name : names_in(folder / format)) {
      if (!name.starts_with("diag.")) unchecked.insert(folder / format / name);  // Those are a model.
    }
  }
  const std::set<fs::path> all = unchecked;
  for (const std::string& line : split(read_file(folder / "README.md"), '\n')) {
    const Strings cells = split(line, '|');
    if (cells.size() != 6) continue;
    for (const io::InputSpec& spec : specs_of(folder, cells)) {
      if (!all.contains(spec.paths[0])) continue;
      SCOPED_TRACE(spec.paths[0].string() + line);
      expect_figures(spec, cells);
      unchecked.erase(spec.paths[0]);
    }
  }
  EXPECT_THAT(unchecked, ::testing::IsEmpty());
}

TEST(ReferenceFiles, MatlabArraysAreReadAsMatlabShowsThem) {
  MIXTIDE_NEEDS_REFERENCE_DATA();
  const fs::path file = reference_data() / "formats/matlab/array.mat";
  EXPECT_THAT(input_error({{file}}), Says({"it holds /a1x2, /a2x1, /a2x2, /a2x2x2; choose"}));
  const std::vector<double> stored =
      all_values(*scan({.paths = {file}, .dataset = "a2x2x2", .format = "hdf5"}));
  const std::vector<double> shown = all_values(*scan({.paths = {file}, .dataset = "a2x2x2"}));
  for (std::size_t i = 0; i < 8; ++i) EXPECT_EQ(shown.at(i), stored.at(i % 2 * 4 + (i & 2) + i / 4));
}

class Arrays : public ::testing::Test {
 protected:
  ScratchFolder folder_;
  fs::path h5_ = folder_ / "x.h5";
  fs::path npy_ = folder_ / "x.npy";

  /// Whole, and then in random pieces by readers side by side.
  static void expect_contents(const fs::path& file, const StoredArray& array) {
    const auto inputs = scan({{file}});
    const engine::Catalog& catalog = inputs->catalog();
    EXPECT_EQ(catalog.samples(), array.shape.size() == 3 ? array.shape[0] : 1);
    ASSERT_TRUE(all_values(*inputs) == array.values);
    const auto read_pieces = [&](const engine::Random& random) {
      const auto reader = inputs->open();
      for (std::uint64_t i = 0; i < 6; ++i) {
        const std::uint64_t first = random.below(catalog.rows(), 2 * i);
        const std::uint64_t count =
            1 + random.below(std::min<std::uint64_t>(catalog.rows() - first, 5000), 2 * i + 1);
        const auto values = read_rows(*inputs, *reader, 0, {first, first + count});
        EXPECT_TRUE(std::equal(values.begin(), values.end(), &array.values[first * catalog.columns()]))
            << first;
      }
    };
    const std::jthread other(read_pieces, engine::Random(1));
    read_pieces(engine::Random(2));
  }
};

TEST_F(Arrays, EveryTypeAndByteOrder) {
  for (const std::string order : {"<", ">"}) {
    for (const std::string code : {"f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}) {
      SCOPED_TRACE(order + code);
      StoredArray array = numbered({40, 3});
      const int bits = std::min(8 * (code[1] - '0'), 53);
      array.values[0] = code[0] == 'f'   ? -0.375
                        : code[0] == 'i' ? 1 - std::ldexp(1, bits - 1)
                                         : std::ldexp(1, bits) - 1;
      fs::remove(h5_);
      write_hdf5(h5_, "x", array, {order + code});
      expect_contents(h5_, array);
      write_npy(npy_, array, order + code);
      expect_contents(npy_, array);
    }
  }
}

TEST_F(Arrays, RandomShapesChunksAndFilters) {
  const std::vector<std::vector<Hdf5Storage::Filter>> pipelines = {
      {}, {gzip}, {shuffle, gzip}, {shuffle, gzip, fletcher32}, {fletcher32, shuffle, gzip}, {scale_offset}};
  const Strings types = {"<f4", ">f8", "<i2", "<u1", "<f8"};
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const engine::Random random(seed);
    std::vector<std::uint64_t> shape = {
        1 + random.below(12, 0), 1 + random.below(seed % 2 == 0 ? 9000 : 50, 1), 1 + random.below(9, 2)};
    if (seed % 4 >= 2) shape.erase(shape.begin());
    if (seed % 8 >= 6) shape.pop_back();
    Hdf5Storage storage{
        .type = types[seed % 5], .filters = pipelines[random.below(6, 3)], .user_block = seed % 3 * 512};
    if (storage.filters == pipelines.back()) storage.type = "<i4";
    for (const std::uint64_t length : shape) {
      storage.chunk.push_back(std::max(1 + random.below(length, 4 + storage.chunk.size()), length / 20));
    }
    const StoredArray array = numbered(shape, seed);
    fs::remove(h5_);
    write_hdf5(h5_, "data", array, storage);
    expect_contents(h5_, array);
    write_npy(npy_, array, storage.type, true);
    expect_contents(npy_, array);
  }
}

TEST_F(Arrays, UnusualStorage) {
  const StoredArray array = numbered({30, 4});
  for (const Hdf5Storage& storage : {Hdf5Storage{.compact = true}, {.user_block = 1024}, {.type = "<f16"}}) {
    fs::remove(h5_);
    write_hdf5(h5_, "data", array, storage);
    expect_contents(h5_, array);
  }
  write_npy(npy_, array, "<f16");
  expect_contents(npy_, array);
  fs::remove(h5_);
  write_hdf5(h5_, "data", array, {.written = false, .user_block = 512});
  expect_contents(h5_, {array.shape, std::vector<double>(120)});
}

TEST_F(Arrays, MixedTypesLoseNothing) {
  write_hdf5(h5_, "x", {{1, 2}, {0.5, 2}}, {"<f4"});
  write_npy(npy_, {{1, 2}, {0.1, 16777217}});
  EXPECT_EQ(scan({{h5_}})->catalog().type(), engine::ElementType::float32);
  const auto inputs = scan({{h5_, npy_, h5_}});
  EXPECT_EQ(all_values(*inputs), (std::vector<double>{0.5, 2, 0.1, 16777217, 0.5, 2}));
  using Counts = std::map<std::string, std::uint64_t>;
  EXPECT_EQ(inputs->stored_types(), (Counts{{"float32", 2}, {"float64", 1}}));
  EXPECT_EQ(inputs->formats(), (Counts{{"hdf5", 2}, {"npy", 1}}));
}

TEST_F(Arrays, ChoosingDatasets) {
  write_hdf5(h5_, "b/mfcc", {{1, 2}, {3, 4}}, {.chunk = {1, 2}});
  EXPECT_EQ(all_values(*scan({{h5_}})), (std::vector<double>{3, 4}));
  write_hdf5(h5_, "a/mfcc", {{1, 2}, {1, 2}});
  write_hdf5(h5_, "a/vad", {{3}, {0, 1, 1}});
  EXPECT_THAT(input_error({{h5_}}), Says({"x.h5", "/a/mfcc, /a/vad, /b/mfcc", "--dataset"}));
  EXPECT_THAT(input_error({.paths = {h5_}, .dataset = "c/mfcc"}), Says({"x.h5", "c/mfcc", "/a/vad"}));
  EXPECT_THAT(input_error({.paths = {h5_}, .dataset = "*"}),
              Says({"x.h5:/a/vad has 1 col", "x.h5:/a/mfcc has 2"}));
  EXPECT_EQ(all_values(*scan({.paths = {h5_}, .dataset = "a/vad"})), (std::vector<double>{0, 1, 1}));

  const auto matches = scan({.paths = {h5_}, .dataset = "*/mfcc"});
  EXPECT_EQ(all_values(*matches), (std::vector<double>{1, 2, 3, 4}));
  EXPECT_EQ(keys(*matches), (Strings{h5_.string() + ":/a/mfcc", h5_.string() + ":/b/mfcc"}));

  write_hdf5(h5_, "data", numbered({2, 1, 2}));
  EXPECT_EQ(keys(*scan({{h5_}})), (Strings{h5_.string() + "[0]", h5_.string() + "[1]"}));
}

TEST_F(Arrays, EmptySamplesOfAnyWidthAreKept) {
  write_hdf5(folder_ / "a.h5", "array", {{0}});
  write_npy(folder_ / "b.npy", {{0, 7}});
  EXPECT_THAT(input_error({{folder_.path()}}), Says({"no rows were found", folder_.path(), "a.h5"}));
  const StoredArray array = numbered({5, 3});
  write_hdf5(h5_, "array", array);
  const auto inputs = scan({{folder_.path()}});
  EXPECT_EQ(inputs->catalog().samples(), 3);
  EXPECT_EQ(all_values(*inputs), array.values);
}

TEST_F(Arrays, EveryTruncationIsFoundByTheScan) {
  write_npy(npy_, numbered({200, 3}));
  write_hdf5(h5_, "x", numbered({200, 3}));
  for (const fs::path& file : {h5_, npy_}) {
    for (auto size = fs::file_size(file) - 1; size > 8; size = size * 7 / 8) {
      fs::resize_file(file, size);
      EXPECT_THAT(error_of([&] { scan({{file}}); }), Says({file, "truncated"})) << size;
    }
    fs::resize_file(file, 0);
    EXPECT_THAT(input_error({{file}}), Says({file, "0 bytes"}));
  }
}

TEST_F(Arrays, BadFilesAreNamed) {
  EXPECT_THAT(input_error({{h5_}}), Says({h5_, "no such file"}));
  write_file(h5_, "<html>Not found</html>");
  EXPECT_THAT(input_error({{h5_}}), Says({h5_, "not an HDF5 file"}));
  ASSERT_EQ(::mkfifo((folder_ / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(input_error({{folder_ / "pipe"}}), Says({"pipe: it is a pipe"}));
  write_hdf5(folder_ / "filter.h5", "x", numbered({4, 2}), {.chunk = {2, 2}, .filters = {unknown}});
  EXPECT_THAT(input_error({{folder_ / "filter.h5"}}), Says({"filter.h5", "filter 333", "HDF5_PLUGIN_PATH"}));

  write_npy(npy_, numbered({2, 2}));
  EXPECT_THAT(input_error({.paths = {npy_}, .format = "hdf5"}), Says({npy_, "not an HDF5 file"}));
  EXPECT_THROW(scan({.paths = {npy_}, .format = "xls"}), UsageError);
  const std::string good = read_file(npy_);
  const auto error_with = [&](const std::string& old, const std::string& replacement) {
    write_file(npy_, std::string(good).replace(good.find(old), replacement.size(), replacement));
    return input_error({{npy_}});
  };
  EXPECT_THAT(error_with("<f8", "<c8"), Says({npy_, "'<c8'"}));
  EXPECT_THAT(error_with("shape", "shade"), Says({npy_, "damaged"}));
  EXPECT_THAT(error_with("(2", "(-2,2)"), Says({npy_, "damaged"}));
  write_file(npy_, good + good);
  EXPECT_THAT(input_error({{npy_}}), Says({npy_, "several arrays"}));
}

TEST_F(Arrays, DamagedChunksAreNoticed) {
  for (const auto filter : {gzip, fletcher32}) {
    fs::remove(h5_);
    write_hdf5(h5_, "x", numbered({3000, 3}), {.chunk = {3000, 3}, .filters = {filter}});
    std::string bytes = read_file(h5_);
    bytes[bytes.size() - 1000] ^= 1;
    write_file(h5_, bytes);
    EXPECT_THAT(input_error({{h5_}}), Says({h5_, "damaged"}));
  }
}

TEST_F(Arrays, AFileReplacedAfterTheScanIsNotMisread) {
  write_npy(npy_, numbered({4, 2}));
  const auto inputs = scan({{npy_}});
  write_npy(npy_, numbered({4, 3}));
  EXPECT_THAT(error_of([&] { all_values(*inputs); }), Says({npy_, "has changed"}));
}

TEST_F(Arrays, LimitsAreEnforcedFromHeaders) {
  const auto error_for = [&](const std::vector<std::uint64_t>& shape, std::size_t copies = 1) {
    fs::remove(h5_);
    write_hdf5(h5_, "x", {shape}, {.written = false});
    return error_of([&] { scan({std::vector(copies, h5_)}); });
  };
  EXPECT_EQ(error_for({2, limits::columns}), "no error");
  EXPECT_THAT(error_for({2, limits::columns + 1}), Says({h5_, "16384 columns"}));
  EXPECT_EQ(error_for({limits::rows, 2}), "no error");
  EXPECT_THAT(error_for({limits::rows + 1, 2}), Says({h5_, "1000000000000 rows"}));
  EXPECT_THAT(error_for({limits::rows, 2}, 2), Says({h5_, "1000000000000 rows"}));
  EXPECT_THAT(error_for({limits::samples + 1, 1, 2}), Says({h5_, "1000000000 samples"}));
  EXPECT_THAT(error_for({2, 2, 2, 2}), Says({h5_, "2 x 2 x 2 x 2"}));
  EXPECT_THAT(error_for({2, 0}), Says({h5_, "no columns"}));
}

TEST_F(Arrays, RowsAndOffsetsPast32Bits) {
  const std::uint64_t rows = (std::uint64_t{1} << 32) + 5;
  write_npy(npy_, {{rows, 2}}, "<u1");
  fs::resize_file(npy_, fs::file_size(npy_) + 2 * (rows - 1));  // A hole, which takes no space.
  const int file = ::open(npy_.c_str(), O_WRONLY | O_APPEND);
  ASSERT_EQ(::write(file, "\x07\x09", 2), 2);
  ::close(file);
  const auto inputs = scan({{npy_}});
  EXPECT_EQ(inputs->catalog().rows(), rows);
  EXPECT_EQ(read_rows(*inputs, *inputs->open(), 0, {rows - 2, rows}), (std::vector<double>{0, 0, 7, 9}));
}

TEST_F(Arrays, ReadingNeedsNoLock) {
  const StoredArray array = numbered({10, 2});
  write_hdf5(h5_, "x", array, {.chunk = {4, 2}, .filters = {gzip}});
  const int holder = ::open(h5_.c_str(), O_RDONLY);
  ASSERT_EQ(::flock(holder, LOCK_EX), 0);
  expect_contents(h5_, array);
  ::close(holder);
}

TEST_F(Arrays, AScanReadsUnderOnePercentAndSmallReadsDecodeEachChunkOnce) {
  const StoredArray array = numbered({17226, 60});
  write_hdf5(folder_ / "plain.h5", "array", array);
  write_hdf5(h5_, "array", array, {.chunk = {9000, 30}, .filters = {shuffle, gzip}});
  write_npy(npy_, array);
  for (const fs::path& file : {folder_ / "plain.h5", h5_, npy_}) {
    SCOPED_TRACE(file);
    const std::uint64_t start = engine::bytes_read_by_process();
    const auto inputs = scan({{file}});
    EXPECT_LT(engine::bytes_read_by_process() - start, fs::file_size(file) / 100);
    const auto reader = inputs->open();
    for (std::uint64_t row = 0; row < 17226; row += 99) read_rows(*inputs, *reader, 0, {row, row + 99});
    EXPECT_NEAR(static_cast<double>(engine::bytes_read_by_process() - start) / fs::file_size(file), 1, 0.05);
  }
  const engine::Need decoding = scan({{folder_.path()}})->needs().back();
  EXPECT_THAT(decoding.name, Says({h5_}));
  EXPECT_GT(decoding.bytes_per_thread, 9000 * (60 + 2 * 30) * sizeof(double));
}

}  // namespace
}  // namespace mixtide::testing
