#include "features.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include <mixtide/engine/tasks.hpp>

#include "features_worker.hpp"

namespace mixtide::app {
namespace {

/// The earliest recordings that gave no rows, of any rank.
class SkippedRecordings {
 public:
  static constexpr std::size_t most = 1000;

  void add(std::size_t recording, const std::string& reason) {
    reasons_.emplace(recording, reason);
    if (reasons_.size() > most) reasons_.erase(std::prev(reasons_.end()));
  }

  /// Collective. Rank by rank, so that memory does not grow with their number.
  void merge(engine::Communicator& ranks) {
    const std::vector<std::size_t> counts = ranks.gather(reasons_.size());
    for (int rank = 0; rank < ranks.size(); ++rank) {
      if (counts[rank] == 0) continue;
      std::vector<std::size_t> numbers;
      std::vector<std::string> texts;
      for (const auto& [number, text] : reasons_) {
        numbers.push_back(number);
        texts.push_back(text);
      }
      ranks.share(numbers, rank);
      ranks.share(texts, rank);
      for (std::size_t i = 0; i < numbers.size(); ++i) add(numbers[i], texts[i]);
    }
  }

  const std::map<std::size_t, std::string>& reasons() const { return reasons_; }

 private:
  std::map<std::size_t, std::string> reasons_;
};

class Extraction {
 public:
  Extraction(const Caller& caller, const Files& input, const speaker::FeatureOptions& options,
             const RunOptions& run, const std::vector<std::filesystem::path>& other_lists)
      : runtime_(caller.resources.runtime()),
        input_(input),
        other_lists_(other_lists),
        run_(run),
        job_{options, input.on_error, algorithms::front_end_line(options.front_end)},
        folder_(std::exchange(run_.output, {})),
        call_(caller, run_, input.paths) {}

  speaker::Features run() {
    engine::Graph& graph = call_.graph();
    const engine::StageId scanned = graph.add({"scan", [this](engine::Context& context) { scan(context); }});
    const engine::StageId planned =
        graph.add({"plan", [this](engine::Context& context) { plan(context); }, {scanned}});
    graph.add({"features", [this](engine::Context& context) { extract(context); }, {planned}});
    result_.front_end = job_.front_end;
    result_.report = call_.run();
    result_.highest_rate = highest_rate_;
    return std::move(result_);
  }

 private:
  const speaker::FrontEnd& front() const { return job_.options.front_end; }

  void scan(engine::Context& context) {
    const io::Recordings& recordings =
        job_.recordings.emplace(context,
                                io::InputSpec{.paths = input_.paths,
                                              .root = input_.root,
                                              .extension = input_.extension,
                                              .format = input_.format},
                                other_lists_, job_.options.channel, front().sample_rate);
    // A refusal is left to the plan, which knows the whole need.
    const std::uint64_t room = context.budget().available();
    const std::size_t threads = std::clamp<std::uint64_t>(
        (room - std::min(room, recordings.bytes())) / io::Recording::bytes, 1, runtime_.threads());
    const engine::Budget::Reservation reading =
        context.budget().record("audio headers", recordings.bytes() + threads * io::Recording::bytes);
    SkippedRecordings bad;
    std::int64_t lowest_rate = INT32_MAX;
    engine::run_tasks(
        context, {"scan", "files", recordings.size(), threads}, [&](std::size_t, std::size_t recording) {
          keep_outputs_off(recordings.path(recording));
          try {
            recordings.open(recording, [&](io::Recording& audio) {
              const double samples = std::ceil(audio.seconds() * static_cast<double>(audio.rate())) + 1;
              const std::uint64_t frames = job_.framing(audio).frames(static_cast<std::uint64_t>(samples));
              const std::lock_guard lock(mutex_);
              longest_ = std::max(longest_, frames);
              highest_rate_ = std::max(highest_rate_, audio.rate());
              lowest_rate = std::min(lowest_rate, static_cast<std::int64_t>(audio.rate()));
              all_frames_ += frames;
            });
          } catch (const io::BadRecording& cause) {
            job_.tolerate(recording, cause);
            const std::lock_guard lock(mutex_);
            bad.add(recording, cause.what());
          }
        });
    engine::Communicator& ranks = context.ranks();
    longest_ = max_over(ranks, longest_);
    all_frames_ = sum_over(ranks, all_frames_);
    highest_rate_ = max_over(ranks, highest_rate_);
    lowest_rate = -ranks.max(-lowest_rate);
    if (highest_rate_ == 0) {
      bad.merge(ranks);
      throw Error(fmt::format("every recording is bad, so nothing is left; the first is {}: {}{}",
                              recordings.path(0).string(), bad.reasons().at(0), recordings.provenance(0)));
    }
    if (static_cast<std::size_t>(lowest_rate) != highest_rate_) {
      context.warn(
          fmt::format("the recordings have rates from {} to {} Hz, so their features are not alike; "
                      "--sample-rate {} gives them one",
                      lowest_rate, highest_rate_, lowest_rate));
    }
  }

  void keep_outputs_off(const std::filesystem::path& recording) const {
    std::error_code ignored;
    for (const std::filesystem::path& output : {run_.graph, run_.trace}) {
      if (!output.empty() && std::filesystem::equivalent(output, recording, ignored))
        throw UsageError(fmt::format("{} would overwrite an input. Choose another name.", output.string()));
    }
  }

