#include "src/shortlists.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/frame.hpp>
#include <mixtide/algorithms/portable_math.hpp>
#include <mixtide/engine/block_notes.hpp>

#include "src/matrices.hpp"

namespace mixtide::algorithms {
namespace {

struct ListPolicy {
  float cut;  ///< See ListRule. Those below are the logarithms of 1e-6 and 1e-5.
  std::size_t longest;
  double temperature;  ///< The anchor's log-densities are the model's, divided by this.
  double rebuild;  ///< Lists are made anew once they miss this much more of the mass than when they were new.
  double refuse;   ///< No update comes from lists that miss more.
};

ListPolicy policy_for(Covariance form) {
  // The diagonal only hints at a full component's density, so those lists reach further down and miss more.
  if (form == Covariance::full)
    return {.cut = -13.816F,
            .longest = longest_shortlist / 2,
            .temperature = 2,
            .rebuild = 0.002,
            .refuse = 0.05};
  return {.cut = -11.513F, .longest = longest_shortlist, .temperature = 1, .rebuild = 0.006, .refuse = 0.02};
}

GmmModel anchor_of(const GmmModel& model) {
  if (model.covariance == Covariance::tied) return model;
  GmmModel anchor{model.weights, model.means, Matrix(model.means.rows, model.means.columns)};
  for (std::size_t k = 0; k < model.means.rows; ++k) {
    for (std::size_t d = 0; d < model.means.columns; ++d) anchor.covariances(k, d) = variance_of(model, k, d);
  }
  const double temperature = policy_for(model.covariance).temperature;
  if (temperature == 1) return anchor;

  std::vector<double> logs = log_peaks(anchor);
  for (double& variance : anchor.covariances.values) variance *= temperature;
  for (std::size_t k = 0; k < logs.size(); ++k)
    logs[k] = logs[k] / temperature - log_peak(1, anchor.covariances.row(k));
  const double largest = std::ranges::max(logs);
  for (std::size_t k = 0; k < logs.size(); ++k) {
    if (model.weights[k] > 0) anchor.weights[k] = portable_exp(std::max(logs[k] - largest, -600.0));
  }
  return anchor;
}

}  // namespace

std::size_t Shortlists::bytes(Covariance form, std::size_t components, std::size_t columns) {
  const std::size_t tied = form == Covariance::tied ? columns * columns : 0;
  return (components * (2 * columns + 2) + tied) * sizeof(double);
}

bool Shortlists::prepare(const Workspace& work, const GmmModel& model) {
  listed_ = dense_left_ == 0;
  new_ = listed_ && wants_anchor_;
  if (!listed_) return false;
  if (new_) {
    anchor_ = GmmModel();  // Two would not fit the plan.
    anchor_ = anchor_of(model);
    wants_anchor_ = false;
    ++report_.builds;
  }
  const std::size_t components = model.means.rows;
  const std::uint64_t rows = std::min<std::uint64_t>(work.data.layout().block_rows(), work.data.rows());
  const std::uint64_t entries = rows * std::min(components, policy_for(model.covariance).longest);
  // A rank also keeps the lists of blocks that it takes over.
  const std::uint64_t mine = work.data.my_blocks().size();
  const std::uint64_t blocks = mine + (work.data.blocks_can_move() ? mine / 8 + 2 : 0);
  work.shortlists->make_room(blocks, (components + entries) * sizeof(std::uint16_t));
  if (new_ || !notes_match_) work.shortlists->clear();
  notes_match_ = true;
  return true;
}

std::unique_ptr<engine::SumKernel> Shortlists::kernel(const Workspace& work, const GmmModel& model,
                                                      std::span<const std::uint32_t> careful) const {
  return dynamic_cast<ShortlistKernels&>(work.kernels)
      .listed_sums(model, {{anchor_, policy_for(model.covariance).cut, policy_for(model.covariance).longest},
                           *work.shortlists,
                           work.data.layout().blocks(),
                           random_,
                           careful});
}

bool Shortlists::accept(const Workspace& work, const GmmModel& model, const engine::ExactSums& sums) {
  const ShortlistLayout layout{MixtureLayout(model)};
  // If the probed blocks have no weight, nothing vouches for the lists.
  missed_ = sums[layout.probed] > 0 ? sums[layout.missed] / sums[layout.probed] : 1;
  candidates_ = sums[layout.listed] / static_cast<double>(work.data.weight_summary().positive_rows);
  if (new_) missed_when_new_ = missed_;
  tell_of_room(work);
  if (missed_ <= policy_for(model.covariance).refuse) return true;

  work.context.note(fmt::format("{} shortlists miss {:.2g}% of the posterior mass, so {}",
                                new_ ? "New" : "The", 100 * missed_,
                                new_ ? "EM scores all components for now" : "they are made anew"));
  wants_anchor_ = true;
  if (new_) dense_left_ = std::exchange(dense_run_, 2 * dense_run_);
  return false;
}

void Shortlists::tell_of_room(const Workspace& work) {
  engine::Communicator& ranks = work.context.ranks();
  const engine::BlockNotes::Tally mine = work.shortlists->tally();
  std::array<std::int64_t, 4> all{
      static_cast<std::int64_t>(mine.in_memory), static_cast<std::int64_t>(mine.spilled),
      static_cast<std::int64_t>(mine.dropped), mine.cramped && mine.dropped > 0 ? 1 : 0};
  ranks.sum(all);
  if (new_) {
    work.context.detail(fmt::format("shortlists of {} blocks in memory, {} in --scratch, {} not kept", all[0],
                                    all[1], all[2]));
  }
  if (all[3] == 0 || std::exchange(told_of_room_, true)) return;
  std::string trouble = work.shortlists->trouble();
  const auto rank = static_cast<int>(ranks.max(trouble.empty() ? -1 : ranks.rank()));
  if (rank >= 0) ranks.share(trouble, rank);
  work.context.warn(fmt::format(
      "there is no room for the shortlists of {} of {} blocks, so each pass makes them again, which is "
      "slower "
      "than plain EM. {}",
      all[2], work.data.layout().blocks(),
      rank >= 0 ? fmt::format("On rank {}, {}.", rank, trouble) : "Give --scratch DIR or more --memory."));
}

std::string Shortlists::record(const GmmModel& model, bool reseeded) {
  report_.missed_mass.push_back(listed_ ? missed_ : 0);
  report_.candidates.push_back(listed_ ? candidates_ : static_cast<double>(model.means.rows));
  stale_ = listed_ && missed_ > missed_when_new_ + policy_for(model.covariance).rebuild;
  // A component in a new place is on none of the lists there.
  wants_anchor_ = wants_anchor_ || stale_ || reseeded;
  if (!listed_) {
    --dense_left_;
    ++report_.dense_iterations;
    return ", all components";
  }
  return fmt::format(", {}lists of {:.1f} miss {:.2g}%", new_ ? "new " : "", candidates_, 100 * missed_);
}

void Shortlists::transfer(engine::Archive& archive) {
  transfer_mixture(archive, anchor_);
  archive(wants_anchor_, missed_when_new_, dense_left_, dense_run_);
  transfer_report(archive, report_);
  if (archive.loading()) notes_match_ = false;
}

void transfer_report(engine::Archive& archive, ShortlistReport& report) {
  archive(report.missed_mass, report.candidates, report.builds, report.dense_iterations);
}

}  // namespace mixtide::algorithms
