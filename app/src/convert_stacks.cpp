#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/engine/tasks.hpp>
#include <mixtide/io/bob_files.hpp>
#include <mixtide/io/model_file.hpp>
#include <mixtide/io/names.hpp>
#include <mixtide/io/speaker_file.hpp>
#include <mixtide/io/statistics_file.hpp>

#include "convert_job.hpp"

namespace mixtide::app {
namespace {

namespace fs = std::filesystem;

/// A speaker or a sample, and its file while that is read or written.
engine::Need converted_item_need(const io::StackHeader& header) {
  return {"files being converted", 0, 2 * io::model_writing_need(header.components, header.columns).bytes};
}

Contents stack_contents(std::string_view kind, const io::StackHeader& header) {
  return {std::string(kind), header.count, header.components, header.columns, header.provenance};
}

void refuse_overwriting(const fs::path& output, const fs::path& input) {
  std::error_code ignored;
  if (!fs::equivalent(output, input, ignored)) return;
  throw UsageError(fmt::format("{} would overwrite an input. Choose another name with -o.", output.string()));
}

constexpr std::uint64_t bytes_to_compare_a_name = 16;

/// Calls `refuse` with two items that have the same name, if there are such.
void find_namesakes(std::uint64_t count, const std::function<std::string(std::uint64_t)>& name,
                    const std::function<void(std::uint64_t, std::uint64_t)>& refuse) {
  std::vector<std::pair<std::size_t, std::uint64_t>> hashes(count);
  for (std::uint64_t item = 0; item < count; ++item)
    hashes[item] = {std::hash<std::string>()(name(item)), item};
  std::ranges::sort(hashes);
  for (std::size_t i = 1; i < count; ++i) {
    const std::uint64_t one = hashes[i - 1].second;
    const std::uint64_t other = hashes[i].second;
    if (hashes[i - 1].first == hashes[i].first && name(one) == name(other)) refuse(one, other);
  }
}

class Unstacking final : public ConvertJob {
 public:
  Unstacking(const fs::path& input, std::string kind, const fs::path& output, bool to_folder)
      : input_(input), kind_(std::move(kind)), output_(output), to_folder_(to_folder) {}

  Contents open(engine::Context& context) override {
    context.ranks().together([&] {
      if (kind_ == io::speakers_kind) {
        stack_ = &speakers_.emplace(input_);
      } else {
        stack_ = &statistics_.emplace(input_);
      }
      if (to_folder_ && context.ranks().is_root()) check_names();
    });
    return stack_contents(kind_, stack_->header());
  }

  engine::Needs needs() const override {
    return {{"names", stack_->bytes() + count() * bytes_to_compare_a_name},
            converted_item_need(stack_->header())};
  }

  void write(engine::Context& context, std::size_t threads) override {
    engine::run_tasks(context, {"convert", "files", count(), threads},
                      [&](std::size_t /*worker*/, std::uint64_t item) { write_item(item); });
    context.ranks().together([&] {
      if (to_folder_ && context.ranks().is_root()) write_list();
    });
  }

 private:
  std::uint64_t count() const { return stack_->header().count; }
  fs::path list() const { return output_ / "converted.csv"; }

  std::string file_name(std::uint64_t item) const {
    if (speakers_) return io::bob_reference_name(stack_->name(item));
    return io::safe_name(sample_key(item)) + ".h5";
  }

  std::string_view sample_key(std::uint64_t item) const {
    const std::vector<std::string>& columns = stack_->header().cell_names;
    const std::size_t key = std::ranges::find(columns, "key") - columns.begin();
    return key < columns.size() && !stack_->cell(item, key).empty() ? stack_->cell(item, key)
                                                                    : stack_->name(item);
  }

  void check_names() const {
    std::error_code ignored;
    if (fs::exists(output_, ignored) && !fs::is_directory(output_, ignored)) {
      throw UsageError(fmt::format("-o {} is not a folder, but Bob keeps each of the {} in a file of its own",
                                   output_.string(), speakers_ ? "speakers" : "samples"));
    }
    refuse_overwriting(list(), input_);
    for (std::uint64_t item = 0; item < count(); ++item)
      refuse_overwriting(output_ / file_name(item), input_);
    find_namesakes(
        count(), [&](std::uint64_t item) { return file_name(item); },
        [&](std::uint64_t one, std::uint64_t other) {
          throw Error(fmt::format(
              "{}: '{}' and '{}' would both be written to {}. Give them different names in their list.",
              input_.string(), stack_->name(one), stack_->name(other), (output_ / file_name(one)).string()));
        });
  }

