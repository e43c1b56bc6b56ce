#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "../graph_call.hpp"
#include "summer.hpp"

namespace mixtide::app {

/// A call that takes statistics of utterances under a background model: scan -> plan -> one stage of work.
class SpeakerCall {
 public:
  struct Steps {
    /// Collective, once the utterances are known. Throws if they do not suit; else gives what `work` holds.
    std::function<engine::Needs(engine::Context&)> prepare;
    std::string name;
    std::function<void(engine::Context&)> work;  ///< A dry run skips it.
    bool exclusive = false;
  };

  /// Collective. The arguments outlive the call. No output may overwrite the `other_inputs` either.
  SpeakerCall(const Caller& caller, const Background& ubm, const Files& files, const RunOptions& run,
              ListUse use, std::vector<std::filesystem::path> other_inputs = {});

  /// Collective, once.
  Report run(const Steps& steps);

  /// For `prepare` and `work`.
  const Background& ubm() const { return ubm_; }
  const Utterances& utterances() const { return *utterances_; }
  std::size_t block_rows() const { return block_rows_; }
  /// What it will reserve besides the result of `prepare`.
  const engine::Needs& own_needs() const { return needs_; }

  /// For `work`.
  std::size_t threads() const { return summers_.size(); }
  Summer& summer(std::size_t worker) { return summers_[worker]; }
  const std::optional<io::OutputFile>& result_file() const { return call_.result_file(); }

 private:
  void plan(engine::Context& context, const Steps& steps);

  Resources& resources_;
  const Background& ubm_;
  const Files& files_;
  const RunOptions& run_;
  ListUse use_;
  std::size_t block_rows_;
  GraphCall call_;
  engine::Needs needs_;
  // Each of these outlives the next.
  engine::Budget::Plan plan_;
  std::optional<Utterances> utterances_;
  std::unique_ptr<algorithms::Device> device_;
  std::unique_ptr<algorithms::SampleKernels> kernels_;
  std::deque<Summer> summers_;
};

}  // namespace mixtide::app
