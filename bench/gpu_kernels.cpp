// Times the GPU kernels alone, on float32 rows that lie in the first card's memory.

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/core/demangle.hpp>
#include <boost/program_options.hpp>
#include <functional>
#include <iostream>
#include <map>
#include <random>

#include <mixtide/error.hpp>
#include <mixtide/gpu/program.hpp>
#include <mixtide/io/inputs.hpp>

#include "device/arguments.hpp"

namespace {

using namespace mixtide;
using algorithms::Moments;

struct Settings {
  std::size_t columns = 60;
  std::size_t components = 2048;
  std::size_t batch_blocks = 0;
  std::string data;
  std::string tier;
  bool float64 = false;
};

void check(int status) {
  if (status != cudaSuccess) throw Error(cudaGetErrorString(static_cast<cudaError_t>(status)));
}

std::shared_ptr<void> allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

std::shared_ptr<CUevent_st> mark() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event));
  check(cudaEventRecord(event));
  return {event, cudaEventDestroy};
}

double milliseconds_of(const std::function<void()>& work) {
  const auto start = mark();
  work();
  const auto stop = mark();
  float milliseconds = 0;
  check(cudaEventSynchronize(stop.get()));
  check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()));
  return milliseconds;
}

template <class... Arguments>
std::string kernel_name(gpu::kernels::List<Arguments...> /*kernels*/, std::uint32_t kernel) {
  const std::string name = boost::core::demangle(std::array{typeid(Arguments).name()...}.at(kernel));
  const std::string bare = name.substr(std::string_view("mixtide::gpu::kernels::").size());
  return bare.substr(0, bare.find("<("));
}

class Queue final : public gpu::Launcher {
 public:
  void launch(const gpu::Launch& launch) override {
    const auto start = [&] { check(gpu::launch_on_stream(launch, nullptr)); };
    if (times == nullptr) return start();
    (*times)[launch.kernel] += milliseconds_of(start);
  }

  std::map<std::uint32_t, double>* times = nullptr;  ///< If set, each launch is waited for and timed.
};

/// Overlapping clusters of unit variance, with up to 200 rows each.
std::vector<float> synthetic_rows(const Settings& settings) {
  std::mt19937 generator(1);
  std::normal_distribution<float> normal;
  std::vector<float> means(settings.components * settings.columns);
  for (float& mean : means) mean = 0.7F * normal(generator);
  std::vector<float> values(
      std::min(200 * means.size(), (std::size_t{1} << 25) / settings.columns * settings.columns));
  for (std::size_t at = 0; at < values.size(); at += settings.columns) {
    const float* mean = &means[generator() % settings.components * settings.columns];
    for (std::size_t d = 0; d < settings.columns; ++d) values[at + d] = mean[d] + normal(generator);
  }
  return values;
}

/// Also sets the number of columns.
std::vector<float> stored_rows(Settings& settings) {
  engine::Runtime runtime(std::uint64_t{1} << 30, 1);
  engine::Job job{runtime};
  engine::Communicator alone;
  engine::Context context(job, alone);
  const auto inputs = io::scan_inputs(context, {.paths = {settings.data}});
  const engine::Catalog& catalog = inputs->catalog();
  if (catalog.type() != engine::ElementType::float32) throw Error("--data must hold float32");
  settings.columns = catalog.columns();
  std::vector<float> values(catalog.rows() * catalog.columns());
  const auto reader = inputs->open();
  std::span<float> rest(values);
  for (std::size_t entry = 0; entry < catalog.entries(); ++entry) {
    const std::uint64_t rows = catalog.entry_rows(entry).size();
    reader->read(entry, {0, rows}, std::as_writable_bytes(rest.first(rows * settings.columns)));
    rest = rest.subspan(rows * settings.columns);
  }
  return values;
}

