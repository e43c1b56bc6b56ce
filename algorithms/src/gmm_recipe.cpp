#include <mixtide/algorithms/trainer.hpp>

#include <algorithm>
#include <array>

#include <mixtide/algorithms/covariance.hpp>

#include "src/checks.hpp"
#include "src/em.hpp"
#include "src/growth.hpp"
#include "src/last_phase.hpp"
#include "src/lloyd.hpp"
#include "src/relocation.hpp"
#include "src/split_merge.hpp"

namespace mixtide::algorithms {
namespace {

enum class Phase { seed, kmeans, grow, split_merge, em };
constexpr std::array gmm_phase_names{"seed", "k-means", "grow", "split and merge", "EM"};

std::vector<Phase> phases_of(const GmmOptions& options) {
  if (std::holds_alternative<GmmModel>(options.init)) return {Phase::em};
  if (std::holds_alternative<Matrix>(options.init)) return {Phase::kmeans, Phase::em};
  const GmmInit method = std::get<GmmInit>(options.init);
  std::vector<Phase> phases{method == GmmInit::split ? Phase::grow : Phase::seed};
  if (method == GmmInit::kmeans) phases.push_back(Phase::kmeans);
  // Splitting and merging change every parameter.
  const Update& update = options.update;
  if (options.relocate && options.components > 1 && update.means && update.variances && update.weights)
    phases.push_back(Phase::split_merge);
  phases.push_back(Phase::em);
  return phases;
}

StartingCentres::Settings starting_means_of(const GmmOptions& options) {
  const auto* method = std::get_if<GmmInit>(&options.init);
  if (method == nullptr || *method != GmmInit::kmeans) return {KMeansInit::random, options.components};
  return {KMeansInit::scalable, options.components, options.relocate};
}

LloydSettings lloyd_of(const GmmOptions& options) {
  // The mixture's tolerance is in other units, but 0 still means all iterations.
  return {options.kmeans_iterations, options.tolerance > 0 ? KMeansOptions().tolerance : 0, options.starved};
}

class GmmTrainer : public Trainer {
 public:
  GmmTrainer(const GmmOptions& options, const ColumnSummary& columns, engine::Random random)
      : columns_(columns),
        rule_(options, columns),
        phases_(phases_of(options)),
        seeding_(starting_means_of(options), random.stream(0)),
        lloyd_(lloyd_of(options), random.stream(1)),
        growth_(options, columns, rule_, random.stream(3)),
        split_merge_(options, rule_, random.stream(4)),
        em_(options, rule_, random.stream(2)) {
    if (const auto* centres = std::get_if<Matrix>(&options.init)) lloyd_.begin(*centres);
    if (const auto* mixture = std::get_if<GmmModel>(&options.init)) em_.begin(*mixture);
  }

  std::size_t phase() const override { return phase_; }
  std::size_t iterations() const override { return em_.course().history.size(); }

  void step(const Workspace& work) override {
    if (advance(work)) ++phase_;
  }

  void transfer(engine::Archive& archive) override {
    archive(phase_, seeding_, lloyd_, growth_, split_merge_, em_, score_);
  }

  Fit take_fit() override {
    const Course& course = em_.course();
    GmmModel model = em_.take_model();
    model.history = course.history;
    return {std::move(model),
            score_,
            course.history.size(),
            course.converged,
            course.reseeded + lloyd_.course().reseeded,
            course.seconds,
            em_.shortlist_report()};
  }

 private:
  // Each takes a step, and returns true if that ends its phase.
  bool advance(const Workspace& work) {
    const Phase phase = phases_[phase_];
    if (phase == Phase::seed) return seed(work);
    if (phase == Phase::kmeans) return cluster(work);
    if (phase == Phase::grow) return prepare(growth_, work);
    if (phase == Phase::em) return refine(work);
    const bool done = prepare(split_merge_, work);
    em_.succeed(split_merge_.lists());
    return done;
  }

  template <class Method>
  bool prepare(Method& method, const Workspace& work) {
    if (!method.step(work)) return false;
    hand_on(method.take_model());
    return true;
  }

  bool seed(const Workspace& work) {
    if (!seeding_.step(work)) return false;
    if (phases_[phase_ + 1] == Phase::kmeans) {
      lloyd_.begin(seeding_.take_centres());
    } else {
      hand_on(mixture_around(seeding_.take_centres(), columns_, rule_));
    }
    return true;
  }

  bool cluster(const Workspace& work) {
    if (!lloyd_.over()) {
      lloyd_.iterate(work);
      return false;
    }
    const engine::ExactSums sums = lloyd_.measure(work, Moments::second);
    hand_on(mixture_of_clusters(lloyd_.take_centres(), sums, columns_, rule_));
    return true;
  }

