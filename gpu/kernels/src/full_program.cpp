#include <numbers>

#include "full_tables.hpp"

namespace mixtide::gpu {
namespace {

using algorithms::Moments;
using algorithms::SumLayout;
using namespace kernels;

struct FullScratch {
  FullScratch(const void* base, const Target& target, const SumLayout& sums, std::size_t count) {
    const algorithms::Workload& workload = target.workload;
    const std::size_t rows = count * workload.block_rows;
    const bool single = workload.precision == Precision::float32;
    Carver carver(base);
    blocks = {carver, workload, sums.moments, count};
    state = {carver.take<double>(rows), carver.take<double>(rows)};
    framed = carver.take<float>(single ? rows * workload.columns : 0);
    turned_singles = carver.take<float>(single ? turned_values(workload, count) : 0);
    turned_doubles = carver.take<double>(turned_values(workload, count));
    kept = carver.take<double>(sums.moments != Moments::none ? rows * sums.components : 0);
    partials = {carver.take<double>(count * sums.size()), sums.size()};
    bytes = carver.bytes();
  }

  BlockLevels blocks;
  RowState state{};
  float* framed;
  float* turned_singles;
  double* turned_doubles;
  double* kept;
  Partials partials{};
  std::size_t bytes;
};

/// The launches of one level for one batch.
template <class Real>
struct FullSweeps {
  void score(Real* turned) const {
    launch(launcher, work.tiles, TurnRows<Real>{rows, stage, turned});
    launch(launcher, work.tiles, PlainScores<Real, FullTable<Real>>{rows, table, stage, state, kept});
  }

  void take_moments(const Partials& partials, const double* units, const double* greatest) const {
    launch(launcher, work.blocks * stage.end * patches_for(rows.columns + 1),
           CrossMoments<Real>{rows, table, stage, state, kept, units, partials, greatest});
  }

  void rank_posteriors(int wanted, const RowOutputs& out) const {
    launch(launcher, work.tiles,
           TopPosteriors<Real, FullTable<Real>>{rows, table, stage, state, wanted, out.posteriors,
                                                out.posterior_components});
  }

  Launcher& launcher;
  const Work& work;
  Rows rows;
  FullTable<Real> table;
  Stage stage;
  RowState state;
  KeptScores kept;
};

class FullProgram final : public Program {
 public:
  FullProgram(const Target& target, const GmmModel& model, const MixtureTask& task)
      : target_(target),
        sums_{model.weights.size(), model.means.columns, task.moments},
        posteriors_(task.posteriors),
        mixture_(pack_full_mixture(target, model, task.careful)) {}

  std::span<const std::byte> parameters() const override { return mixture_.parameters; }
  SumLayout sums() const override { return sums_; }

  void enqueue(Launcher& launcher, const Buffers& buffers, const Batch& batch) const override {
    const Work work(target_, batch);
    const FullTables tables(buffers.parameters, target_, sums_.components);
    const FullScratch scratch(buffers.scratch, target_, sums_, work.blocks);
    const RowOutputs outputs = posteriors_ ? batch.outputs : RowOutputs{};
    const RowState state{scratch.state.best, scratch.state.excess, outputs.assignments};
    const auto sweeps = [&]<class Real>(Level level, const Rows& rows, const FullTables::Part<Real>& part,
                                        const Real* turned) {
      return FullSweeps<Real>{launcher,
                              work,
                              rows,
                              {part.means, part.factors, part.constants, turned},
                              mixture_.stage(level, scratch.blocks.levels, tables.components),
                              state,
                              {scratch.kept, mixture_.ends[double_level]}};
    };
    const auto singles =
        sweeps(single_level, work.framed(scratch.framed), tables.singles, scratch.turned_singles);
    const auto doubles = sweeps(double_level, work.rows, tables.doubles, scratch.turned_doubles);
    const bool single = mixture_.has_singles();

    scratch.blocks.reset(launcher, work, single ? single_level : double_level);
    scratch.blocks.grade_weights(launcher, work);
    if (single) {
      launch(
          launcher, work.tiles,
          FrameRows{
              work.rows, {tables.centre, tables.scale}, scratch.framed, scratch.blocks.levels, single_level});
      singles.score(scratch.turned_singles);
    }
    doubles.score(scratch.turned_doubles);
    launch(launcher, work.blocks,
           TotalScores{work.rows, state, std::numbers::ln2, scratch.partials, outputs.scores});
    if (sums_.moments != Moments::none) {
      if (single) singles.take_moments(scratch.partials, tables.units, scratch.blocks.greatest);
      doubles.take_moments(scratch.partials, nullptr, nullptr);
    }
    if (const int wanted = posteriors_.value_or(0); wanted > 0) {
      if (single) singles.rank_posteriors(wanted, outputs);
      doubles.rank_posteriors(wanted, outputs);
    }
    fold(launcher, *this, buffers.accumulator, scratch.partials, work.blocks);
  }

 private:
  Target target_;
  SumLayout sums_;
  std::optional<int> posteriors_;
  PackedMixture mixture_;
};

}  // namespace

Footprint full_footprint(const Target& target, std::size_t blocks) {
  if (target.workload.covariance != Covariance::full) return {};
  const std::size_t components = target.workload.components;
  const SumLayout sums{components, target.workload.columns, Moments::cross};
  return {.parameters = FullTables(nullptr, target, components).bytes,
          .scratch = FullScratch(nullptr, target, sums, blocks).bytes};
}

std::unique_ptr<Program> full_program(const Target& target, const GmmModel& model, const MixtureTask& task) {
  return std::make_unique<FullProgram>(target, model, task);
}

}  // namespace mixtide::gpu