/// One batch of rows, which repeats the given ones, and the memory to run programs on it.
class Bench {
 public:
  Bench(const gpu::Target& target, std::size_t blocks, const std::vector<float>& values)
      : rows_(blocks * target.workload.block_rows), sizes_(gpu::footprint(target, blocks)) {
    std::vector<float> batch(rows_ * target.workload.columns);
    for (std::size_t i = 0; i < batch.size(); ++i) batch[i] = values[i % values.size()];
    data_ = allocate(batch.size() * sizeof(float));
    check(cudaMemcpy(data_.get(), batch.data(), batch.size() * sizeof(float), cudaMemcpyDefault));
  }

  engine::ExactSums sums(const gpu::Program& program) {
    load(program);
    enqueue(program);
    std::vector<std::int64_t> words(program.accumulator().agreed_offset());
    check(cudaMemcpy(words.data(), accumulator_.get(), words.size() * sizeof words[0], cudaMemcpyDefault));
    return program.read(words);
  }

  /// The median of five runs of 0.1 s, then the share of each kernel that takes over 1 %.
  void report(std::string_view name, const gpu::Program& program) {
    load(program);
    enqueue(program);
    const int batches = 1 + static_cast<int>(100 / milliseconds_of([&] { enqueue(program); }));
    std::array<double, 5> times{};
    for (double& time : times) {
      time = milliseconds_of([&] {
        for (int i = 0; i < batches; ++i) enqueue(program);
      });
    }
    std::ranges::sort(times);
    const double batch_time = times[2] / batches;
    fmt::print("{:<10} {:8.1f} M rows/s ", name, static_cast<double>(rows_) / batch_time / 1e3);

    std::map<std::uint32_t, double> by_kernel;
    queue_.times = &by_kernel;
    enqueue(program);
    queue_.times = nullptr;
    for (const auto& [kernel, time] : by_kernel) {
      if (time > batch_time / 100)
        fmt::print(" {} {:.2f}", kernel_name(gpu::kernels::AllKernels{}, kernel), time);
    }
    fmt::print(" ms\n");
  }

  std::size_t rows() const { return rows_; }
  static constexpr std::size_t posteriors = 5;

 private:
  void load(const gpu::Program& program) {
    check(cudaMemcpy(parameters_.get(), program.parameters().data(), program.parameters().size(),
                     cudaMemcpyDefault));
    check(cudaMemset(accumulator_.get(), 0, sizes_.accumulator));
  }

  void enqueue(const gpu::Program& program) {
    program.enqueue(
        queue_, {parameters_.get(), accumulator_.get(), scratch_.get()},
        {data_.get(),
         engine::ElementType::float32,
         rows_,
         {static_cast<std::int32_t*>(assignments_.get()), static_cast<double*>(scores_.get()),
          static_cast<float*>(posteriors_.get()), static_cast<std::int32_t*>(components_.get())}});
  }

  std::size_t rows_;
  gpu::Footprint sizes_;
  Queue queue_;
  std::shared_ptr<void> data_;
  std::shared_ptr<void> parameters_ = allocate(sizes_.parameters);
  std::shared_ptr<void> accumulator_ = allocate(sizes_.accumulator);
  std::shared_ptr<void> scratch_ = allocate(sizes_.scratch);
  std::shared_ptr<void> assignments_ = allocate(rows_ * sizeof(std::int32_t));
  std::shared_ptr<void> scores_ = allocate(rows_ * sizeof(double));
  std::shared_ptr<void> posteriors_ = allocate(rows_ * posteriors * sizeof(float));
  std::shared_ptr<void> components_ = allocate(rows_ * posteriors * sizeof(std::int32_t));
};

