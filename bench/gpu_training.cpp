// Whole training iterations on one card, through the public API. Prints lines of a name and a whole number.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>

#include <mixtide/engine/trace.hpp>
#include <mixtide/gpu/driver.hpp>
#include <mixtide/mixtide.hpp>

namespace {

using namespace mixtide;

constexpr std::size_t iterations = 6;

struct Problem {
  std::size_t rows;
  std::size_t columns;
  GmmModel model;
  std::vector<float> values;
};

/// Overlapping components, as in gpu_torch.py. The rows repeat only after far more than a card's caches hold.
Problem make_problem(std::size_t rows, std::size_t columns, std::size_t components) {
  std::mt19937_64 random(1);
  std::normal_distribution<float> normal;
  std::uniform_real_distribution<double> variance(0.5, 1.5);
  GmmModel model{std::vector(components, 1.0 / static_cast<double>(components)), Matrix(components, columns),
                 Matrix(components, columns)};
  for (double& mean : model.means.values) mean = 0.5 * normal(random);
  for (double& value : model.covariances.values) value = variance(random);

  std::vector<float> values;
  values.reserve(rows * columns);
  const std::size_t distinct = std::min(rows, (std::size_t{1} << 26) / columns);
  for (std::size_t row = 0; row < distinct; ++row) {
    const std::size_t k = random() % components;
    for (std::size_t d = 0; d < columns; ++d) {
      values.push_back(
          static_cast<float>(model.means(k, d) + std::sqrt(model.covariances(k, d)) * normal(random)));
    }
  }
  values.resize(rows * columns);
  for (std::size_t i = distinct * columns; i < values.size(); ++i) values[i] = values[i - distinct * columns];
  return {rows, columns, std::move(model), std::move(values)};
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

/// Bytes a second from pinned memory to the card, in large copies with nothing else going on.
double copy_rate(gpu::Driver& driver) {
  constexpr std::size_t bytes = std::size_t{256} << 20;
  void* host = driver.allocate(0, gpu::Place::pinned, bytes);
  void* device = driver.allocate(0, gpu::Place::device, bytes);
  if (host == nullptr || device == nullptr) throw Error("there is no memory to time copies with");
  std::memset(host, 1, bytes);
  const auto stream = driver.make_stream(0);
  std::vector<double> seconds;
  for (int copy = 0; copy < 15; ++copy) {
    const engine::Stopwatch clock;
    stream->upload(device, host, bytes);
    while (!stream->idle()) {
    }
    seconds.push_back(clock.seconds());
  }
  driver.release(0, gpu::Place::device, device);
  driver.release(0, gpu::Place::pinned, host);
  return bytes / median(seconds);
}

void print(std::string_view name, double figure) {
  fmt::print("{} {:.0f}\n", name, figure);
  std::fflush(stdout);
}

/// `train` takes a session, an input and run options.
template <class Train>
void measure(const std::string& name, const Problem& problem, Train train) {
  const Input input{Array{problem.values.data(), problem.rows, problem.columns}};
  const auto rate = [&](std::uint64_t gpu_memory) {
    Session session({.device = DeviceChoice::gpu, .gpu_memory = gpu_memory});
    return static_cast<double>(problem.rows) / median(train(session, input, RunOptions()).iteration_seconds);
  };
  Session planner({.device = DeviceChoice::gpu});
  const std::vector<GpuPlan> plans = train(planner, input, RunOptions{.dry_run = true}).report.gpus;
  if (plans.size() != 1) throw Error("choose one card with CUDA_VISIBLE_DEVICES");
  std::uint64_t uncached = 0;
  std::uint64_t cached = 0;
  for (const Reservation& one : plans[0].reservations)
    (one.name.starts_with("block cache") ? cached : uncached) += one.bytes;
  if (cached < problem.values.size() * sizeof(float))
    throw Error("the rows do not fit on the card; give fewer");

  print(name + "_resident", rate(0));
  print(name + "_streamed", rate(uncached));
  print(name + "_device_bytes", static_cast<double>(uncached));
}

}  // namespace

int main(int count, char** words) try {
  if (count != 4) throw UsageError("usage: gpu_training ROWS COLUMNS COMPONENTS");
  const auto driver = gpu::cuda_driver();
  driver->cards();
  const Problem problem = make_problem(std::stoull(words[1]), std::stoull(words[2]), std::stoull(words[3]));
  const double bytes_per_second = copy_rate(*driver);
  print("copy_bytes", bytes_per_second);
  print("copy", bytes_per_second / static_cast<double>(problem.columns * sizeof(float)));
  measure("em", problem, [&](Session& session, const Input& input, const RunOptions& run) {
    return session.train_gmm(input, {.init = problem.model, .iterations = iterations, .tolerance = 0}, run);
  });
  measure("kmeans", problem, [&](Session& session, const Input& input, const RunOptions& run) {
    return session.train_kmeans(input,
                                {.init = problem.model.means, .iterations = iterations, .tolerance = 0}, run);
  });
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "gpu_training: {}\n", error.what());
  return 1;
}