  void write_item(std::uint64_t item) const {
    const fs::path file = to_folder_ ? output_ / file_name(item) : output_;
    std::error_code error;
    if (to_folder_) fs::create_directories(file.parent_path(), error);
    if (error)
      throw Error(fmt::format("cannot make the folder {}: {}", file.parent_path().string(), error.message()));
    if (speakers_) {
      GmmModel model = speakers_->model(item);
      model.provenance = stack_->header().provenance;
      io::write_bob_model(model, io::BobTrainer::map, file);
    } else if (statistics_) {
      io::write_bob_statistics(statistics_->statistics(item), stack_->header().provenance, file);
    }
  }

  /// Bob's files have no place for labels.
  void write_list() const {
    io::OutputFile(list()).write_in_pieces([&](const io::OutputFile::Append& append) {
      std::string text = fmt::format("path,{},subject_id\n", speakers_ ? "template_id" : "key");
      for (std::uint64_t item = 0; item < count(); ++item) {
        // After ./ no name looks like a formula, so none is changed.
        text += fmt::format("{},{},{}\n", io::csv_cell("./" + file_name(item)),
                            io::csv_cell(speakers_ ? stack_->name(item) : sample_key(item)),
                            io::csv_cell(stack_->label(item)));
        if (text.size() > 1 << 16) append(std::exchange(text, ""));
      }
      append(text);
    });
  }

  const fs::path& input_;
  std::string kind_;
  const fs::path& output_;
  bool to_folder_;
  std::optional<io::SpeakerFile> speakers_;
  std::optional<io::StatisticsFile> statistics_;
  const io::StackFile* stack_ = nullptr;  ///< The one of those that is open.
};

class Stacking final : public ConvertJob {
 public:
  Stacking(const Files& input, const ConvertOptions& options, const RunOptions& run)
      : input_(input), options_(options), run_(run) {}

  Contents open(engine::Context& context) override {
    ranks_ = context.ranks().size();
    files_ = std::make_unique<io::BobFiles>(
        context, io::InputSpec{input_.paths, input_.root, input_.extension}, options_.subjects);
    header_ = files_->header();
    header_.provenance.insert({{"source", "bob"}, {"mixtide_version", std::string(version())}});
    context.ranks().together([&] {
      if (context.ranks().is_root()) check_names(context);
    });
    return stack_contents(files_->hold_statistics() ? io::statistics_kind : io::speakers_kind, header_);
  }

  engine::Needs needs() const override {
    return {{"names", files_->bytes() + header_.count * bytes_to_compare_a_name},
            converted_item_need(header_),
            io::shared_writing_need(ranks_)};
  }

  void write(engine::Context& context, std::size_t threads) override {
    const io::StackSpec spec{run_.output, header_, [&](std::uint64_t item) { return files_->caption(item); }};
    const engine::Tasks tasks{"convert", "files", header_.count, threads};
    if (files_->hold_statistics()) {
      return io::write_statistics(context, spec, [&](const io::StatisticsSink& sink) {
        engine::run_tasks(context, tasks, [&](std::size_t /*worker*/, std::uint64_t item) {
          sink(item, files_->statistics(item));
        });
      });
    }
    io::write_speakers(context, spec, [&](const io::SpeakerSink& sink) {
      engine::run_tasks(context, tasks, [&](std::size_t /*worker*/, std::uint64_t item) {
        const Model model = files_->model(item);
        algorithms::check_model(model, files_->path(item).string());
        sink(item, std::get<GmmModel>(model), -1);
      });
    });
  }

 private:
  void check_names(const engine::Context& context) const {
    for (const fs::path& output : {run_.output, run_.graph, run_.trace}) {
      std::error_code ignored;
      if (!fs::exists(output, ignored)) continue;
      for (std::uint64_t item = 0; item < header_.count; ++item)
        refuse_overwriting(output, files_->path(item));
    }
    if (files_->hold_statistics()) return;
    const auto name = [&](std::uint64_t item) { return files_->caption(item).name; };
    find_namesakes(header_.count, name, [&](std::uint64_t one, std::uint64_t other) {
      throw Error(fmt::format(
          "{} and {} would both be the speaker '{}'. Keep one, or list them with a column template_id.",
          files_->path(one).string(), files_->path(other).string(), name(one)));
    });
    if (files_->caption(0).label.empty()) {
      context.warn(
          "Bob's references do not say whose they are, so their scores cannot be evaluated; "
          "--subjects takes that from the enrolment list");
    }
  }

  const Files& input_;
  const ConvertOptions& options_;
  const RunOptions& run_;
  int ranks_ = 1;
  std::unique_ptr<io::BobFiles> files_;
  io::StackHeader header_;
};

}  // namespace

std::unique_ptr<ConvertJob> make_unstacking(const fs::path& input, const std::string& kind,
                                            const fs::path& output, bool to_folder) {
  return std::make_unique<Unstacking>(input, kind, output, to_folder);
}

std::unique_ptr<ConvertJob> make_stacking(const Files& input, const ConvertOptions& options,
                                          const RunOptions& run) {
  return std::make_unique<Stacking>(input, options, run);
}

}  // namespace mixtide::app
