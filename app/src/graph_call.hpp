#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include <mixtide/engine/graph.hpp>
#include <mixtide/mixtide.hpp>

#include "outputs.hpp"
#include "resources.hpp"

namespace mixtide::app {

/// Who makes a call: the user of a session, or a stage of a larger call.
struct Caller {
  Resources& resources;
  /// The call then runs on that stage's ranks, with its observer, trace, stop token and time limit.
  engine::Context* stage = nullptr;
};

/// The graph of one call on a session, with what every call has: proven outputs, a watch for stalls, a time
/// limit, a trace, and a report of its costs.
class GraphCall {
 public:
  /// Collective. No output may overwrite one of the `inputs`. `run` outlives the call.
  GraphCall(const Caller& caller, const RunOptions& run, std::vector<std::filesystem::path> inputs,
            ModelFile model_file = ModelFile::keep);

  engine::Graph& graph() { return graph_; }
  /// Collective, once. If a stage is stopped, every rank calls `on_stop`, which may throw something else.
  Report run(const std::function<void(const Stopped&)>& on_stop = {});

  /// For stages to fill in the shape of the data.
  Report& report() { return report_; }
  /// Collective, once memory is planned. Reports the ranks, the threads and the reservations.
  void report_plan(engine::Context& context, std::size_t threads, const std::string& device = "cpu");
  /// RunOptions::output, on the first rank.
  const std::optional<io::OutputFile>& result_file() const { return outputs_.result; }

 private:
  void run_in(engine::Job& job, const std::function<void(const Stopped&)>& on_stop);

  Caller caller_;
  const RunOptions& run_;
  std::vector<std::filesystem::path> inputs_;
  ModelFile model_file_;
  engine::Communicator ranks_;
  engine::Graph graph_;
  Report report_;
  Outputs outputs_;
};

/// Collective.
std::uint64_t sum_over(engine::Communicator& ranks, std::uint64_t value);
std::uint64_t max_over(engine::Communicator& ranks, std::uint64_t value);

/// One line on the shape of the data and where the call runs.
std::string describe_plan(const Report& report, const algorithms::Device& device);

/// "1 row", "2 rows".
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace mixtide::app