  bool refine(const Workspace& work) {
    if (em_.within_iteration()) {
      em_.iterate(work);
      return false;
    }
    if (iterate_unless_over(em_, work)) return false;
    score_ = em_.measure(work);
    return true;
  }

  void hand_on(GmmModel model) {
    if (phases_[phase_ + 1] == Phase::split_merge) {
      split_merge_.begin(std::move(model));
    } else {
      em_.begin(std::move(model));
    }
  }

  const ColumnSummary& columns_;
  VarianceRule rule_;
  std::vector<Phase> phases_;
  StartingCentres seeding_;
  Lloyd lloyd_;
  Growth growth_;
  SplitMerge split_merge_;
  Em em_;
  std::size_t phase_ = 0;
  double score_ = 0;
};

class GmmRecipe : public Recipe {
 public:
  explicit GmmRecipe(GmmOptions options) : options_(std::move(options)) {
    if (const auto* centres = std::get_if<Matrix>(&options_.init)) check_centres(*centres, "the start");
    if (const auto* mixture = std::get_if<GmmModel>(&options_.init)) {
      check_mixture(*mixture, "the start");
      if (!options_.covariance) options_.covariance = mixture->covariance;
    }
    options_.components = settle_components(options_.components, given(), options_.restarts);
    check_amount("--tolerance", options_.tolerance);
    check_amount("--variance-floor", options_.variance_floor.value_or(0));
    check_amount("--regularization", options_.regularization);
    if (options_.starved == Starved::farthest) throw UsageError("--starved farthest is for k-means");
    if (options_.shortlist && options_.batch_rows > 0) {
      throw UsageError(
          "--shortlist cannot be combined with --batch-rows: a list needs the same blocks in every pass");
    }
    if (!options_.update.means && !options_.update.variances && !options_.update.weights) {
      throw UsageError("--update names nothing. Give some of means, variances and weights.");
    }
  }

  std::vector<std::string> phases() const override {
    std::vector<std::string> names;
    for (const Phase phase : phases_of(options_)) {
      names.emplace_back(gmm_phase_names.at(static_cast<std::size_t>(phase)));
    }
    return names;
  }
  std::size_t components() const override { return options_.components; }
  std::size_t restarts() const override { return options_.restarts; }
  void check(const engine::Catalog& catalog) const override {
    check_data(catalog, components(), given());
    check_width(form(), catalog.columns(), "the data");
  }

  Workload workload(std::size_t columns, std::size_t block_rows) const override {
    return {.columns = columns,
            .block_rows = block_rows,
            .centres = has(Phase::kmeans) ? starting_means_of(options_).most_centres(columns) : 0,
            .clusters = has(Phase::kmeans) ? starting_means_of(options_).most_clusters(columns) : 0,
            .components = has(Phase::split_merge) ? SplitMerge::most_components(form(), components(), columns)
                                                  : components(),
            .precision = options_.precision,
            .covariance = form(),
            .shortlist = options_.shortlist};
  }

  engine::Needs needs(std::size_t columns) const override {
    const auto* mixture = std::get_if<GmmModel>(&options_.init);
    const Covariance start = mixture != nullptr ? mixture->covariance : Covariance::diagonal;
    engine::Needs each{em_need(start, components(), columns), em_need(form(), components(), columns)};
    if (options_.shortlist) each.back().bytes += Shortlists::bytes(form(), components(), columns);
    if (has(Phase::kmeans)) each.push_back(starting_means_of(options_).need(columns));
    if (has(Phase::split_merge)) {
      each.push_back(SplitMerge::need(form(), components(), columns));
      const std::size_t most = SplitMerge::most_components(form(), components(), columns);
      if (options_.shortlist) each.back().bytes += Shortlists::bytes(form(), most, columns);
    }
    // One phase works at a time.
    return {{"model and seeding", std::ranges::max(each, {}, &engine::Need::bytes).bytes,
             std::ranges::max(each, {}, &engine::Need::bytes_per_thread).bytes_per_thread}};
  }

  std::unique_ptr<Trainer> start(std::size_t restart, const ColumnSummary& columns) const override {
    return std::make_unique<GmmTrainer>(options_, columns, engine::Random(options_.seed).stream(restart));
  }
  bool better(double score, double other) const override { return Em::better(score, other); }

 private:
  const Matrix* given() const {
    const auto* mixture = std::get_if<GmmModel>(&options_.init);
    return mixture != nullptr ? &mixture->means : std::get_if<Matrix>(&options_.init);
  }
  Covariance form() const { return options_.covariance.value_or(Covariance::diagonal); }
  bool has(Phase phase) const { return std::ranges::count(phases_of(options_), phase) > 0; }

  GmmOptions options_;
};

}  // namespace

std::unique_ptr<Recipe> make_recipe(GmmOptions options) {
  return std::make_unique<GmmRecipe>(std::move(options));
}

}  // namespace mixtide::algorithms
