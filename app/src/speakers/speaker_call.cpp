#include "speaker_call.hpp"

#include <fmt/format.h>

namespace mixtide::app {
namespace {

std::vector<std::filesystem::path> joined(std::vector<std::filesystem::path> paths, const Files& files) {
  paths.insert(paths.end(), files.paths.begin(), files.paths.end());
  return paths;
}

}  // namespace

SpeakerCall::SpeakerCall(const Caller& caller, const Background& ubm, const Files& files,
                         const RunOptions& run, ListUse use, std::vector<std::filesystem::path> other_inputs)
    : resources_(caller.resources),
      ubm_(ubm),
      files_(files),
      run_(run),
      use_(std::move(use)),
      block_rows_(resources_.block_rows > 0 ? resources_.block_rows
                                            : engine::default_block_rows(ubm.model.means.columns)),
      call_(caller, run, joined(std::move(other_inputs), files)) {
  if (!files.row_weights.empty()) throw UsageError("--row-weights does not apply to stats, enroll or score");
}

Report SpeakerCall::run(const Steps& steps) {
  const auto scan = [&](engine::Context& context) {
    utterances_.emplace(context, files_, run_, use_).require_kind_of(ubm_);
  };
  const auto work = [&](engine::Context& context) {
    if (run_.dry_run) return;
    steps.work(context);
    if (const Data* data = utterances_->features()) data->warn_of_retries(context);
  };
  engine::Graph& graph = call_.graph();
  const engine::StageId scanned = graph.add({"scan", scan});
  const engine::StageId planned =
      graph.add({"plan", [&](engine::Context& context) { plan(context, steps); }, {scanned}});
  graph.add({steps.name, work, {planned}, {}, steps.exclusive});
  return call_.run();
}

void SpeakerCall::plan(engine::Context& context, const Steps& steps) {
  const algorithms::Workload workload{.columns = ubm_.model.means.columns,
                                      .block_rows = block_rows_,
                                      .components = ubm_.model.means.rows,
                                      .precision = ubm_.precision};
  device_ = resources_.devices().choose(context, workload, false);
  needs_ = utterances_->needs();
  needs_.insert(needs_.end(),
                {{"background model", (ubm_.widened ? 2 : 1) * algorithms::SampleSums::bytes(ubm_.model)},
                 device_->sample_need(workload),
                 Summer::need(ubm_.model, block_rows_),
                 Resources::thread_need()});
  if (context.trace() != nullptr) needs_.push_back({"trace", engine::Trace::bytes});
  engine::Needs all = steps.prepare(context);
  all.insert(all.begin(), needs_.begin(), needs_.end());
  context.ranks().together([&] {
    plan_ = context.budget().plan(all, resources_.runtime().threads());
    kernels_ = device_->bind_samples(workload, plan_.threads);
  });
  for (std::size_t worker = 0; worker < kernels_->workers(); ++worker)
    summers_.emplace_back(*kernels_, worker, ubm_.model, block_rows_);

  Report& report = call_.report();
  utterances_->report_shape(report);
  report.block_rows = block_rows_;
  call_.report_plan(context, threads(), device_->kind());
  if (!run_.dry_run) context.note(describe_plan(report, *device_));
}

}  // namespace mixtide::app
