#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/frame.hpp>
#include <mixtide/algorithms/mixture_sums.hpp>

#include "full_tables.hpp"
#include "mixture_tables.hpp"

// A tied mixture is scored as a diagonal one on whitened rows.
namespace mixtide::gpu {
namespace {

using algorithms::MixtureLayout;
using algorithms::Moments;
using namespace kernels;

/// Moments need every pair's score, and only the plain kernels can keep those.
Target scoring_target(const Target& target, Moments moments) {
  return {target.workload, moments == Moments::none ? target.tier : Tier::plain};
}

struct TiedTables {
  TiedTables(const void* base, const Target& target, std::size_t count) {
    const std::size_t bands = bands_for(target.workload.columns);
    Carver carver(base);
    diagonal = carver.take<std::byte>(MixtureTables(nullptr, target, count).bytes);
    centre = carver.take<Slice<double>>(bands);
    factor = carver.take<Slice<double>>(slices_before(bands));
    means = carver.take<double>(count * target.workload.columns);
    bytes = carver.bytes();
  }

  std::byte* diagonal;  ///< MixtureTables.
  Slice<double>* centre;
  Slice<double>* factor;
  double* means;  ///< In the data's units and the model's order.
  std::size_t bytes;
};

struct TiedScratch {
  TiedScratch(const void* base, const Target& target, const MixtureLayout& sums, std::size_t blocks) {
    const std::size_t rows = blocks * target.workload.block_rows;
    Carver carver(base);
    diagonal = carver.take<std::byte>(scoring_scratch(target, blocks));
    turned = carver.take<double>(turned_values(target.workload, blocks));
    whitened = carver.take<double>(rows * sums.columns);
    kept = {carver.take<double>(sums.pools ? rows * sums.components : 0), static_cast<int>(sums.components)};
    partials = {carver.take<double>(blocks * sums.size()), sums.size()};
    bytes = carver.bytes();
  }

  std::byte* diagonal;
  double* turned;
  double* whitened;  ///< Then the residuals.
  KeptScores kept{};
  Partials partials{};
  std::size_t bytes;
};

GmmModel whitened_mixture(const GmmModel& model, const algorithms::Whitening& whitening,
                          std::span<const double> centre) {
  GmmModel white{model.weights, Matrix(model.means.rows, centre.size()),
                 Matrix(model.means.rows, centre.size())};
  for (std::size_t k = 0; k < model.means.rows; ++k) {
    std::ranges::copy(whitening.variances, white.covariances.row(k).begin());
    for (std::size_t d = 0; d < centre.size(); ++d) {
      double sum = 0;
      for (std::size_t e = 0; e <= d; ++e) sum += whitening.matrix(d, e) * (model.means(k, e) - centre[e]);
      white.means(k, d) = sum;
    }
  }
  return white;
}

class TiedProgram final : public Program {
 public:
  TiedProgram(const Target& target, const GmmModel& model, const MixtureTask& task)
      : target_(scoring_target(target, task.moments)),
        sums_(model, task.moments),
        posteriors_(task.posteriors) {
    const algorithms::Whitening whitening = algorithms::whitening_of(model, 0);
    const std::vector<double> centre = algorithms::frame_of_mixture(model).centre;
    mixture_ = pack_mixture(target_, whitened_mixture(model, whitening, centre), Moments::none, task.careful);
    mixture_.parameters.resize(TiedTables(nullptr, target_, sums_.components).bytes);
    const TiedTables tables(mixture_.parameters.data(), target_, sums_.components);
    std::ranges::copy(model.means.values, tables.means);
    for (std::size_t d = 0; d < centre.size(); ++d) {
      entry_of(tables.centre, d) = centre[d];
      for (std::size_t e = 0; e <= d; ++e) entry_of(tables.factor, d, e) = whitening.matrix(d, e);
    }
  }

  std::span<const std::byte> parameters() const override { return mixture_.parameters; }
  algorithms::SumLayout sums() const override { return {sums_.components, sums_.columns, sums_.moments}; }
  std::size_t sum_count() const override { return sums_.size(); }

  void enqueue(Launcher& launcher, const Buffers& buffers, const Batch& batch) const override {
    const Work work(target_, batch);
    const TiedTables tables(buffers.parameters, target_, sums_.components);
    const TiedScratch scratch(buffers.scratch, target_, sums_, work.blocks);
    launch(launcher, work.tiles, TurnRows<double>{work.rows, {}, scratch.turned});
    launch(launcher, work.tiles,
           WhitenRows{work.rows, scratch.turned, tables.centre, tables.factor, scratch.whitened});
    const RowState state =
        score_rows(launcher, target_, mixture_, {tables.diagonal, nullptr, scratch.diagonal},
                   {scratch.whitened, engine::ElementType::float64, batch.rows, {}, batch.weights},
                   {posteriors_ ? batch.outputs : RowOutputs{}, posteriors_.value_or(0), scratch.kept,
                    scratch.partials});
    if (sums_.pools) {
      const bool pruned = target_.workload.precision == Precision::float32;
      launch(launcher, work.tiles,
             Residuals{work.rows, state, scratch.kept, pruned, tables.means, scratch.whitened});
      launch(launcher, work.blocks * grid_for(32 * sums_.components),
             FirstMoments{work.rows, scratch.kept, tables.means, scratch.partials});
      launch(launcher, work.blocks * patches_for(sums_.columns),
             PooledMoments{work.rows,
                           scratch.whitened,
                           reinterpret_cast<const double*>(tables.centre),
                           {scratch.partials.values + sums_.pooled(0, 0), scratch.partials.stride}});
    }
    fold(launcher, *this, buffers.accumulator, scratch.partials, work.blocks);
  }

 private:
  Target target_;
  MixtureLayout sums_;
  std::optional<int> posteriors_;
  PackedMixture mixture_;
};

}  // namespace

Footprint tied_footprint(const Target& target, std::size_t blocks) {
  const algorithms::Workload& workload = target.workload;
  if (workload.covariance != Covariance::tied) return {};
  // Tensor cores only add to what the plain kernels need.
  const MixtureLayout sums(Covariance::tied, workload.components, workload.columns, Moments::first);
  return {.parameters = TiedTables(nullptr, target, workload.components).bytes,
          .scratch = TiedScratch(nullptr, target, sums, blocks).bytes};
}

std::unique_ptr<Program> tied_program(const Target& target, const GmmModel& model, const MixtureTask& task) {
  return std::make_unique<TiedProgram>(target, model, task);
}

}  // namespace mixtide::gpu
