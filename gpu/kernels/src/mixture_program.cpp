#include <numbers>
#include <optional>

#include "mixture_tables.hpp"

namespace mixtide::gpu {
namespace {

using algorithms::Moments;
using algorithms::SumLayout;
using namespace kernels;

struct MixtureScratch {
  MixtureScratch(const void* base, const Target& target, const SumLayout& sums, std::size_t count) {
    const algorithms::Workload& workload = target.workload;
    const std::size_t rows = count * workload.block_rows;
    Carver carver(base);
    blocks = {carver, workload, sums.moments, count};
    state = {carver.take<double>(rows), carver.take<double>(rows)};
    framed = carver.take<float>(lowest_mixture_level(target) <= single_level ? rows * workload.columns : 0);
    tiles =
        carver.take<std::byte>(count * tiles_for(workload.block_rows) * mixture_shape(target).tile_bytes());
    const bool listed = sums.moments != Moments::none && mixture_shape(target).steps > 0;
    const std::size_t component_tiles = listed ? tiles_for(sums.components) : 0;
    const std::size_t teams = count * divide_up(component_tiles, team_tiles);
    summits = carver.take<float>(rows * component_tiles);
    lists = {carver.take<LiveTile>(teams * tiles_for(workload.block_rows)), carver.take<int>(teams)};
    partials = {carver.take<double>(count * sums.size()), sums.size()};
    graded = carver.take<double>(listed && workload.weighted ? count * sums.size() : 0);
    bytes = carver.bytes();
  }

  BlockLevels blocks;
  RowState state{};
  float* framed;
  std::byte* tiles;
  float* summits;
  LiveLists lists{};
  Partials partials{};
  double* graded;  ///< The moments of one grade of weights, laid out like the partials.
  std::size_t bytes;
};

/// The launches for one batch. The host cannot know the blocks' levels without waiting, so it launches every
/// level that might be needed, and thread blocks with nothing to do return at once.
class Sweeps {
 public:
  Sweeps(Launcher& launcher, const Target& target, const PackedMixture& mixture, const SumLayout& sums,
         const Buffers& buffers, const Batch& batch, std::int32_t* assignments)
      : launcher_(launcher),
        tier_(target.tier),
        mixture_(mixture),
        shape_(mixture.ends[split_level] > 0 ? mixture_shape(target) : SplitShape{}),
        work_(target, batch),
        tables_(buffers.parameters, target, sums.components),
        scratch_(buffers.scratch, target, sums, work_.blocks),
        state_{scratch_.state.best, scratch_.state.excess, assignments} {}

  /// `all_framed`: whether float32 rows are needed even for blocks that tensor cores take.
  void prepare_rows(bool all_framed) const {
    const FrameView frame{tables_.centre, tables_.scale};
    const Level lowest = shape_.steps > 0 ? split_level : has_singles() ? single_level : double_level;
    scratch_.blocks.reset(launcher_, work_, lowest);
    shape_.visit([&](auto steps) {
      launch(launcher_, work_.tiles,
             SplitRows<steps>{work_.rows, frame, tiles_at<steps>(scratch_.tiles), 1, scratch_.blocks.levels});
    });
    scratch_.blocks.grade_weights(launcher_, work_);
    if (!has_singles()) return;
    all_framed |= mixture_.ends[single_level] > mixture_.ends[split_level];
    launch(launcher_, work_.tiles,
           FrameRows{work_.rows, frame, scratch_.framed, scratch_.blocks.levels,
                     all_framed ? split_level : single_level});
  }

  void score(double* scores, const Partials& totals, const KeptScores& kept) const {
    shape_.visit(tier_, [&](auto tier, auto steps) {
      using Scores = TensorScores<tier, steps>;
      launch(launcher_, work_.blocks * divide_up(work_.tiles_per_block, Scores::groups),
             Scores{work_.rows, tiles_at<steps>(scratch_.tiles), tiles_at<steps>(tables_.tiles),
                    stage(split_level), state_, scratch_.summits});
    });
    if (has_singles()) {
      launch(launcher_, work_.tiles,
             PlainScores<float>{framed(), singles(), stage(single_level), state_, kept});
    }
    launch(launcher_, work_.tiles,
           PlainScores<double>{work_.rows, doubles(), stage(double_level), state_, kept});
    launch(launcher_, work_.blocks, TotalScores{work_.rows, state_, std::numbers::ln2, totals, scores});
  }

  void take_moments() const {
    if (scratch_.graded == nullptr) {
      take_split_moments(stage(split_level), 0, scratch_.partials);
    } else if (shape_.steps > 0) {
      for (int grade = 0; grade < grades; ++grade) add_grade(grade);
    }
    if (has_singles()) {
      launch(launcher_, work_.blocks * tiles_for(mixture_.ends[single_level]),
             PlainMoments<float>{framed(), singles(), stage(single_level), state_, tables_.units,
                                 scratch_.partials, scratch_.blocks.greatest});
    }
    launch(
        launcher_, work_.blocks * tiles_for(mixture_.ends[double_level]),
        PlainMoments<double>{work_.rows, doubles(), stage(double_level), state_, nullptr, scratch_.partials});
  }

