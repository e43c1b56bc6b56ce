// Scores go in rounds: each rank takes a batch of probes, and the first rank writes the batches in order.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "calls.hpp"
#include "score_files.hpp"
#include "scorer.hpp"

namespace mixtide::app {
namespace {

using speaker::ScoreNorm;

/// The mean and the population's deviation of a cohort's scores, by Welford's method.
class CohortSpread {
 public:
  void add(double score) {
    if (std::isnan(score)) return;
    const double gap = score - mean_;
    mean_ += gap / ++count_;
    squares_ += gap * (score - mean_);
  }
  double standardise(double score) const {
    return squares_ > 0 ? (score - mean_) / std::sqrt(squares_ / count_) : NAN;
  }

 private:
  double count_ = 0, mean_ = 0, squares_ = 0;
};

/// Calls `work` with a way to append to the file, or with none if there is no file.
void appending_to(const std::optional<io::OutputFile>& file,
                  const std::function<void(const ScoreFiles::Append&)>& work) {
  file ? file->write_in_pieces(work) : work(nullptr);
}

std::vector<std::filesystem::path> other_inputs(const std::filesystem::path& speakers,
                                                const speaker::ScoreOptions& options) {
  std::vector<std::filesystem::path> paths = options.z_cohort.paths;
  paths.insert(paths.end(), {speakers, options.trials, options.t_cohort});
  return paths;
}

class ScoreCall {
 public:
  ScoreCall(const Caller& caller, const GmmModel& ubm, const std::filesystem::path& speakers,
            const Files& probes, const speaker::ScoreOptions& options, const RunOptions& run,
            const ListUse& use)
      : speakers_(speakers),
        files_(probes),
        options_(options),
        run_(run),
        use_(use),
        ubm_(ubm, options.rule.precision, run),
        call_(caller, ubm_, probes, run, use, other_inputs(speakers, options)) {}

  speaker::Scoring run() {
    result_.report = call_.run({[this](engine::Context& context) { return prepare(context); }, "score",
                                [this](engine::Context& context) { work(context); }});
    return std::move(result_);
  }

 private:
  engine::Needs prepare(engine::Context& context) {
    if (context.ranks().is_root()) prove_best_match();
    open_models(context, models_, speakers_);
    open_probes(probes_, call_.utterances());
    trials_.emplace(context, model_names(), *probes_, options_.trials, files_.on_error == OnError::skip);
    result_.models = models_->header().count;
    result_.probes = trials_->probes().size();
    scorer_ = (options_.rule.method == speaker::ScoreMethod::linear ? make_linear_scorer : make_ratio_scorer)(
        call_, options_.rule.per_row);

    engine::Needs needs{probes_->need(), {"speakers file", models_->bytes()}};
    if (uses_t(options_.rule.norm)) {
      open_models(context, t_cohort_, options_.t_cohort);
      require_cohort(t_cohort_->header().count, options_.t_cohort);
      needs.push_back({"cohort of models", t_cohort_->bytes()});
    }
    if (uses_z(options_.rule.norm)) {
      open_probes(z_cohort_, z_samples_.emplace(context, options_.z_cohort, run_, use_));
      require_cohort(z_cohort_->size(), z_samples_->name());
      for (const engine::Need& need : z_samples_->needs())
        needs.push_back({"cohort's " + need.name, need.bytes, need.bytes_per_thread});
      needs.push_back({"cohort of probes", z_cohort_->need().bytes + result_.models * sizeof(CohortSpread)});
    }
    size_batches(context, needs);
    return needs;
  }

  void prove_best_match() {
    if (options_.best_match.empty()) return;
    std::vector<std::filesystem::path> taken = other_inputs(speakers_, options_);
    taken.insert(taken.end(), files_.paths.begin(), files_.paths.end());
    taken.insert(taken.end(), {run_.output, run_.model_file, run_.graph, run_.trace});
    best_match_ =
        prove_further_output("--best-match", options_.best_match, taken, call_.utterances().features());
  }

  void open_models(const engine::Context& context, std::optional<io::SpeakerFile>& models,
                   const std::filesystem::path& path) const {
    ubm_.require_origin_of(models.emplace(path));
    ubm_.warn_unless_akin(context, *models);
    if (const Data* data = call_.utterances().features())
      data->require_front_end(models->header().provenance, path);
  }

  void open_probes(std::optional<Templates>& probes, const Utterances& samples) const {
    samples.require_kind_of(ubm_);
    if (options_.rule.method == speaker::ScoreMethod::llr) samples.require_features("--method llr");
    probes.emplace(samples, Templates::Role::probe);
  }

  ModelNames model_names() const {
    return {speakers_, models_->header().count,
            [this](std::size_t model) { return std::string(models_->name(model)); }};
  }

  static void require_cohort(std::uint64_t size, const std::string& name) {
    if (size < 2) throw Error(name + " is too small for a cohort, which needs at least two members");
  }

