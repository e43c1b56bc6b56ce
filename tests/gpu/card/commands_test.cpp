// Whole commands from files, alone and under mpirun. They also run with --device cpu in the card's place,
// which proves a bundle's MPI and HDF5 on a host without a card.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "card.hpp"
#include "support/arrays.hpp"
#include "support/oracle.hpp"
#include "support/scratch.hpp"

namespace mixtide::testing {
namespace {

using Json = nlohmann::json;

class Commands : public ::testing::TestWithParam<std::string> {
 protected:
  /// Runs the mixtide that lies beside this program, in the scratch folder.
  Json mixtide(const std::string& arguments, int ranks = 1) const {
    const std::filesystem::path program =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("mixtide");
    setenv("FOLDER", folder_.path().c_str(), 1);
    setenv("PROGRAM", program.c_str(), 1);
    const std::string launcher =
        ranks == 1 ? ""
                   : "mpirun --allow-run-as-root --oversubscribe --bind-to none -np " + std::to_string(ranks);
    const std::string command =
        R"(cd "$FOLDER" && )" + launcher + R"( "$PROGRAM" )" + arguments + " --json --quiet > out.json";
    if (std::system(command.c_str()) != 0) throw std::runtime_error("failed: mixtide " + arguments);
    return Json::parse(std::ifstream(folder_ / "out.json"));
  }

  GmmModel model(const char* name) const { return std::get<GmmModel>(Session().load_model(folder_ / name)); }
  std::vector<double> numbers(const char* file, const char* name) const {
    return read_hdf5(folder_ / file, name).values;
  }

  ScratchFolder folder_;
};

TEST_P(Commands, AgreeWithTheCpuAloneAndAsTwoRanks) {
  const bool gpu = GetParam() == "gpu";
  if (gpu) MIXTIDE_NEEDS_A_CARD();
  const std::string device = " --device " + GetParam();
  mixtide(std::string("mock data --speakers 20 --utterances 10 --rows ") + (gpu ? "1000" : "50"));
  const std::string train =
      std::string("gmm data/train.csv --kmeans-iterations 3 --iterations 5 --tolerance 0 -k ") +
      (gpu ? "128" : "8");

  const Json on_cpu = mixtide(train + " -o cpu.h5 --device cpu");
  const Json alone = mixtide(train + " -o alone.h5 --memory 512M --threads 4" + device);
  const Json shared = mixtide(train + " -o shared.h5 --gpu-memory 64M" + device, 2);
  EXPECT_EQ(alone["device"], GetParam());
  EXPECT_EQ(shared["device"], GetParam());
  EXPECT_EQ(shared["ranks"], 2);
  EXPECT_LE(alone["peak_memory_bytes"], 512 << 20);
  EXPECT_TRUE(model("shared.h5") == model("alone.h5"));
  EXPECT_NEAR(alone["log_likelihood"], on_cpu["log_likelihood"], 1e-3);

  const std::string step = "gmm data/train.csv --init cpu.h5 --iterations 1";
  mixtide(step + " -o step-cpu.h5 --device cpu --precision double");
  mixtide(step + " -o step.h5" + device);
  const double step_error = oracle::model_error(model("step.h5"), model("step-cpu.h5"), on_cpu["rows"]);
  EXPECT_LT(step_error, 1e-4);

  const std::string predict = "predict cpu.h5 data/train.csv --posteriors 3";
  mixtide(predict + " -o rows-cpu.h5 --device cpu --precision double");
  mixtide(predict + " -o rows-alone.h5" + device);
  mixtide(predict + " -o rows-shared.h5" + device, 2);
  for (const char* name : {"assignments", "log_likelihood", "posteriors", "posterior_components"}) {
    EXPECT_TRUE(numbers("rows-shared.h5", name) == numbers("rows-alone.h5", name)) << name;
  }
  for (const char* name : {"log_likelihood", "posteriors"}) {
    EXPECT_TRUE(
        std::ranges::equal(numbers("rows-alone.h5", name), numbers("rows-cpu.h5", name),
                           [](double found, double expected) { return std::fabs(found - expected) < 5e-3; }))
        << name;
  }
  std::printf(
      "figure: --device %s: log-likelihood %.6f (CPU %.6f), one step within %.1e of float64, peak host "
      "memory %d MiB\n",
      GetParam().c_str(), alone["log_likelihood"].get<double>(), on_cpu["log_likelihood"].get<double>(),
      step_error, alone["peak_memory_bytes"].get<int>() >> 20);

  mixtide("enroll cpu.h5 data/enroll.csv -o speakers-cpu.h5 --device cpu --precision double");
  mixtide("enroll cpu.h5 data/enroll.csv -o speakers-alone.h5" + device);
  mixtide("enroll cpu.h5 data/enroll.csv -o speakers-shared.h5" + device, 2);
  EXPECT_TRUE(numbers("speakers-shared.h5", "means") == numbers("speakers-alone.h5", "means"));
  EXPECT_TRUE(
      std::ranges::equal(numbers("speakers-alone.h5", "means"), numbers("speakers-cpu.h5", "means"),
                         [](double found, double expected) { return std::fabs(found - expected) < 5e-3; }));

  const Json doctor = mixtide("doctor", 2);
  EXPECT_EQ(doctor["ranks"], 2);
  EXPECT_EQ(doctor["binding"].size(), 2);
  EXPECT_THAT(doctor["gpus"].at(0).get<std::string>(),
              ::testing::StartsWith(why_no_card().empty() ? "GPU 0" : "none: "));
}

INSTANTIATE_TEST_SUITE_P(Card, Commands, ::testing::Values("cpu", "gpu"),
                         [](const auto& one) { return one.param; });

}  // namespace
}  // namespace mixtide::testing
