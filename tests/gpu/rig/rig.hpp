#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <mixtide/gpu/gpus.hpp>
#include <mixtide/mixtide.hpp>

/// What the tests on fake cards and those on real ones share.
namespace mixtide::testing {

/// A session whose GPUs are the driver's. Blocks have `block_rows` rows, or their usual size if that is 0.
Session session_on(const std::shared_ptr<gpu::Driver>& driver, const SessionOptions& options,
                   std::size_t block_rows = 0, std::size_t batch_blocks = 0);

/// The matrix must outlive it.
Input input_of(const Matrix& rows);

/// What a card's plan holds beside its cache, and in it.
std::uint64_t fixed_bytes(const GpuPlan& plan);
std::uint64_t cache_bytes(const GpuPlan& plan);

/// The message of the Error that `work` throws; empty if it throws none.
std::string error_of(const std::function<void()>& work);

class Warnings : public Observer {
 public:
  void message(Severity severity, std::string_view text) override {
    if (severity == Severity::warning) all.emplace_back(text);
  }
  std::vector<std::string> all;
};

struct ByRow {
  std::vector<std::int32_t> assignments;
  std::vector<double> scores;
  std::vector<float> posteriors;
  std::vector<std::int32_t> components;
  bool operator==(const ByRow&) const = default;
};

/// The results of one pass of each kernel.
struct Passes {
  std::vector<double> columns, clusters, mixture;  ///< In algorithms::SumLayout.
  ByRow nearest, scored;
  bool operator==(const Passes&) const = default;
};

struct PassSetup {
  const Matrix& rows;
  const GmmModel& model;
  std::size_t block_rows = 0;
  std::size_t posteriors = 2;
  bool as_float32 = false;  ///< How the rows are stored.
  Precision precision = Precision::float32;
};

/// Collective. Ranks that are threads fill one and the same `results`.
void run_passes(engine::Context& context, algorithms::Device& device, const PassSetup& setup,
                Passes& results);

}  // namespace mixtide::testing
