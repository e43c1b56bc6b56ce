#include <sys/resource.h>

#include <csignal>

#include <mixtide/io/model_file.hpp>
#include <mixtide/limits.hpp>

#include "scanned.hpp"

namespace mixtide::testing {
namespace {

namespace fs = std::filesystem;

class Models : public ::testing::Test {
 protected:
  ScratchFolder folder_;
  fs::path file_ = folder_ / "model.h5";
  GmmModel bare_{{0.1, 0.9}, numbered({2, 3}, 1).matrix(), numbered({2, 3}, 2).matrix()};
  GmmModel gmm_{
      bare_.weights, bare_.means, bare_.covariances, {-3.3, -2.2}, {{"seed", "7"}, {"init", "é"}, {"x", ""}}};
  KMeansModel kmeans_{numbered({3, 2}).matrix(), {5, 0, 1e12}, {}, {{"seed", "0"}}};

  void write(const Model& model) const { io::write_model(model, io::OutputFile(file_)); }
  std::string model_error() const {
    return error_of([&] { io::read_model(file_); });
  }
  std::string start_error() const {
    return error_of([&] { io::read_start(file_); });
  }
};

TEST_F(Models, HaveTheDocumentedDatasetsAndReadBackExactly) {
  write(gmm_);
  EXPECT_EQ(read_hdf5(file_, "weights").values, gmm_.weights);
  EXPECT_EQ(read_hdf5(file_, "means").matrix(), gmm_.means);
  EXPECT_EQ(read_hdf5(file_, "covariances").matrix(), gmm_.covariances);
  EXPECT_EQ(read_hdf5(file_, "history").values, gmm_.history);
  EXPECT_EQ(io::read_model(file_), Model(gmm_));
  EXPECT_EQ(io::read_start(file_), io::StartingModel(bare_));
  const std::string bytes = read_file(file_);

  write(kmeans_);
  EXPECT_EQ(read_hdf5(file_, "centroids").matrix(), kmeans_.centroids);
  EXPECT_EQ(read_hdf5(file_, "counts").values, kmeans_.counts);
  EXPECT_EQ(io::read_model(file_), Model(kmeans_));
  EXPECT_EQ(io::read_start(file_), io::StartingModel(kmeans_.centroids));

  write(gmm_);
  EXPECT_TRUE(read_file(file_) == bytes);
}

TEST_F(Models, AFailedWriteLeavesTheEarlierModel) {
  write(kmeans_);
  rlimit usual{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
  const std::string message = error_of([&] { write(gmm_); });
  ::setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(message, Says({"cannot write", file_, "too large"}));

  gmm_.weights.pop_back();
  EXPECT_THAT(error_of([&] { write(gmm_); }), Says({file_, "weights"}));
  EXPECT_EQ(io::read_model(file_), Model(kmeans_));
  EXPECT_EQ(names_in(folder_.path()), Strings{"model.h5"});
}

TEST_F(Models, BadModelsAreNamed) {
  EXPECT_THAT(model_error(), Says({file_, "no such file"}));
  write_hdf5(file_, "data", numbered({2, 2}));
  EXPECT_THAT(model_error(), Says({file_, "not a mixtide model"}));
  write(gmm_);
  write_hdf5_attribute(file_, "format_version", io::model_format_version + 1);
  EXPECT_THAT(model_error(), Says({file_, "newer mixtide"}));
  EXPECT_THAT(start_error(), Says({file_, "newer mixtide"}));
  fs::resize_file(file_, fs::file_size(file_) - 8);
  EXPECT_THAT(model_error(), Says({file_, "truncated"}));
}

TEST_F(Models, StartsFromBareDatasets) {
  write_hdf5(file_, "means", StoredArray::of(bare_.means), {"<f4"});
  EXPECT_EQ(io::read_start(file_), io::StartingModel(bare_.means));
  write_hdf5(file_, "weights", {{2}, bare_.weights});
  EXPECT_THAT(start_error(), Says({file_, "/covariances", "missing"}));
  write_hdf5(file_, "variances", StoredArray::of(bare_.covariances));
  EXPECT_EQ(io::read_start(file_), io::StartingModel(bare_));
  write_hdf5(file_, "covariances", numbered({3, 2}));
  EXPECT_THAT(start_error(), Says({file_, "3 x 2", "2 x 3"}));
}

TEST_F(Models, StartsFromAnArray) {
  write_npy(file_, StoredArray::of(bare_.means), "<i2", true);
  EXPECT_EQ(io::read_start(file_), io::StartingModel(bare_.means));
  write_npy(file_, numbered({limits::components + 1, 1}));
  EXPECT_THAT(start_error(), Says({file_, "65536 components"}));
  write_npy(file_, numbered({0, 3}));
  EXPECT_THAT(start_error(), Says({file_, "(0, 3)"}));
  fs::remove(file_);
  write_hdf5(file_, "a", numbered({2, 2}));
  write_hdf5(file_, "b", numbered({2, 2}));
  EXPECT_THAT(start_error(), Says({file_, "not a starting model"}));
}

TEST_F(Models, StartsFromBob) {
  MIXTIDE_NEEDS_REFERENCE_DATA();
  const fs::path ubm = reference_data() / "bob/generated/ubm.h5";
  const GmmModel expected{read_hdf5(ubm, "weights").values, read_hdf5(ubm, "gaussians/means").matrix(),
                          read_hdf5(ubm, "gaussians/variances").matrix()};
  EXPECT_EQ(io::read_start(ubm), io::StartingModel(expected));

  const fs::path legacy = reference_data() / "bob/upstream_em/gmm_ML_legacy.hdf5";
  const auto model = std::get<GmmModel>(io::read_start(legacy));
  EXPECT_EQ(model.weights, read_hdf5(legacy, "m_weights").values);
  EXPECT_TRUE(std::ranges::equal(model.means.row(1), read_hdf5(legacy, "m_gaussians1/m_mean").values));
  EXPECT_TRUE(
      std::ranges::equal(model.covariances.row(0), read_hdf5(legacy, "m_gaussians0/m_variance").values));
}

}  // namespace
}  // namespace mixtide::testing
