#include <numbers>
#include <optional>

#include "mixture_tables.hpp"

namespace mixtide::gpu {
namespace {

using algorithms::Moments;
using algorithms::SumLayout;
using namespace kernels;

struct MixtureScratch {
  MixtureScratch(const void* base, const Target& target, const SumLayout& sums, std::size_t blocks) {
    const algorithms::Workload& workload = target.workload;
    const std::size_t rows = blocks * workload.block_rows;
    Carver carver(base);
    levels = carver.take<int>(blocks);
    state = {carver.take<double>(rows), carver.take<double>(rows)};
    framed = carver.take<float>(lowest_mixture_level(target) <= single_level ? rows * workload.columns : 0);
    tiles =
        carver.take<std::byte>(blocks * tiles_for(workload.block_rows) * mixture_shape(target).tile_bytes());
    const bool listed = sums.moments != Moments::none && mixture_shape(target).steps > 0;
    const std::size_t component_tiles = listed ? tiles_for(sums.components) : 0;
    const std::size_t teams = blocks * divide_up(component_tiles, team_tiles);
    summits = carver.take<float>(rows * component_tiles);
    lists = {carver.take<LiveTile>(teams * tiles_for(workload.block_rows)), carver.take<int>(teams)};
    partials = {carver.take<double>(blocks * sums.size()), sums.size()};
    bytes = carver.bytes();
  }

  int* levels;
  RowState state{};
  float* framed;
  std::byte* tiles;
  float* summits;
  LiveLists lists{};
  Partials partials{};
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
    launch(launcher_, grid_for(work_.blocks),
           ResetLevels{scratch_.levels, static_cast<int>(work_.blocks), lowest});
    shape_.visit([&](auto steps) {
      launch(launcher_, work_.tiles,
             SplitRows<steps>{work_.rows, frame, tiles_at<steps>(scratch_.tiles), 1, scratch_.levels});
    });
    if (!has_singles()) return;
    all_framed |= mixture_.ends[single_level] > mixture_.ends[split_level];
    launch(launcher_, work_.tiles,
           FrameRows{work_.rows, frame, scratch_.framed, scratch_.levels,
                     all_framed ? split_level : single_level});
  }

  void score(double* scores) const {
    shape_.visit(tier_, [&](auto tier, auto steps) {
      using Scores = TensorScores<tier, steps>;
      launch(launcher_, work_.blocks * divide_up(work_.tiles_per_block, Scores::groups),
             Scores{work_.rows, tiles_at<steps>(scratch_.tiles), tiles_at<steps>(tables_.tiles),
                    stage(split_level), state_, scratch_.summits});
    });
    if (has_singles()) {
      launch(launcher_, work_.tiles, PlainScores<float>{framed(), singles(), stage(single_level), state_});
    }
    launch(launcher_, work_.tiles, PlainScores<double>{work_.rows, doubles(), stage(double_level), state_});
    launch(launcher_, work_.blocks,
           TotalScores{work_.rows, state_, std::numbers::ln2, scratch_.partials, scores});
  }

  void take_moments() const {
    shape_.visit(tier_, [&](auto tier, auto steps) {
      const std::size_t teams = work_.blocks * divide_up(tiles_for(mixture_.ends[split_level]), team_tiles);
      launch(launcher_, teams,
             ListLiveRows{work_.rows, stage(split_level), state_, scratch_.summits, scratch_.lists});
      launch(launcher_, teams,
             TensorMoments<tier, steps>{work_.rows, scratch_.lists, tiles_at<steps>(scratch_.tiles),
                                        tiles_at<steps>(tables_.tiles), stage(split_level), tables_.means,
                                        tables_.centre, tables_.units, scratch_.partials});
    });
    if (has_singles()) {
      launch(launcher_, work_.blocks * tiles_for(mixture_.ends[single_level]),
             PlainMoments<float>{framed(), singles(), stage(single_level), state_, tables_.units,
                                 scratch_.partials});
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

  void finish(const Program& program, void* accumulator) const {
    fold(launcher_, program, accumulator, scratch_.partials, work_.blocks);
  }

 private:
  bool has_singles() const { return mixture_.ends[single_level] > 0; }
  Rows framed() const { return work_.framed(scratch_.framed); }
  Table<float> singles() const {
    return {tables_.single_means, tables_.single_gains, tables_.single_constants};
  }
  Table<double> doubles() const { return {tables_.means, tables_.gains, tables_.constants}; }
  Stage stage(Level level) const {
    return {.levels = scratch_.levels,
            .level = level,
            .begin = level == split_level ? 0 : mixture_.ends[level - 1],
            .end = mixture_.ends[level],
            .components = tables_.components,
            .offset = level == double_level ? 0 : mixture_.offset};
  }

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
  /// `posteriors` is empty for a program without results by row.
  MixtureProgram(const Target& target, const GmmModel& model, Moments moments,
                 std::span<const std::uint32_t> careful, std::optional<int> posteriors)
      : target_(target),
        sums_{model.weights.size(), model.means.columns, moments},
        posteriors_(posteriors),
        mixture_(pack_mixture(target, model, moments, careful)) {}

  std::span<const std::byte> parameters() const override { return mixture_.parameters; }
  SumLayout sums() const override { return sums_; }

  void enqueue(Launcher& launcher, const Buffers& buffers, const Batch& batch) const override {
    const RowOutputs outputs = posteriors_ ? batch.outputs : RowOutputs{};
    const int wanted = posteriors_.value_or(0);
    const Sweeps sweeps(launcher, target_, mixture_, sums_, buffers, batch, outputs.assignments);
    sweeps.prepare_rows(wanted > 0);
    sweeps.score(outputs.scores);
    if (sums_.moments != Moments::none) sweeps.take_moments();
    if (wanted > 0) sweeps.rank_posteriors(wanted, outputs);
    sweeps.finish(*this, buffers.accumulator);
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

std::unique_ptr<Program> mixture_sums_program(const Target& target, const GmmModel& model, Moments moments,
                                              std::span<const std::uint32_t> careful) {
  return std::make_unique<MixtureProgram>(target, model, moments, careful, std::nullopt);
}

std::unique_ptr<Program> mixture_scores_program(const Target& target, const GmmModel& model,
                                                std::size_t posteriors) {
  return std::make_unique<MixtureProgram>(target, model, Moments::none, std::span<const std::uint32_t>{},
                                          static_cast<int>(posteriors));
}

}  // namespace mixtide::gpu
