#include <sys/stat.h>

#include <numeric>
#include <thread>

#include <mixtide/io/folder_store.hpp>
#include <mixtide/io/mock.hpp>
#include <mixtide/io/output_file.hpp>
#include <mixtide/io/prediction_file.hpp>
#include <mixtide/limits.hpp>

#include "scanned.hpp"

namespace mixtide::testing {
namespace {

namespace fs = std::filesystem;

TEST(OutputFile, UnwritablePlacesAreFoundAtOnce) {
  const ScratchFolder folder;
  write_file(folder / "file", "");
  const auto error_for = [](const fs::path& path) {
    return error_of([&] { const io::OutputFile output(path); });
  };
  EXPECT_THAT(error_for(folder / "gone/model.h5"), Says({"gone/model.h5", "does not exist"}));
  EXPECT_THAT(error_for(folder / "file/model.h5"), Says({"file/model.h5", "Not a directory"}));
  EXPECT_THAT(error_for(folder.path()), Says({folder.path(), "names a folder"}));
  EXPECT_THAT(error_for(folder / std::string(300, 'x')), Says({"too long"}));
  EXPECT_EQ(error_for(folder / "model.h5"), "no error");
  EXPECT_EQ(names_in(folder.path()), Strings{"file"});
}

TEST(OutputFile, KeepsLinksAndPermissionsAndAppearsWhole) {
  const ScratchFolder folder;
  write_file(folder / "target", "old");
  fs::permissions(folder / "target", fs::perms::owner_all);
  fs::create_symlink("target", folder / "link");
  const io::OutputFile output(folder / "link");
  EXPECT_THROW(output.write_in_pieces([](const auto& append) {
    append("half");
    throw Stopped("stopped");
  }),
               Stopped);
  EXPECT_EQ(read_file(folder / "target"), "old");
  output.write("new");
  EXPECT_EQ(read_file(folder / "target"), "new");
  EXPECT_EQ(fs::status(folder / "target").permissions(), fs::perms::owner_all);
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(names_in(folder.path()), (Strings{"link", "target"}));
}

TEST(OutputFile, WritesIntoAPipe) {
  const ScratchFolder folder;
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  const std::jthread writer([&] { io::OutputFile(folder / "pipe").write("text"); });
  EXPECT_EQ(read_file(folder / "pipe"), "text");
  EXPECT_TRUE(fs::is_fifo(folder / "pipe"));
}

TEST(FolderStore, KeepsEntriesAndNoticesDamage) {
  const ScratchFolder folder;
  io::FolderStore store(folder / "store");
  EXPECT_FALSE(store.get("state"));
  const engine::Bytes bytes(100, std::byte{7});
  store.put("state", bytes);
  EXPECT_EQ(store.get("state"), bytes);
  const fs::path file = folder / "store" / names_in(folder / "store").at(0);
  std::string stored = read_file(file);
  stored[stored.size() / 2] ^= 1;
  write_file(file, stored);
  EXPECT_THAT(error_of([&] { store.get("state"); }), Says({file, "damaged"}));
  store.remove("state");
  EXPECT_FALSE(store.get("state"));
}

/// These run alone, and again under mpirun.
class Predictions : public ::testing::Test {
 protected:
  static constexpr std::uint64_t rows = 1003;
  static constexpr std::uint64_t piece = 17;

  ScratchFolder scratch_;
  engine::Communicator ranks_ = engine::Communicator::world();
  engine::Runtime runtime_{1 << 30, 1};
  engine::Job job_{runtime_};
  engine::Context context_{job_, ranks_};
  std::unique_ptr<io::Inputs> inputs_;
  io::PredictionSpec spec_;

  Predictions() {
    write_npy(scratch_ / "a.npy", numbered({3, 2}));
    write_npy(scratch_ / "empty.npy", numbered({0, 2}));
    write_npy(scratch_ / "é.npy", numbered({2, 500, 2}));
    write_file(scratch_ / "list", "a.npy\nempty.npy\né.npy\n");
    std::string folder = scratch_.path();
    ranks_.share(folder);
    inputs_ = io::scan_inputs(context_, {{fs::path(folder) / "list"}});
    spec_ = {fs::path(folder) / "at 12:30/out.h5", io::ScoreKind::log_likelihood, 2};
    ranks_.together([&] { fs::create_directory(scratch_ / "at 12:30"); });
  }