  /// The models are read once for each batch, so batches are as large as half of the spare memory allows.
  void size_batches(engine::Context& context, engine::Needs& needs) {
    constexpr std::uint64_t most_bytes = 96 << 20;
    const auto ranks = static_cast<std::uint64_t>(context.ranks().size());
    std::uint64_t widest = z_cohort_ ? result_.models : 0;
    for (std::size_t probe = 0; probe < result_.probes; ++probe)
      widest = std::max(widest, trials_->count(probe));
    const std::uint64_t usual = z_cohort_ ? widest : (trials_->total() - 1) / result_.probes + 1;
    // A rank holds its own batch and one that it receives.
    const std::uint64_t trial_bytes = (trials_->all_pairs() ? 8 : 20) * (ranks > 1 ? 2 : 1);
    const std::uint64_t cohort_bytes = t_cohort_ ? t_cohort_->header().count * sizeof(double) : 0;

    const std::size_t threads = context.job().runtime.threads();
    std::uint64_t fixed = scorer_->need(0).total(threads) + trials_->need(widest).bytes +
                          widest * trial_bytes + ScoreFiles::need(*models_, *probes_, 0).total(threads);
    for (const engine::Need& need : call_.own_needs()) fixed += need.total(threads);
    for (const engine::Need& need : needs) fixed += need.total(threads);
    const std::uint64_t available = context.budget().available();
    const std::uint64_t room = std::min((available - std::min(fixed, available)) / 2, most_bytes);
    const std::uint64_t each =
        scorer_->need(1).bytes - scorer_->need(0).bytes + usual * trial_bytes + cohort_bytes + 256;
    const std::uint64_t most_probes =
        std::max<std::uint64_t>(result_.probes, z_cohort_ ? z_cohort_->size() : 0);
    const std::uint64_t mine = std::clamp<std::uint64_t>(
        room / each, 1, std::min<std::uint64_t>((most_probes - 1) / ranks + 1, 2048));
    batch_probes_ = static_cast<std::size_t>(-context.ranks().max(-static_cast<std::int64_t>(mine)));
    batch_trials_ = std::max(batch_probes_ * usual, widest);
    needs.insert(needs.end(),
                 {scorer_->need(batch_probes_),
                  trials_->need(batch_trials_),
                  {"batches of scores", batch_trials_ * trial_bytes + batch_probes_ * cohort_bytes},
                  ScoreFiles::need(*models_, *probes_, batch_probes_)});
  }

  void work(engine::Context& context) {
    if (z_cohort_) {
      z_spreads_.resize(result_.models);
      Trials trials(model_names(), *z_cohort_);
      in_rounds(context, "cohort", trials, false, [&](const TrialBatch& batch) {
        for (std::size_t i = 0; i < batch.size(); ++i) z_spreads_[batch.trial(i).model].add(batch.scores[i]);
      });
    }
    appending_to(call_.result_file(), [&](const ScoreFiles::Append& scores) {
      appending_to(best_match_, [&](const ScoreFiles::Append& best_matches) {
        ScoreFiles files(*models_, *probes_, options_.rule.reject_below, scores, best_matches);
        in_rounds(context, "score", *trials_, true, [&](const TrialBatch& batch) {
          if (context.ranks().is_root()) files.add(context, batch, call_.threads(), result_);
        });
      });
    });
    for (std::uint64_t* count :
         {&result_.trials, &result_.failed, &result_.unlabelled, &result_.rejected, &result_.identified})
      context.ranks().share(*count);
    if (result_.failed > 0) {
      context.warn(
          fmt::format("{} of {} score nan, because the model or the probe has no rows{}", result_.failed,
                      counted(result_.trials, "trial"),
                      options_.rule.norm == ScoreNorm::none ? "" : ", or its cohort's scores do not vary"));
    }
  }

  /// Collective. Gives all ranks every batch, in order.
  void in_rounds(engine::Context& context, std::string_view label, Trials& trials, bool normalised,
                 const std::function<void(const TrialBatch&)>& consume) {
    engine::Communicator& ranks = context.ranks();
    const engine::Stopwatch clock;
    for (std::uint64_t done = 0; done < trials.probes().size();) {
      const std::vector<engine::Range> shares =
          next_round(trials, done, static_cast<std::size_t>(ranks.size()));
      TrialBatch mine = trials.batch(context, shares[ranks.rank()]);
      if (!mine.probes.empty()) {
        scorer_->take_probes(context, trials.templates(), mine.probes);
        fill(context, *models_, trials.templates(), mine);
        if (normalised && options_.rule.norm != ScoreNorm::none) normalise(context, mine);
      }
      for (int rank = 0; rank < ranks.size() && shares[rank].size() > 0; ++rank) {
        TrialBatch theirs{trials.probes().subspan(shares[rank].first, shares[rank].size()), mine.models};
        TrialBatch& batch = rank == ranks.rank() ? mine : theirs;
        batch.listed.resize(max_over(ranks, batch.listed.size()));
        batch.scores.resize(batch.size());
        ranks.broadcast(std::as_writable_bytes(std::span(batch.listed)), rank);
        ranks.broadcast(std::as_writable_bytes(std::span(batch.scores)), rank);
        ranks.together([&] { consume(batch); });
      }
      done = shares.back().end;
      context.progress({label, "probes", done, trials.probes().size(), clock.seconds()});
    }
  }

