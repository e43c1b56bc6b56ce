#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/graph.hpp>
#include <mixtide/mixtide.hpp>

#include "data.hpp"
#include "decoded_rows.hpp"
#include "graph_call.hpp"

namespace mixtide::app {

/// What a call will ask of memory and of the device, once the shape of its data is known.
struct Demand {
  engine::Needs needs = {};
  std::optional<algorithms::Workload> workload = {};  ///< Nothing if it uses no kernels.
  bool cache = false;                                 ///< Whether it makes several passes.
  Metric metric = Metric::euclidean;  ///< Under cosine, the datasets have rows of unit length.
};

/// One call on a session that works on data: a graph that begins scan -> plan, and continues with the stages
/// that its owner adds. A dry run skips those.
class Call {
 public:
  /// Is told the data and the rows in a block. Throws if the data does not suit.
  using Planner = std::function<Demand(const Data&, std::size_t block_rows)>;
  using Work = std::function<void(engine::Context&)>;

  /// Collective. The arguments outlive the call.
  Call(const Caller& caller, const Input& input, const RunOptions& run, Planner planner,
       ModelFile model_file = ModelFile::keep, ListUse use = {});

  /// Adds a stage after the last.
  void then(std::string name, Work work, bool exclusive = false);
  /// Collective, once. If a stage is stopped, every rank calls `on_stop`, which may throw something else.
  Report run(const std::function<void(const Stopped&)>& on_stop = {}) { return call_.run(on_stop); }

  /// For stages.
  const Data& data() const { return *data_; }
  const algorithms::Device& device() const { return *device_; }
  /// "the CPU", or the models of the cards.
  const std::string& processors() const { return processors_; }
  engine::Dataset& dataset() { return *dataset_; }
  /// Null unless the data has Parts::holdout.
  engine::Dataset* holdout() { return holdout_.get(); }
  algorithms::Workspace workspace(engine::Context& context) { return {context, *dataset_, *kernels_}; }
  /// RunOptions::output, on the first rank.
  const std::optional<io::OutputFile>& result_file() const { return call_.result_file(); }

 private:
  void scan(engine::Context& context);
  void plan(engine::Context& context);
  const engine::Source& prepared(const engine::Source& part, Metric metric);
  void report_plan(engine::Context& context);
  void announce_plan(engine::Context& context);

  Resources& resources_;
  const Input& input_;
  const RunOptions& run_;
  Planner planner_;
  ListUse use_;

  GraphCall call_;
  std::string processors_ = "the CPU";
  // Each of these outlives the next.
  std::unique_ptr<algorithms::Device> device_;
  std::unique_ptr<Data> data_;
  std::optional<DecodedRows> decoded_;
  std::vector<std::unique_ptr<engine::Source>> unit_rows_;
  std::unique_ptr<engine::Dataset> dataset_;
  std::unique_ptr<engine::Dataset> holdout_;
  std::unique_ptr<algorithms::Kernels> kernels_;
};

/// For messages: the file that the model came from, or else `otherwise`.
std::string model_name(const RunOptions& run, const std::string& otherwise);

}  // namespace mixtide::app
