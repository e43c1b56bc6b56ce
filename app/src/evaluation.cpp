#include "evaluation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <mixtide/algorithms/metrics.hpp>
#include <mixtide/io/scored_trials.hpp>

namespace mixtide::app {
namespace {

algorithms::ErrorWeights error_weights(const speaker::EvaluateOptions& options) {
  const double false_alarm = options.cost_false_alarm * (1 - options.p_target);
  const double miss = options.cost_miss * options.p_target;
  return {false_alarm / (false_alarm + miss), miss / (false_alarm + miss)};
}

double share_of(std::uint64_t part, std::uint64_t all) {
  return static_cast<double>(part) / static_cast<double>(all);
}

speaker::OperatingPoint operating_point(const algorithms::Decision& decision, algorithms::TrialCounts trials,
                                        const algorithms::ErrorWeights& weights) {
  const double far = share_of(decision.false_alarms, trials.non_targets);
  const double frr = share_of(decision.misses, trials.targets);
  const double cost = weights.false_alarm * far + weights.miss * frr;
  return {decision.threshold,
          far,
          frr,
          (far + frr) / 2,
          cost / std::min(weights.false_alarm, weights.miss),
          cost};
}

constexpr double unmeasured = std::numeric_limits<double>::quiet_NaN();
constexpr speaker::OperatingPoint unmeasured_point{unmeasured, unmeasured, unmeasured,
                                                   unmeasured, unmeasured, unmeasured};
constexpr speaker::OperatingPoints unmeasured_points{unmeasured_point, unmeasured_point, unmeasured_point};

speaker::Measures measures_from(const algorithms::Metrics& metrics, const algorithms::ErrorWeights& weights) {
  speaker::Measures measures{metrics.trials.targets,
                             metrics.trials.non_targets,
                             metrics.failed,
                             unmeasured_points,
                             unmeasured,
                             unmeasured};
  if (!measurable(measures)) return measures;
  measures.best = {operating_point(metrics.equal_error, metrics.trials, weights),
                   operating_point(metrics.least_cost, metrics.trials, weights),
                   operating_point(metrics.least_total_error, metrics.trials, weights)};
  measures.auc = metrics.auc;
  measures.cllr = metrics.cllr;
  return measures;
}

io::GroupReport group_report(std::string name, const speaker::Measures& measures, double p_target,
                             std::span<const algorithms::ScoreCell> cells) {
  io::GroupReport group{.name = std::move(name),
                        .targets = measures.targets,
                        .non_targets = measures.non_targets,
                        .failed = measures.failed,
                        .threshold = measures.best.eer.threshold,
                        .at_threshold = {measures.best.eer.far, measures.best.eer.frr},
                        .min_dcf = measures.best.min_dcf.dcf,
                        .min_dcf_bob = measures.best.min_dcf.dcf_bob,
                        .p_target = p_target,
                        .auc = measures.auc,
                        .cllr = measures.cllr};
  for (const algorithms::TrialCounts below : algorithms::det_points(cells)) {
    group.det.push_back({share_of(group.non_targets - below.non_targets, group.non_targets),
                         share_of(below.targets, group.targets)});
  }
  const algorithms::ScoreHistogram histogram = algorithms::score_histogram(cells);
  group.first_edge = histogram.first_edge;
  group.last_edge = histogram.last_edge;
  for (const algorithms::TrialCounts bin : histogram.bins) {
    group.target_bins.push_back(bin.targets);
    group.non_target_bins.push_back(bin.non_targets);
  }
  return group;
}

/// The file outlives it.
algorithms::ScoreSource scores_in(const io::ScoredTrials& file, const std::filesystem::path& path,
                                  std::size_t threads) {
  struct alignas(64) WorkersPiece : io::ScoredTrials::Piece {};
  const auto read = [&file, pieces = std::make_shared<std::vector<WorkersPiece>>(threads)](
                        std::size_t worker, std::uint64_t index) {
    WorkersPiece& piece = (*pieces)[worker];
    file.read(index, piece);
    return algorithms::ScoreBatch{piece.targets, piece.non_targets};
  };
  return {path.string(), file.pieces(), read};
}

void warn_of_flaws(engine::Context& context, const io::ScoredTrials& file, const std::filesystem::path& path,
                   std::uint64_t failed) {
  file.warn_of_retries(context);
  if (failed > 0)
    context.warn(fmt::format("{}: left out {} without a score", path.string(), counted(failed, "trial")));
}

class EvaluateCall {
 public:
  EvaluateCall(const Caller& caller, const std::vector<std::filesystem::path>& paths,
               const speaker::EvaluateOptions& options, const RunOptions& run)
      : paths_(paths), p_target_(options.p_target), call_(caller, run, paths) {
    options_.weights = error_weights(options);
    engine::Graph& graph = call_.graph();
    engine::StageId last = graph.add({"plan", [this](engine::Context& context) { plan(context); }});
    for (std::size_t i = 0; i < paths.size(); ++i) {
      const auto stage = [this, i, &run](engine::Context& context) {
        if (!run.dry_run) measure(context, i);
      };
      last = graph.add({fmt::format("evaluate {}", names[i]), stage, {last}});
    }
  }

