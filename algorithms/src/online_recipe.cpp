#include <mixtide/algorithms/online.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include <mixtide/algorithms/covariance.hpp>

#include "src/last_phase.hpp"
#include "src/online_em.hpp"
#include "src/online_lloyd.hpp"

namespace mixtide::algorithms {
namespace {

/// No restart has this number.
constexpr std::uint64_t sample_stream = ~std::uint64_t{0};
/// Nor any part of an ordinary trainer this one.
constexpr std::uint64_t batch_stream = 1000;

bool start_is_given(const KMeansOptions& options) {
  return !std::holds_alternative<KMeansInit>(options.init);
}
bool start_is_given(const GmmOptions& options) { return !std::holds_alternative<GmmInit>(options.init); }

/// Nothing here may follow from the limit on iterations, which a resumed run can raise.
template <class Options>
Options options_for_sample(Options options) {
  constexpr std::size_t iterations = 20;
  options.iterations = start_is_given(options) ? 0 : iterations;
  options.tolerance = Options().tolerance;
  options.patience = 0;
  return options;
}

/// What the online passes need: the start stays with the recipes.
template <class Options>
Options without_start(Options options) {
  options.init = Options().init;
  return options;
}

std::size_t least_rows_for(const Workload& workload) {
  return workload.components > 0 ? least_rows_of_component(workload.covariance, workload.columns)
                                 : least_rows_of_cluster;
}

template <class Method>
class OnlineTrainer : public Trainer {
 public:
  OnlineTrainer(const Recipe& sample_recipe, std::unique_ptr<Trainer> starter, std::size_t phases,
                Batches& batches, std::unique_ptr<Method> method)
      : starter_phases_(sample_recipe.phases().size()),
        phases_(phases),
        batches_(batches),
        starter_(std::move(starter)),
        method_(std::move(method)) {}

  std::size_t phase() const override {
    if (fit_) return phases_;
    return starter_ ? std::min(starter_->phase(), phases_ - 1) : phases_ - 1;
  }
  std::size_t iterations() const override { return method_->course().history.size(); }

  void step(const Workspace& work) override {
    if (starter_) {
      batches_.on_sample(work, [&](const Workspace& sample) { starter_->step(sample); });
      if (starter_->phase() < starter_phases_) return;
      Model start = std::exchange(starter_, nullptr)->take_fit().model;
      method_->begin(std::move(start));
    } else if (method_->within_pass()) {
      method_->iterate(work);
    } else if (!iterate_unless_over(*method_, work)) {
      fit_ = method_->finish(work);
    }
  }

  void transfer(engine::Archive& archive) override {
    bool starting = starter_ != nullptr;
    archive(starting);
    if (starting) return archive(*starter_);
    starter_.reset();
    archive(*method_);
  }

  Fit take_fit() override { return *std::move(fit_); }  // NOLINT(bugprone-unchecked-optional-access)

 private:
  std::size_t starter_phases_;
  std::size_t phases_;
  Batches& batches_;
  std::unique_ptr<Trainer> starter_;  ///< Null once the start is made.
  std::unique_ptr<Method> method_;
  std::optional<Fit> fit_;
};

template <class Method>
class BatchRecipe : public OnlineRecipe {
 public:
  using Options = typename Method::Options;

  explicit BatchRecipe(Options options)
      : given_(start_is_given(options)),
        options_(without_start(options)),
        plain_(make_recipe(options)),
        for_sample_(make_recipe(options_for_sample(std::move(options)))) {}

  std::vector<std::string> phases() const override { return plain_->phases(); }
  std::size_t components() const override { return plain_->components(); }
  std::size_t restarts() const override { return plain_->restarts(); }
  void check(const engine::Catalog& catalog) const override { plain_->check(catalog); }
  Workload workload(std::size_t columns, std::size_t block_rows) const override {
    return widest().workload(columns, block_rows);
  }
  engine::Needs needs(std::size_t columns) const override {
    engine::Needs needs = widest().needs(columns);
    const Workload kind = workload(columns, 0);
    const std::size_t covariances =
        kind.components > 0 ? covariance_values(kind.covariance, components(), columns) : 0;
    if (given_)
      needs.push_back({"copy of the start", (components() * (columns + 1) + covariances) * sizeof(double)});
    return needs;
  }
  bool better(double score, double other) const override { return Method::better(score, other); }

  bool has_batches(std::uint64_t rows) const override { return options_.batch_rows < rows; }

  engine::Needs batch_needs(const engine::Catalog& catalog, std::size_t block_rows) const override {
    const Workload kind = workload(catalog.columns(), block_rows);
    const bool mixture = kind.components > 0;
    const std::size_t sums =
        mixture
            ? MixtureLayout(kind.covariance, components(), kind.columns, moments_for(kind.covariance)).size()
            : SumLayout{components(), kind.columns, Moments::first}.size();
    // The blend, and a batch's sums or two drafts of the blend. Patience briefly keeps it twice more.
    const std::size_t copies = (mixture ? 3 : 2) + (options_.patience > 0 ? 2 : 0);
    return {engine::BatchFeed::need(catalog, block_rows),
            {"blended sums", copies * (sums + 4 * components()) * sizeof(double)}};
  }

  void bind(const Workspace& work, const engine::FeedOptions& options) override {
    const std::uint64_t rows = work.data.rows();
    if (!has_batches(rows)) {
      return work.context.note(
          fmt::format("One batch of --batch-rows {} holds all {} rows, so each update follows a whole pass",
                      options_.batch_rows, rows));
    }
    const Workload kind = workload(work.data.columns(), work.data.layout().block_rows());
    batches_ = std::make_unique<Batches>(
        work, Batches::Sizes{options_.batch_rows, components(), least_rows_for(kind)}, options,
        engine::Random(options_.seed).stream(sample_stream));
    const std::uint64_t count = batches_->plan(engine::Random(0)).batches();
    work.context.note(fmt::format(
        "{} batches a pass{}", count,
        given_ ? "" : fmt::format("; the start comes from a sample of {} rows", batches_->sample_rows())));
  }

  ColumnSummary summarise(const Workspace& work) override {
    if (!batches_) return summarise_columns(work);
    ColumnSummary columns;
    batches_->on_sample(work, [&](const Workspace& sample) { columns = summarise_columns(sample); });
    return columns;
  }

  std::unique_ptr<Trainer> start(std::size_t restart, const ColumnSummary& columns) const override {
    if (!batches_) return plain_->start(restart, columns);
    const engine::Random random = engine::Random(options_.seed).stream(restart).stream(batch_stream);
    return std::make_unique<OnlineTrainer<Method>>(
        *for_sample_, for_sample_->start(restart, columns), phases().size(), *batches_,
        std::make_unique<Method>(options_, columns, *batches_, random));
  }

 private:
  /// The one that does not have 0 iterations while the other has some.
  const Recipe& widest() const { return given_ ? *plain_ : *for_sample_; }

  bool given_;
  Options options_;
  std::unique_ptr<Recipe> plain_;
  std::unique_ptr<Recipe> for_sample_;
  std::unique_ptr<Batches> batches_;  ///< Null if one batch holds all rows.
};

}  // namespace

std::unique_ptr<OnlineRecipe> make_online_recipe(KMeansOptions options) {
  return std::make_unique<BatchRecipe<OnlineLloyd>>(std::move(options));
}

std::unique_ptr<OnlineRecipe> make_online_recipe(GmmOptions options) {
  return std::make_unique<BatchRecipe<OnlineEm>>(std::move(options));
}

}  // namespace mixtide::algorithms