  std::vector<engine::Range> next_round(const Trials& trials, std::uint64_t first, std::size_t ranks) const {
    std::vector<engine::Range> shares;
    for (; ranks > 0; --ranks) {
      const std::uint64_t even = (trials.probes().size() - first + ranks - 1) / ranks;
      engine::Range& share = shares.emplace_back(engine::Range{first, first});
      for (std::uint64_t count = 0; share.size() < std::min<std::uint64_t>(even, batch_probes_);
           ++share.end) {
        count += trials.count(share.end);
        if (count > batch_trials_) break;
      }
      first = share.end;
    }
    return shares;
  }

  void fill(const engine::Context& context, const io::SpeakerFile& models, const Templates& probes,
            TrialBatch& batch) {
    batch.scores.assign(batch.size(), 0);
    scorer_->score(context, models, batch);
    for (std::uint64_t probe = 0; probe < batch.probes.size(); ++probe) {
      const bool silent = probes.rows(batch.probes[probe]) == 0;
      const engine::Range trials = batch.trials_of({probe, probe + 1});
      for (std::size_t i = trials.first; i < trials.end; ++i) {
        const std::size_t model = batch.listed.empty() ? i - trials.first : batch.listed[i].model;
        if (silent || models.rows(model) == 0) batch.scores[i] = NAN;
      }
    }
  }

  void normalise(const engine::Context& context, TrialBatch& batch) {
    std::vector<CohortSpread> t_spreads(batch.probes.size());
    if (t_cohort_) {
      TrialBatch cohort{batch.probes, t_cohort_->header().count};
      fill(context, *t_cohort_, *probes_, cohort);
      for (std::size_t i = 0; i < cohort.size(); ++i) t_spreads[cohort.trial(i).probe].add(cohort.scores[i]);
    }
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const Trial trial = batch.trial(i);
      const double z = z_cohort_ ? z_spreads_[trial.model].standardise(batch.scores[i]) : 0;
      const double t = t_cohort_ ? t_spreads[trial.probe].standardise(batch.scores[i]) : 0;
      batch.scores[i] = options_.rule.norm == ScoreNorm::s ? (z + t) / 2 : z + t;
    }
  }

  const std::filesystem::path& speakers_;
  const Files& files_;
  const speaker::ScoreOptions& options_;
  const RunOptions& run_;
  const ListUse& use_;
  Background ubm_;
  std::optional<Utterances> z_samples_;  ///< Before the call, whose threads hold readers of it.
  SpeakerCall call_;
  std::optional<io::OutputFile> best_match_;
  std::optional<io::SpeakerFile> models_, t_cohort_;
  std::optional<Templates> probes_, z_cohort_;
  std::optional<Trials> trials_;
  std::unique_ptr<Scorer> scorer_;
  std::vector<CohortSpread> z_spreads_;
  std::size_t batch_probes_ = 0;
  std::uint64_t batch_trials_ = 0;
  speaker::Scoring result_;
};

void check_scoring(const speaker::ScoreOptions& options) {
  const auto match = [](bool used, bool given, const char* option, const char* norms, const char* what) {
    if (used && !given) throw UsageError(fmt::format("--norm {} needs {}, {}", norms, option, what));
    if (given && !used) throw UsageError(fmt::format("{} has no effect without --norm {}", option, norms));
  };
  match(uses_z(options.rule.norm), !options.z_cohort.paths.empty(), "--z-cohort", "z or s",
        "probes of other speakers");
  match(uses_t(options.rule.norm), !options.t_cohort.empty(), "--t-cohort", "t or s",
        "a file of other speakers from enroll");
  if (options.rule.reject_below && std::isnan(*options.rule.reject_below))
    throw UsageError("--reject-below must be a number");
}

}  // namespace

speaker::Scoring score(const Caller& caller, const GmmModel& ubm, const std::filesystem::path& speakers,
                       const Files& probes, const speaker::ScoreOptions& options, const RunOptions& run,
                       const ListUse& use) {
  check_scoring(options);
  return ScoreCall(caller, ubm, speakers, probes, options, run, use).run();
}

}  // namespace mixtide::app

namespace mixtide::speaker {

Scoring score(Session& session, const GmmModel& ubm, const std::filesystem::path& speakers,
              const Files& probes, const ScoreOptions& options, const RunOptions& run) {
  return app::score({app::Resources::of(session)}, ubm, speakers, probes, options, run);
}

}  // namespace mixtide::speaker
