#include <mixtide/algorithms/trainer.hpp>

#include <numeric>

#include <mixtide/algorithms/cosine.hpp>

#include "src/checks.hpp"
#include "src/last_phase.hpp"
#include "src/lloyd.hpp"
#include "src/relocation.hpp"

namespace mixtide::algorithms {
namespace {

StartingCentres::Settings seeding_of(const KMeansOptions& options) {
  const auto* method = std::get_if<KMeansInit>(&options.init);
  if (method == nullptr) return {KMeansInit::plus_plus, options.components};  // Which re-seeding uses.
  return {*method, options.components, options.relocate};
}

LloydSettings lloyd_of(const KMeansOptions& options, const ColumnSummary& columns) {
  LloydSettings settings{options.iterations, options.tolerance, options.starved};
  if (options.shift_tolerance) {
    const double variances = std::accumulate(columns.variance.begin(), columns.variance.end(), 0.0);
    settings.least_shift =
        *options.shift_tolerance * variances / static_cast<double>(columns.variance.size());
  }
  return settings;
}

class KMeansTrainer : public Trainer {
 public:
  KMeansTrainer(const KMeansOptions& options, const ColumnSummary& columns, engine::Random random)
      : seeding_(seeding_of(options), random.stream(0)),
        lloyd_(lloyd_of(options, columns), random.stream(1)),
        seeds_(std::holds_alternative<KMeansInit>(options.init)),
        metric_(options.metric) {
    if (!seeds_) lloyd_.begin(std::get<Matrix>(options.init));
  }

  std::size_t phase() const override { return phase_; }
  std::size_t iterations() const override { return lloyd_.course().history.size(); }

  void step(const Workspace& work) override {
    if (seeds_ && phase_ == 0) {
      if (!seeding_.step(work)) return;
      lloyd_.begin(seeding_.take_centres());
    } else {
      if (iterate_unless_over(lloyd_, work)) return;
      const engine::ExactSums sums = lloyd_.measure(work, Moments::count);
      inertia_ = sums[SumLayout::score];
      for (std::size_t index = 1; index < sums.size(); ++index) counts_.push_back(sums[index]);
    }
    ++phase_;
  }

  void transfer(engine::Archive& archive) override { archive(phase_, seeding_, lloyd_, inertia_, counts_); }

  Fit take_fit() override {
    const Course& course = lloyd_.course();
    return {KMeansModel{lloyd_.take_centres(), std::move(counts_), course.history, {}, metric_},
            inertia_,
            course.history.size(),
            course.converged,
            course.reseeded,
            course.seconds};
  }

 private:
  StartingCentres seeding_;
  Lloyd lloyd_;
  bool seeds_;
  Metric metric_;
  std::size_t phase_ = 0;
  double inertia_ = 0;
  std::vector<double> counts_;
};

class KMeansRecipe : public Recipe {
 public:
  explicit KMeansRecipe(KMeansOptions options) : options_(std::move(options)) {
    if (given() != nullptr) check_centres(*given(), "the start");
    if (given() != nullptr && options_.metric == Metric::cosine)
      make_directions(std::get<Matrix>(options_.init), "the start");
    options_.components = settle_components(options_.components, given(), options_.restarts);
    check_amount("--tolerance", options_.tolerance);
    check_amount("shift_tolerance", options_.shift_tolerance.value_or(0));
    if (options_.batch_rows > 0 && (options_.starved == Starved::farthest || options_.shift_tolerance))
      throw UsageError("--starved farthest and a shift tolerance need whole passes, so not --batch-rows");
  }

  std::vector<std::string> phases() const override {
    if (given() != nullptr) return {"k-means"};
    return {"seed", "k-means"};
  }
  std::size_t components() const override { return options_.components; }
  std::size_t restarts() const override { return options_.restarts; }
  void check(const engine::Catalog& catalog) const override { check_data(catalog, components(), given()); }

  Workload workload(std::size_t columns, std::size_t block_rows) const override {
    return {.columns = columns,
            .block_rows = block_rows,
            .centres = seeding_of(options_).most_centres(columns),
            .clusters = seeding_of(options_).most_clusters(columns)};
  }

  engine::Needs needs(std::size_t columns) const override { return {seeding_of(options_).need(columns)}; }

  std::unique_ptr<Trainer> start(std::size_t restart, const ColumnSummary& columns) const override {
    return std::make_unique<KMeansTrainer>(options_, columns, engine::Random(options_.seed).stream(restart));
  }
  bool better(double score, double other) const override { return Lloyd::better(score, other); }

 private:
  const Matrix* given() const { return std::get_if<Matrix>(&options_.init); }

  KMeansOptions options_;
};

}  // namespace

std::unique_ptr<Recipe> make_recipe(KMeansOptions options) {
  return std::make_unique<KMeansRecipe>(std::move(options));
}

}  // namespace mixtide::algorithms
