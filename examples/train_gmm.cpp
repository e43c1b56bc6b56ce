// Trains a Gaussian mixture through the C++ API, saves it, and scores other data with it.
//
//   mixtide mock data
//   mpirun -np 2 ./train_gmm data/train.csv data/probe.csv ubm.h5

#include <exception>
#include <iomanip>
#include <iostream>

#include <mixtide/mixtide.hpp>

namespace {

class Log : public mixtide::Observer {
 public:
  void message(mixtide::Severity severity, std::string_view text) override {
    if (severity != mixtide::Severity::detail) std::cerr << text << '\n';
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: train_gmm TRAINING_INPUT TEST_INPUT MODEL\n";
    return 2;
  }
  // Under mpirun every rank runs all of this, and gets the same results or the same exception.
  mixtide::Session session({.memory = 256 << 20});
  try {
    Log log;
    const mixtide::Trained<mixtide::GmmModel> trained =
        session.train_gmm({mixtide::Files{.paths = {argv[1]}}}, {.components = 16, .iterations = 10},
                          {.observer = &log, .output = argv[3]});
    const mixtide::Prediction tested = session.predict(trained.model, {mixtide::Files{.paths = {argv[2]}}});
    if (session.rank() == 0) {
      std::cout << std::setprecision(17) << "training " << trained.score << "\ntest " << tested.score << '\n';
    }
  } catch (const std::exception& error) {
    if (session.rank() == 0) std::cerr << error.what() << '\n';
    return 1;
  }
}