  /// A recording's frames take a modest share of the budget, since spilling the rest costs little.
  void plan(engine::Context& context) {
    const std::uint64_t frame_bytes = algorithms::Extractor::frame_bytes(front());
    const std::uint64_t share = context.budget().available() / (8 * runtime_.threads());
    frames_in_memory_ = std::min(longest_, std::clamp<std::uint64_t>(share, 1 << 18, 1 << 26) / frame_bytes);
    constexpr std::uint64_t hdf5_bytes = 4 << 20;
    engine::Needs needs{
        {"list of recordings", job_.recordings->bytes() + SkippedRecordings::most * 1024},
        {"audio readers and file writers", hdf5_bytes, io::Recording::bytes},
        {"front end", 0, algorithms::Extractor::working_bytes(front(), highest_rate_, longest_)},
        {"cepstra of a recording", 0, frames_in_memory_ * frame_bytes},
        Resources::thread_need()};
    if (context.trace() != nullptr) needs.push_back({"trace", engine::Trace::bytes});
    plan_ = context.budget().plan(needs, runtime_.threads());
    Report& report = call_.report();
    report.samples = job_.recordings->size();
    report.rows = all_frames_;
    report.columns = algorithms::feature_columns(front());
    call_.report_plan(context, plan_.threads);
  }

  void extract(engine::Context& context) {
    if (run_.dry_run) return;
    job_.features.emplace(context, folder_);
    if (!job_.options.labels_output.empty()) job_.labels.emplace(context, job_.options.labels_output);
    std::vector<std::optional<FeatureWorker>> workers(plan_.threads);
    engine::run_tasks(context, {"features", "files", job_.recordings->size(), plan_.threads},
                      [&](std::size_t worker, std::size_t recording) {
                        if (!workers[worker]) workers[worker].emplace(context, job_, frames_in_memory_);
                        count(recording, workers[worker]->process(recording));
                      });
    job_.recordings->warn_of_retries(context);
    sum_up(context);
  }

  void count(std::size_t recording, const FeatureWorker::Outcome& outcome) {
    const std::lock_guard lock(mutex_);
    result_.frames += outcome.rows;
    microseconds_ += static_cast<std::uint64_t>(std::llround(outcome.seconds * 1e6));
    ++(outcome.rows == 0 ? result_.skipped : outcome.reused ? result_.reused : result_.extracted);
    if (outcome.rows == 0) skipped_.add(recording, outcome.skipped);
  }

  void sum_up(engine::Context& context) {
    for (std::uint64_t* total :
         {&result_.extracted, &result_.reused, &result_.skipped, &result_.frames, &microseconds_}) {
      *total = sum_over(context.ranks(), *total);
    }
    result_.audio_seconds = static_cast<double>(microseconds_) / 1e6;
    Report& report = call_.report();
    report.samples = result_.extracted + result_.reused;
    report.rows = result_.frames;
    report.skipped = result_.skipped;

    constexpr std::size_t warnings = 20;
    skipped_.merge(context.ranks());
    for (const auto& [recording, reason] : skipped_.reasons()) {
      const std::string path = job_.recordings->path(recording).string();
      result_.skipped_recordings.push_back({path, reason});
      const bool early = result_.skipped_recordings.size() <= warnings;
      (context.*(early ? &engine::Context::warn : &engine::Context::detail))("skipped " + path + ": " +
                                                                             reason);
    }
    if (result_.skipped == 0) return;
    context.warn(fmt::format("skipped {} of {}, whose feature files have no rows{}", result_.skipped,
                             counted(job_.recordings->size(), "recording"),
                             result_.skipped > warnings ? "; --verbose lists up to 1,000" : ""));
  }

  engine::Runtime& runtime_;
  const Files& input_;
  const std::vector<std::filesystem::path>& other_lists_;
  RunOptions run_;  ///< Without its output, which a GraphCall would take for a file.
  FeatureJob job_;
  std::filesystem::path folder_;
  GraphCall call_;

  std::mutex mutex_;
  std::size_t highest_rate_ = 0;
  std::uint64_t longest_ = 0;  ///< In frames.
  std::uint64_t all_frames_ = 0;
  std::uint64_t frames_in_memory_ = 0;
  engine::Budget::Plan plan_;
  std::uint64_t microseconds_ = 0;
  SkippedRecordings skipped_;
  speaker::Features result_;
};

bool same_folder(const std::filesystem::path& one, const std::filesystem::path& other) {
  const auto plain = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return (std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored) / "")
        .lexically_normal();
  };
  return !one.empty() && !other.empty() && plain(one) == plain(other);
}

}  // namespace

speaker::Features extract_features(const Caller& caller, const Files& input,
                                   const speaker::FeatureOptions& options, const RunOptions& run,
                                   const std::vector<std::filesystem::path>& other_lists) {
  algorithms::check_front_end(options.front_end);
  if (input.paths.empty()) throw UsageError("no input is given");
  if (!input.dataset.empty())
    throw UsageError("--dataset does not apply to audio; --channel chooses a channel");
  if (!input.row_weights.empty())
    throw UsageError("audio takes no --row-weights; apply them to the features");
  if (narrows(input.view)) throw UsageError("audio takes no view; apply it to the features");
  if (run.output.empty() && !run.dry_run) throw UsageError("-o is missing: give the folder for the features");
  if (same_folder(run.output, options.labels_output))
    throw UsageError("--labels-output would overwrite the features. Choose another folder.");
  return Extraction(caller, input, options, run, other_lists).run();
}

}  // namespace mixtide::app

mixtide::speaker::Features mixtide::speaker::extract_features(Session& session, const Files& recordings,
                                                              const FeatureOptions& options,
                                                              const RunOptions& run) {
  return app::extract_features({app::Resources::of(session)}, recordings, options, run);
}
