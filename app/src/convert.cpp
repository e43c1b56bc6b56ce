#include <mixtide/convert.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/io/bob_files.hpp>
#include <mixtide/io/model_file.hpp>
#include <mixtide/io/speaker_file.hpp>
#include <mixtide/io/statistics_file.hpp>
#include <mixtide/model_forms.hpp>

#include "convert_job.hpp"
#include "graph_call.hpp"

namespace mixtide {
namespace {

namespace fs = std::filesystem;

struct ModelWriter {
  FileFormat format;
  bool takes_kmeans;
  void (*write)(const Model& model, const fs::path& file);
};

constexpr std::array model_writers{
    ModelWriter{
        FileFormat::mixtide, true,
        [](const Model& model, const fs::path& file) { io::write_model(model, io::OutputFile(file)); }},
    ModelWriter{FileFormat::bob, false,
                [](const Model& model, const fs::path& file) {
                  io::write_bob_model(std::get<GmmModel>(model), io::BobTrainer::ml, file);
                }},
    ModelWriter{FileFormat::kaldi, false,
                [](const Model& model, const fs::path& file) {
                  io::write_kaldi_model(std::get<GmmModel>(model), true, io::OutputFile(file));
                }},
    ModelWriter{FileFormat::kaldi_text, false,
                [](const Model& model, const fs::path& file) {
                  io::write_kaldi_model(std::get<GmmModel>(model), false, io::OutputFile(file));
                }},
};

bool is_stack_kind(std::string_view kind) { return kind == io::speakers_kind || kind == io::statistics_kind; }

Contents model_contents(const Model& model) {
  const auto* mixture = std::get_if<GmmModel>(&model);
  return {mixture != nullptr ? "gmm" : "kmeans",
          1,
          centres(model).rows,
          centres(model).columns,
          std::visit([](const auto& kind) { return kind.provenance; }, model),
          mixture != nullptr ? mixture->covariance : Covariance::diagonal};
}

Contents contents_of_file(const fs::path& file) {
  if (io::is_bob_statistics(file)) {
    const Matrix sums = io::read_bob_statistics(file).first;
    return {std::string(io::statistics_kind), 1, sums.rows, sums.columns, {{"source", "bob"}}};
  }
  const std::string kind = io::kind_of_file(file);
  if (!is_stack_kind(kind)) return model_contents(io::read_model(file));
  const io::StackHeader header =
      kind == io::speakers_kind ? io::SpeakerFile(file).header() : io::StatisticsFile(file).header();
  return {kind, header.count, header.components, header.columns, header.provenance};
}

/// Collective. Calls `find` on the first rank alone.
Contents first_ranks_contents(engine::Communicator& ranks, const std::function<Contents()>& find) {
  Contents contents;
  ranks.together([&] {
    if (ranks.is_root()) contents = find();
  });
  std::vector<std::string> words{contents.kind};
  for (const auto& [name, value] : contents.provenance) words.insert(words.end(), {name, value});
  ranks.share(words);
  contents.kind = words[0];
  for (std::size_t i = 1; i < words.size(); i += 2) contents.provenance[words[i]] = words[i + 1];
  ranks.share(contents.count);
  ranks.share(contents.components);
  ranks.share(contents.columns);
  ranks.share(contents.covariance);
  return contents;
}

class ModelConversion final : public app::ConvertJob {
 public:
  ModelConversion(const fs::path& input, Contents contents, FileFormat to, const fs::path& output)
      : input_(input),
        contents_(std::move(contents)),
        writer_(*std::ranges::find(model_writers, to, &ModelWriter::format)),
        output_(output) {}

  Contents open(engine::Context& /*context*/) override {
    if (contents_.kind == "gmm" || writer_.takes_kmeans) return contents_;
    throw Error(fmt::format(
        "{0} is k-means, but that format holds only mixtures; `mixtide gmm --init {0}` makes one of it",
        input_.string()));
  }