  Evaluated run() {
    result_.evaluation.report = call_.run();
    return std::move(result_);
  }

 private:
  static constexpr std::array<const char*, 2> names{"dev", "eval"};

  void plan(engine::Context& context) {
    std::uint64_t pieces = 1;
    std::uint64_t most_trials = 0;
    for (const std::filesystem::path& path : paths_) {
      const io::ScoredTrials& file = files_.emplace_back(context, path);
      pieces = std::max(pieces, file.pieces());
      most_trials = std::max(most_trials, file.most_trials());
      call_.report().blocks += file.pieces();
    }
    call_.report().samples = paths_.size();

    // Threads may take half of the memory. The rest spares readings of the file.
    engine::Needs needs = algorithms::metrics_needs();
    needs.push_back({"text being parsed", 0, io::ScoredTrials::piece_memory});
    needs.push_back(Resources::thread_need());
    if (context.trace() != nullptr) needs.push_back({"trace", engine::Trace::bytes});
    const auto total = [&](std::size_t threads) {
      std::uint64_t bytes = 0;
      for (const engine::Need& need : needs) bytes += need.total(threads);
      return bytes;
    };
    const std::uint64_t available = context.budget().available();
    std::size_t threads = std::min<std::uint64_t>(context.job().runtime.threads(), pieces);
    while (threads > 1 && total(threads) > available / 2) --threads;

    constexpr std::uint64_t least_room = 1 << 18;
    const std::uint64_t spare =
        (available - std::min(available, total(threads))) / sizeof(algorithms::ScoreKey);
    const auto room = static_cast<std::int64_t>(std::min(most_trials, std::max(spare, least_room)));
    options_.room = static_cast<std::uint64_t>(-context.ranks().max(-room));
    needs.push_back({"scores being sorted", options_.room * sizeof(algorithms::ScoreKey)});
    plan_ = context.budget().plan(needs, threads);
    options_.threads = plan_.threads;
    call_.report_plan(context, plan_.threads < pieces ? plan_.threads : context.job().runtime.threads());
  }

  void measure(engine::Context& context, std::size_t index) {
    const io::ScoredTrials& file = files_[index];
    const algorithms::Metrics metrics =
        algorithms::measure_scores(context, scores_in(file, paths_[index], options_.threads), options_);
    warn_of_flaws(context, file, paths_[index], metrics.failed);
    call_.report().rows += metrics.trials.total() + metrics.failed;

    const speaker::Measures measures = measures_from(metrics, options_.weights);
    if (measurable(measures))
      result_.groups.push_back(group_report(names[index], measures, p_target_, metrics.cells));
    if (index == 0) {
      result_.evaluation.dev = measures;
      const speaker::OperatingPoints& best = measures.best;
      options_.thresholds = {best.eer.threshold, best.min_dcf.threshold, best.min_hter.threshold};
    } else {
      conclude_eval(metrics, measures);
    }
  }

  void conclude_eval(const algorithms::Metrics& metrics, const speaker::Measures& measures) {
    speaker::Evaluation& evaluation = result_.evaluation;
    evaluation.eval = measures;
    evaluation.eval_at_dev = unmeasured_points;
    if (!measurable(evaluation.dev) || !measurable(measures)) return;
    const auto point = [&](std::size_t i) {
      return operating_point(metrics.at_thresholds[i], metrics.trials, options_.weights);
    };
    evaluation.eval_at_dev = {point(0), point(1), point(2)};
    result_.groups.back().at_dev_threshold = {evaluation.eval_at_dev.eer.far, evaluation.eval_at_dev.eer.frr};
  }