  /// Backwards, from two threads on each rank. With three ranks, the second has no rows.
  void send_rows(const io::PredictionSink& sink, std::uint64_t pieces = rows / piece) const {
    if (ranks_.rank() % 2 == 1) return;
    const auto send = [&](std::uint64_t thread) {
      const std::uint64_t senders = (ranks_.size() + 1) / 2 * 2;
      for (std::uint64_t i = pieces; i-- > 0;) {
        if (i % senders != ranks_.rank() + thread) continue;
        const auto count_from = [&](auto first, std::size_t width) {
          std::vector values(piece * width, first);
          std::iota(values.begin(), values.end(), first + i * piece * width);
          return values;
        };
        sink({i * piece, count_from(0, 1), count_from(0.5, 1), count_from(0.25F, spec_.posteriors),
              count_from(7, spec_.posteriors)});
      }
    };
    const std::jthread other(send, 1);
    send(0);
  }

  void expect_counting(const std::string& name, const std::vector<std::uint64_t>& shape, double first) const {
    StoredArray expected = numbered(shape);
    std::iota(expected.values.begin(), expected.values.end(), first);
    EXPECT_EQ(read_hdf5(spec_.path, name).shape, shape) << name;
    EXPECT_EQ(read_hdf5(spec_.path, name).values, expected.values) << name;
  }

