#include <fmt/format.h>
#include <fmt/ranges.h>

#include <mixtide/io/split_files.hpp>

#include "graph_call.hpp"

namespace mixtide {
namespace {

/// The graph scan -> plan -> split.
class Splitting {
 public:
  Splitting(app::Resources& resources, const Input& input, const SplitOptions& options, const RunOptions& run)
      : resources_(resources),
        input_(input),
        options_(options),
        run_(run),
        call_({resources}, run, app::paths_of(input)) {}

  Split run() {
    engine::Graph& graph = call_.graph();
    const engine::StageId scanned = graph.add({"scan", [this](engine::Context& context) { scan(context); }});
    const engine::StageId planned =
        graph.add({"plan", [this](engine::Context& context) { plan(context); }, {scanned}});
    graph.add({"split", [this](engine::Context& context) { write(context); }, {planned}, {}, true});
    Report report = call_.run();
    return {spec_.type, checksum_, std::move(report)};
  }

 private:
  void scan(engine::Context& context) {
    data_.emplace(context, input_, run_, app::ListUse{.takes_holdout = true});
    if (!context.ranks().is_root()) return;
    app::keep_outputs_off(*data_, run_);
    std::vector<std::filesystem::path> taken = app::paths_of(input_);
    taken.insert(taken.end(), {run_.graph, run_.trace});
    for (const auto& [option, path] :
         {std::pair("--train", options_.train), std::pair("--test", options_.test)}) {
      app::prove_further_output(option, path, taken, &*data_);
      io::require_hdf5_name(option, path);
      taken.push_back(path);
      if (!run_.dry_run) locks_.emplace_back(path);
    }
  }

  io::SplitPart part(const std::filesystem::path& path, const engine::View& rows, bool held) const {
    Provenance attributes = data_->parts().provenance;
    if (held) {
      attributes["part"] = "holdout";
      std::erase_if(attributes, [](const auto& entry) { return entry.first.starts_with("subsample"); });
    }
    attributes["shuffle"] = options_.shuffle ? "yes" : "no";
    if (!data_->front_end().empty()) attributes[io::front_end_attribute] = data_->front_end();
    return {path, &rows, std::move(attributes)};
  }

  void plan(engine::Context& context) {
    const app::Parts& parts = data_->parts();
    const std::vector<std::string> types = data_->stored_types();
    spec_ = {
        {part(options_.train, parts.used.value(), false), part(options_.test, parts.holdout.value(), true)},
        io::split_type(types, data_->catalog().type())};
    spec_.column_names = data_->column_names();
    if (options_.shuffle) spec_.shuffle = app::shuffle_random(app::view_of(input_));
    if (types != std::vector{spec_.type})
      context.warn(fmt::format("the samples are stored as {}, and are written as {}",
                               fmt::join(types, " and "), spec_.type));

    engine::Needs needs = data_->source().needs();
    for (engine::Need& need : io::split_needs(spec_, context.ranks().size()))
      needs.push_back(std::move(need));
    needs.insert(needs.end(), {data_->holdout_need(), app::Resources::thread_need()});
    if (context.trace() != nullptr) needs.push_back({"trace", engine::Trace::bytes});
    context.ranks().together([&] {
      plan_ = context.budget().plan(needs, resources_.runtime().threads());
      if (context.ranks().is_root()) io::require_disk_space(spec_);
    });
    data_->report_shape(call_.report());
    call_.report_plan(context, plan_.threads);
  }

  void write(engine::Context& context) {
    if (run_.dry_run) return;
    const Report& report = call_.report();
    context.note(fmt::format("{} to {} and {} to {}; {} x {}", app::counted(report.rows, "row"),
                             options_.train.string(), report.holdout_rows, options_.test.string(),
                             app::counted(report.ranks, "rank"), app::counted(report.threads, "thread")));
    checksum_ = io::write_split(context, spec_, plan_.threads);
    data_->warn_of_retries(context);
  }

  app::Resources& resources_;
  const Input& input_;
  const SplitOptions& options_;
  const RunOptions& run_;
  app::GraphCall call_;
  std::optional<app::Data> data_;
  std::vector<io::OutputLock> locks_;
  io::SplitSpec spec_;
  engine::Budget::Plan plan_;
  std::uint64_t checksum_ = 0;
};

}  // namespace

Split Session::split(const Input& input, const SplitOptions& options, const RunOptions& run) {
  const View& view = app::view_of(input);
  if (view.holdout == 0) throw UsageError("--holdout is missing: give the fraction that goes to --test");
  if (view.part) throw UsageError("a split writes both parts, so it takes no --part");
  if (options.train.empty()) throw UsageError("--train is missing: give the file for the training part");
  if (options.test.empty()) throw UsageError("--test is missing: give the file for the hold-out");
  if (!run.output.empty()) throw UsageError("a split takes its outputs from SplitOptions");
  return Splitting(*resources_, input, options, run).run();
}

}  // namespace mixtide