  std::vector<std::filesystem::path> paths_;
  double p_target_;
  GraphCall call_;
  std::vector<io::ScoredTrials> files_;
  engine::Budget::Plan plan_;
  algorithms::MetricsOptions options_;
  Evaluated result_;
};

void require_measurable(const speaker::Measures& measures, const std::filesystem::path& path) {
  if (measurable(measures)) return;
  throw Error(fmt::format(
      "{}: error rates need scores of both kinds, but it has {}, {} and {}. A trial is a target if its two "
      "subjects are spelt alike, or if its label says so.",
      path.string(), counted(measures.targets, "target"), counted(measures.non_targets, "non-target"),
      counted(measures.failed, "failed trial")));
}

}  // namespace

void check_costs(const speaker::EvaluateOptions& options) {
  if (!(options.p_target > 0 && options.p_target < 1)) {
    throw UsageError(fmt::format("--p-target is {}, but must lie between 0 and 1", options.p_target));
  }
  if (!(options.cost_miss > 0 && options.cost_false_alarm > 0)) {
    throw UsageError("--cost-miss and --cost-false-alarm must be above 0");
  }
  const algorithms::ErrorWeights weights = error_weights(options);
  if (!(weights.false_alarm >= 1e-9 && weights.miss >= 1e-9)) {
    throw UsageError("--p-target and the costs may weigh one kind of error at most 1e9 times the other");
  }
}

Evaluated evaluate(const Caller& caller, const std::filesystem::path& dev, const std::filesystem::path& eval,
                   const speaker::EvaluateOptions& options, const RunOptions& run) {
  check_costs(options);
  if (!run.output.empty()) throw UsageError("an evaluation writes no output file");
  std::vector<std::filesystem::path> paths{dev};
  if (!eval.empty()) paths.push_back(eval);
  return EvaluateCall(caller, paths, options, run).run();
}

}  // namespace mixtide::app

namespace mixtide::speaker {

Evaluation evaluate(Session& session, const std::filesystem::path& dev, const std::filesystem::path& eval,
                    const EvaluateOptions& options, const RunOptions& run) {
  Evaluation evaluation = app::evaluate({app::Resources::of(session)}, dev, eval, options, run).evaluation;
  if (run.dry_run) return evaluation;
  app::require_measurable(evaluation.dev, dev);
  if (evaluation.eval) app::require_measurable(*evaluation.eval, eval);
  return evaluation;
}

Estimate estimate(Session& session, const std::filesystem::path& scores, const RunOptions& run) {
  if (!run.output.empty()) throw UsageError("an evaluation writes no output file");
  app::GraphCall call({app::Resources::of(session)}, run, {scores});
  std::optional<io::ScoredTrials> file;
  engine::Budget::Plan plan;
  algorithms::EstimatedMetrics found;
  const auto prepare = [&](engine::Context& context) {
    file.emplace(context, scores);
    const std::uint64_t pieces = std::max<std::uint64_t>(file->pieces(), 1);
    engine::Needs needs = algorithms::estimate_needs(pieces, io::ScoredTrials::most_piece_trials);
    needs.push_back({"text being parsed", 0, io::ScoredTrials::piece_memory});
    needs.push_back(app::Resources::thread_need());
    if (context.trace() != nullptr) needs.push_back({"trace", engine::Trace::bytes});
    context.ranks().together([&] { plan = context.budget().plan(needs, context.job().runtime.threads()); });
    call.report().samples = 1;
    call.report().blocks = file->pieces();
    call.report_plan(context, plan.threads);
  };
  const auto measure = [&](engine::Context& context) {
    if (run.dry_run) return;
    found = algorithms::estimate_scores(context, app::scores_in(*file, scores, plan.threads), plan.threads);
    app::warn_of_flaws(context, *file, scores, found.failed);
    call.report().rows = found.ranking.trials.total() + found.failed;
  };
  call.graph().add({"evaluate dev", measure, {call.graph().add({"plan", prepare})}});
  Report report = call.run();
  const algorithms::RankingEstimate& ranking = found.ranking;
  if (!run.dry_run)
    app::require_measurable({ranking.trials.targets, ranking.trials.non_targets, found.failed}, scores);
  return {ranking.trials.targets, ranking.trials.non_targets,
          found.failed,           ranking.auc,
          ranking.auc_error,      ranking.eer,
          ranking.eer_error,      found.cllr,
          std::move(report)};
}

}  // namespace mixtide::speaker