  void expect_failure(const std::string& cause,
                      const std::function<void(const io::PredictionSink&)>& predict) {
    if (ranks_.is_root()) write_file(spec_.path, "earlier");
    EXPECT_THAT(error_of([&] { io::write_predictions(context_, *inputs_, spec_, predict); }), Says({cause}));
    if (!ranks_.is_root()) return;
    EXPECT_EQ(read_file(spec_.path), "earlier");
    EXPECT_EQ(names_in(spec_.path.parent_path()), Strings{"out.h5"});
  }
};

TEST_F(Predictions, EveryRowLandsInItsPlace) {
  io::write_predictions(context_, *inputs_, spec_, [&](const auto& sink) { send_rows(sink); });
  if (!ranks_.is_root()) return;
  expect_counting("assignments", {rows}, 0);
  expect_counting("log_likelihood", {rows}, 0.5);
  expect_counting("posteriors", {rows, 2}, 0.25);
  expect_counting("posterior_components", {rows, 2}, 7);
  EXPECT_EQ(read_hdf5(spec_.path, "offsets").values, (std::vector<double>{0, 3, 3, 503, rows}));
  EXPECT_EQ(read_hdf5_strings(spec_.path, "keys"), (Strings{"a.npy", "empty.npy", "é.npy[0]", "é.npy[1]"}));
  EXPECT_EQ(names_in(spec_.path.parent_path()), Strings{"out.h5"});
}

TEST_F(Predictions, DistancesIntoADeepFolder) {
  const fs::path deep = fs::path(std::string(200, 'a')) / std::string(200, 'b');
  ranks_.together([&] { fs::create_directories(scratch_ / "at 12:30" / deep); });
  spec_ = {spec_.path.parent_path() / deep / "out.h5", io::ScoreKind::squared_distance};
  io::write_predictions(context_, *inputs_, spec_, [&](const auto& sink) { send_rows(sink); });
  if (ranks_.is_root()) expect_counting("squared_distance", {rows}, 0.5);
}

TEST_F(Predictions, AFailureOnOneRankKeepsTheEarlierFile) {
  expect_failure("bad row", [&](const auto& sink) {
    send_rows(sink);
    if (ranks_.rank() == ranks_.size() - 1) throw Error("bad row");
  });
}

TEST_F(Predictions, MissingRowsAreAnError) {
  expect_failure("34 of 1003 rows", [&](const auto& sink) { send_rows(sink, 2); });
}

io::MockSummary mock(const io::MockSpec& spec, int ranks = 1) {
  io::MockSummary summary;
  on_ranks({ranks}, [&](engine::Context& context) {
    const io::MockSummary mine = io::write_mock(context, spec);
    if (context.ranks().is_root()) summary = mine;
  });
  return summary;
}

TEST(Mock, FollowsFromItsSpecAlone) {
  const ScratchFolder folder;
  const io::MockSummary summary = mock({folder / "a", 3, 2, 1200, 60});
  mock({folder / "b", 3, 2, 1200, 60}, 4);
  std::uint64_t rows = 0;
  for (const std::string part : {"train", "enroll", "probe"}) {
    const auto inputs = scan({{folder / "a" / (part + ".csv")}});
    rows += inputs->catalog().rows();
    EXPECT_TRUE(all_values(*inputs) == all_values(*scan({{folder / "a" / part}})));
    for (const std::string& key : keys(*inputs))
      EXPECT_TRUE(read_file(folder / "a" / key) == read_file(folder / "b" / key));
  }
  EXPECT_EQ(summary.train_files, 6);
  EXPECT_EQ(summary.bytes, rows * 60 * sizeof(double));

  const std::string first = "train/spk0000-utt0000.h5";
  const StoredArray exact = read_hdf5(folder / "a" / first, "array");
  EXPECT_EQ(exact.shape, (std::vector<std::uint64_t>{1200, 60}));
  mock({folder / "b", 1, 1, 1200, 60, engine::ElementType::float32});
  const std::vector<float> rounded(exact.values.begin(), exact.values.end());
  EXPECT_TRUE(std::ranges::equal(read_hdf5(folder / "b" / first, "array").values, rounded));
  mock({.folder = folder / "b", .speakers = 1, .utterances = 1, .rows = 1200, .seed = 1});
  EXPECT_FALSE(read_hdf5(folder / "b" / first, "array").values == exact.values);
}

TEST(Mock, ProbesAreNearerToTheirOwnSpeaker) {
  const ScratchFolder folder;
  mock({folder.path(), 5, 1, 1000, 30});
  const auto enrolled = scan({{folder / "enroll.csv"}});
  const auto probes = scan({{folder / "probe.csv"}});
  const auto means = [](const io::Inputs& inputs) {
    Matrix result(inputs.catalog().samples(), 30);
    const std::vector<double> values = all_values(inputs);
    for (std::size_t i = 0; i < values.size(); ++i) result(i / 30000, i % 30) += values[i] / 1000;
    return result;
  };
  const Matrix models = means(*enrolled);
  const Matrix tests = means(*probes);
  std::map<bool, std::vector<double>> distances;
  for (std::size_t i = 0; i < models.rows; ++i) {
    for (std::size_t j = 0; j < tests.rows; ++j) {
      double& sum = distances[enrolled->label(i) == probes->label(j)].emplace_back();
      for (std::size_t d = 0; d < 30; ++d) sum += (models(i, d) - tests(j, d)) * (models(i, d) - tests(j, d));
    }
  }
  const auto mean = [&](bool same) {
    return std::reduce(distances[same].begin(), distances[same].end()) / distances[same].size();
  };
  EXPECT_LT(mean(true), 0.7 * mean(false));
}

TEST(Mock, ReplacesOnlyAnEarlierMock) {
  const ScratchFolder folder;
  write_file(folder / "mine/train.csv", "precious");
  EXPECT_THAT(error_of([&] { mock({folder / "mine"}); }), Says({"mine/train.csv", "not from a mock"}));
  EXPECT_EQ(read_file(folder / "mine/train.csv"), "precious");

  mock({folder / "mock", 2, 2, 1, 1});
  write_file(folder / "mock/train/notes.txt", "precious");
  mock({folder / "mock", 1, 1, 1, 1});
  EXPECT_EQ(names_in(folder / "mock/train"), (Strings{"notes.txt", "spk0000-utt0000.h5"}));
}

TEST(Mock, ImpossibleSizesAreRefusedBeforeWriting) {
  const ScratchFolder folder;
  EXPECT_THROW(mock({folder.path(), 0}), UsageError);
  EXPECT_THROW(mock({folder.path(), limits::samples, 2, 1}), UsageError);
  EXPECT_THROW(mock({folder.path(), 2, 1, limits::rows}), UsageError);
  EXPECT_THROW(mock({folder.path(), 1, 1, 1, limits::columns + 1}), UsageError);
  EXPECT_THAT(error_of([&] {
                mock({folder.path(), 1, 1, limits::rows, limits::columns});
              }),
              Says({"has room for"}));
  EXPECT_EQ(names_in(folder.path()), Strings{});
}

}  // namespace
}  // namespace mixtide::testing