/// Five steps each of k-means and EM, so that the guards meet a realistic model.
GmmModel train(Bench& bench, const gpu::Target& target, const std::vector<float>& values) {
  const std::size_t count = target.workload.components;
  const std::size_t columns = target.workload.columns;
  const std::size_t rows = std::min(bench.rows(), values.size() / columns);
  GmmModel model{std::vector(count, 1.0), Matrix(count, columns), Matrix(count, columns, 1)};
  for (std::size_t k = 0; k < count; ++k) {
    std::copy_n(&values[k * rows / count * columns], columns, model.means.row(k).begin());
  }
  for (int step = 0; step < 10; ++step) {
    const auto program = step < 5 ? gpu::cluster_sums_program(target, model.means, Moments::second)
                                  : gpu::mixture_sums_program(target, model, Moments::second, {});
    const engine::ExactSums sums = bench.sums(*program);
    const algorithms::SumLayout layout = program->sums();
    for (std::size_t k = 0; k < count; ++k) {
      const double weight = sums[layout.count(k)];
      model.weights[k] = weight / static_cast<double>(bench.rows());
      // Components with few distinct rows keep their variances.
      const bool enough = model.weights[k] * static_cast<double>(rows) > 10;
      for (std::size_t d = 0; d < columns && weight > 0; ++d) {
        const double shift = sums[layout.first(k, d)] / weight;
        model.means(k, d) += shift;
        if (enough)
          model.covariances(k, d) = std::max(sums[layout.second(k, d)] / weight - shift * shift, 5e-4);
      }
    }
  }
  return model;
}

void run(Settings settings) {
  const std::array<std::string_view, 3> tiers{"plain", "mma", "wgmma"};
  gpu::Tier tier = gpu::Tier::plain;
  check(gpu::load_kernels(tier));
  if (!settings.tier.empty()) {
    const auto wanted = std::ranges::find(tiers, settings.tier) - tiers.begin();
    if (wanted > static_cast<int>(tier)) throw Error("this card has no tier " + settings.tier);
    tier = static_cast<gpu::Tier>(wanted);
  }
  const std::vector<float> values = settings.data.empty() ? synthetic_rows(settings) : stored_rows(settings);
  const std::size_t count = settings.components;
  const gpu::Target target{
      {settings.columns, engine::default_block_rows(settings.columns), count, count, count, Bench::posteriors,
       settings.float64 ? Precision::float64 : Precision::float32},
      tier};
  const std::size_t blocks =
      settings.batch_blocks > 0 ? settings.batch_blocks : gpu::preferred_batch_blocks(target);
  Bench bench(target, blocks, values);
  const GmmModel model = train(bench, target, values);

  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, 0));
  fmt::print("{}, {}, {}, D={}, K={}, {} rows in a batch\n", card.name,
             settings.float64 ? "float64" : tiers[static_cast<int>(tier)],
             settings.data.empty() ? "synthetic" : "files", settings.columns, count, bench.rows());
  bench.report("EM", *gpu::mixture_sums_program(target, model, Moments::second, {}));
  bench.report("scores", *gpu::mixture_scores_program(target, model, 0));
  bench.report("top 5", *gpu::mixture_scores_program(target, model, Bench::posteriors));
  bench.report("k-means", *gpu::cluster_sums_program(target, model.means, Moments::first));
  bench.report("columns", *gpu::column_program(target, model.means.row(0)));
}

}  // namespace

int main(int count, char** arguments) try {
  namespace po = boost::program_options;
  Settings settings;
  po::options_description options("Times the GPU kernels on rows in device memory");
  auto add = options.add_options();
  add("help", "show this text");
  add("columns,d", po::value(&settings.columns), "of the synthetic rows (60)");
  add("components,k", po::value(&settings.components), "of the model (2048)");
  add("data", po::value(&settings.data), "a file or folder of float32 rows, in place of synthetic ones");
  add("tier", po::value(&settings.tier), "plain, mma or wgmma (the card's best)");
  add("float64", po::bool_switch(&settings.float64), "compute in float64");
  add("batch-blocks", po::value(&settings.batch_blocks), "blocks in a batch (as mixtide chooses)");
  po::variables_map given;
  po::store(po::parse_command_line(count, arguments, options), given);
  po::notify(given);
  if (given.count("help") > 0) {
    std::cout << options;
    return 0;
  }
  if (settings.columns == 0 || settings.components < Bench::posteriors) {
    throw Error("there must be a column and five components");
  }
  run(settings);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "gpu_kernels: " << error.what() << '\n';
  return 1;
}