  void rank_posteriors(int wanted, const RowOutputs& out) const {
    if (has_singles()) {
      Stage with_split = stage(single_level);
      with_split.begin = 0;
      launch(launcher_, work_.tiles,
             TopPosteriors<float>{framed(), singles(), with_split, state_, wanted, out.posteriors,
                                  out.posterior_components});
    }
    launch(launcher_, work_.tiles,
           TopPosteriors<double>{work_.rows, doubles(), stage(double_level), state_, wanted, out.posteriors,
                                 out.posterior_components});
  }

  const RowState& state() const { return state_; }
  const Partials& partials() const { return scratch_.partials; }

 private:
  void take_split_moments(const Stage& of, int grade, const Partials& partials) const {
    shape_.visit(tier_, [&](auto tier, auto steps) {
      const std::size_t teams = work_.blocks * divide_up(tiles_for(of.end), team_tiles);
      launch(launcher_, teams,
             ListLiveRows{work_.rows, of, state_, scratch_.summits, scratch_.lists, scratch_.blocks.by_row,
                          grade});
      launch(launcher_, teams,
             TensorMoments<tier, steps>{work_.rows, scratch_.lists, tiles_at<steps>(scratch_.tiles),
                                        tiles_at<steps>(tables_.tiles), of, tables_.means, tables_.centre,
                                        tables_.units, partials});
    });
  }

  void add_grade(int grade) const {
    Stage of = stage(split_level);
    of.levels = scratch_.blocks.grade_levels + grade * work_.blocks;
    take_split_moments(of, grade, {scratch_.graded, scratch_.partials.stride});
    const int stride = 1 + 2 * work_.rows.columns;
    launch(launcher_, work_.blocks * grid_for(static_cast<std::size_t>(of.end) * stride),
           AddGrade{of, grade, scratch_.blocks.greatest, stride, scratch_.graded, scratch_.partials});
  }

  bool has_singles() const { return mixture_.has_singles(); }
  Rows framed() const { return work_.framed(scratch_.framed); }
  Table<float> singles() const {
    return {tables_.single_means, tables_.single_gains, tables_.single_constants};
  }
  Table<double> doubles() const { return {tables_.means, tables_.gains, tables_.constants}; }
  Stage stage(Level level) const { return mixture_.stage(level, scratch_.blocks.levels, tables_.components); }

  Launcher& launcher_;
  Tier tier_;
  const PackedMixture& mixture_;
  SplitShape shape_;
  Work work_;
  MixtureTables tables_;
  MixtureScratch scratch_;
  RowState state_;
};

class MixtureProgram final : public Program {
 public:
  MixtureProgram(const Target& target, const GmmModel& model, const MixtureTask& task)
      : target_(target),
        sums_{model.weights.size(), model.means.columns, task.moments},
        posteriors_(task.posteriors),
        mixture_(pack_mixture(target, model, task.moments, task.careful)) {}

  std::span<const std::byte> parameters() const override { return mixture_.parameters; }
  SumLayout sums() const override { return sums_; }

  void enqueue(Launcher& launcher, const Buffers& buffers, const Batch& batch) const override {
    const RowOutputs outputs = posteriors_ ? batch.outputs : RowOutputs{};
    const int wanted = posteriors_.value_or(0);
    const Sweeps sweeps(launcher, target_, mixture_, sums_, buffers, batch, outputs.assignments);
    sweeps.prepare_rows(wanted > 0);
    sweeps.score(outputs.scores, sweeps.partials(), {});
    if (sums_.moments != Moments::none) sweeps.take_moments();
    if (wanted > 0) sweeps.rank_posteriors(wanted, outputs);
    fold(launcher, *this, buffers.accumulator, sweeps.partials(), Work(target_, batch).blocks);
  }

 private:
  Target target_;
  SumLayout sums_;
  std::optional<int> posteriors_;
  PackedMixture mixture_;
};

}  // namespace

Footprint mixture_footprint(const Target& target, std::size_t blocks) {
  const algorithms::Workload& workload = target.workload;
  if (workload.components == 0) return {};
  return {.parameters = MixtureTables(nullptr, target, workload.components).bytes,
          .scratch = MixtureScratch(nullptr, target, {workload.components, workload.columns, Moments::second},
                                    blocks)
                         .bytes};
}

std::unique_ptr<Program> diagonal_program(const Target& target, const GmmModel& model,
                                          const MixtureTask& task) {
  return std::make_unique<MixtureProgram>(target, model, task);
}

RowState score_rows(Launcher& launcher, const Target& target, const PackedMixture& mixture,
                    const Buffers& buffers, const Batch& batch, const Scoring& scoring) {
  const SumLayout sums{static_cast<std::size_t>(mixture.ends[double_level]), target.workload.columns};
  const Sweeps sweeps(launcher, target, mixture, sums, buffers, batch, scoring.outputs.assignments);
  sweeps.prepare_rows(scoring.posteriors > 0);
  sweeps.score(scoring.outputs.scores, scoring.partials, scoring.kept);
  if (scoring.posteriors > 0) sweeps.rank_posteriors(scoring.posteriors, scoring.outputs);
  return sweeps.state();
}

std::size_t scoring_scratch(const Target& target, std::size_t blocks) {
  return MixtureScratch(nullptr, target, {}, blocks).bytes;
}

}  // namespace mixtide::gpu