  engine::Needs needs() const override {
    // Other formats hold a spherical mixture as a diagonal copy.
    const bool widened = contents_.covariance == Covariance::spherical;
    const Covariance form = widened ? Covariance::diagonal : contents_.covariance;
    return {
        {"model", (widened ? 2 : 1) * forms::mixture_bytes(form, contents_.components, contents_.columns)},
        io::model_writing_need(contents_.components, contents_.columns, form)};
  }

  void write(engine::Context& context, std::size_t /*threads*/) override {
    if (!context.ranks().is_root()) return;
    const Model model = io::read_model(input_);
    algorithms::check_model(model, input_.string());
    writer_.write(model, output_);
  }

 private:
  const fs::path& input_;
  Contents contents_;
  const ModelWriter& writer_;
  const fs::path& output_;
};

}  // namespace

Contents read_contents(Session& session, const fs::path& file) {
  engine::Communicator ranks = app::Resources::of(session).new_communicator();
  return first_ranks_contents(ranks, [&] { return contents_of_file(file); });
}

Conversion convert(Session& session, const Files& input, const ConvertOptions& options,
                   const RunOptions& run) {
  if (input.paths.empty()) throw UsageError("no input is given");
  if (!input.row_weights.empty()) throw UsageError("--row-weights does not apply to convert");
  if (run.output.empty()) throw UsageError("-o is missing: give the file or folder to write");
  app::Resources& resources = app::Resources::of(session);
  engine::Communicator ranks = resources.new_communicator();
  const fs::path& first = input.paths.front();
  // No kind stands for Bob's files that make a stack.
  const Contents single = first_ranks_contents(ranks, [&] {
    const bool alone = input.paths.size() == 1 && options.subjects.empty();
    return alone && io::may_be_model(first) && !io::is_bob_statistics(first) ? contents_of_file(first)
                                                                             : Contents();
  });

  std::unique_ptr<app::ConvertJob> job;
  RunOptions proven = run;
  if (single.kind.empty()) {
    if (options.to != FileFormat::mixtide) {
      throw UsageError(fmt::format(
          "{} is not one model or a file of mixtide's; Bob's statistics, and folders and lists of Bob's "
          "files, go only --to mixtide",
          first.string()));
    }
    job = app::make_stacking(input, options, run);
  } else if (is_stack_kind(single.kind)) {
    if (options.to != FileFormat::bob)
      throw UsageError(fmt::format("{} holds {} in mixtide's format, which go only --to bob", first.string(),
                                   single.kind));
    std::error_code ignored;
    bool to_folder = single.kind == io::speakers_kind || single.count > 1 || !run.output.has_filename() ||
                     fs::is_directory(run.output, ignored);
    ranks.share(to_folder);
    if (to_folder) proven.output.clear();
    job = app::make_unstacking(first, single.kind, run.output, to_folder);
  } else {
    job = std::make_unique<ModelConversion>(first, single, options.to, run.output);
  }

  std::vector<fs::path> inputs = input.paths;
  inputs.push_back(options.subjects);
  app::GraphCall call({resources}, proven, std::move(inputs));
  Contents contents;
  engine::Budget::Plan plan;
  const auto prepare = [&](engine::Context& context) {
    contents = job->open(context);
    engine::Needs needs = job->needs();
    needs.push_back({"file readers", 8 << 20});
    needs.push_back(app::Resources::thread_need());
    if (context.trace() != nullptr) needs.push_back({"trace", engine::Trace::bytes});
    context.ranks().together([&] { plan = context.budget().plan(needs, resources.runtime().threads()); });
    call.report().samples = contents.count;
    call.report().columns = contents.columns;
    call.report_plan(context, plan.threads);
  };
  const auto write = [&](engine::Context& context) {
    if (!run.dry_run) job->write(context, plan.threads);
  };
  call.graph().add({"convert", write, {call.graph().add({"plan", prepare})}, {}, true});
  Report report = call.run();
  return {std::move(contents), std::move(report)};
}

}  // namespace mixtide
