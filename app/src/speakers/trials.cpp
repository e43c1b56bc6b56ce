#include "trials.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include <mixtide/io/protocol.hpp>

#include "../graph_call.hpp"

namespace mixtide::app {
namespace {

constexpr std::string_view compare_column = "compare_reference_id";

}  // namespace

engine::Range TrialBatch::trials_of(engine::Range some) const {
  const auto start_of = [&](std::uint64_t probe) -> std::uint64_t {
    if (listed.empty()) return probe * models;
    return std::ranges::lower_bound(listed, probe, {}, &Trial::probe) - listed.begin();
  };
  return {start_of(some.first), start_of(some.end)};
}

std::size_t TrialBatch::find(Trial wanted) const {
  if (listed.empty()) return wanted.probe * models + wanted.model;
  const auto found = std::ranges::lower_bound(listed, wanted);
  return found != listed.end() && *found == wanted ? found - listed.begin() : size();
}

Trials::Trials(ModelNames models, const Templates& probes)
    : models_(std::move(models)),
      templates_(probes),
      probes_(probes.size()),
      total_(probes.size() * models_.count) {
  std::iota(probes_.begin(), probes_.end(), 0);
}

Trials::Trials(const engine::Context& context, ModelNames models, const Templates& probes,
               const std::filesystem::path& list, bool tolerates_unknown)
    : Trials(std::move(models), probes) {
  if (list.empty() && std::ranges::count(probes.utterances().columns(), compare_column) == 0) return;
  list_ = list;
  tolerates_unknown_ = tolerates_unknown;
  for (std::size_t model = 0; model < models_.count; ++model) model_names_.push_back(models_.name(model));
  for (std::uint32_t model = 0; model < models_.count; ++model)
    model_numbers_.emplace(model_names_[model], model);
  counts_.resize(probes.size());
  const std::uint64_t unknown = for_each_listed(context, [&](Trial trial) { ++counts_[trial.probe]; });
  const std::string name = list.empty() ? probes.utterances().name() : list.string();
  if (unknown > 0)
    context.warn(
        fmt::format("{}: left out {} whose model or probe is missing", name, counted(unknown, "trial")));
  std::erase_if(probes_, [&](std::uint32_t probe) { return counts_[probe] == 0; });
  std::erase(counts_, 0);
  total_ = std::accumulate(counts_.begin(), counts_.end(), std::uint64_t{0});
  if (total_ == 0)
    throw Error(name + " holds no trials; list pairs of model and probe, or leave it out to score all");
}

std::uint64_t Trials::for_each_listed(const engine::Context& context,
                                      const std::function<void(Trial)>& visit) const {
  std::uint64_t unknown = 0;
  std::uint64_t seen = 0;
  // Returns what is wrong with it.
  const auto take = [&](std::string_view model_name, std::string_view probe_name) -> std::string {
    if (++seen % 4096 == 0) context.check_cancelled();
    const auto model = model_numbers_.find(model_name);
    const std::optional<std::uint32_t> probe = templates_.find(probe_name);
    if (model != model_numbers_.end() && probe) {
      visit({*probe, model->second});
    } else if (tolerates_unknown_) {
      ++unknown;
    } else if (model == model_numbers_.end()) {
      return fmt::format("{} has no model '{}'. Name models as it does, such as '{}'.", models_.origin,
                         model_name, models_.name(0));
    } else {
      return fmt::format("{} has no probe '{}'. Name probes as it does, such as '{}'.",
                         templates_.utterances().name(), probe_name, templates_.name_of(0));
    }
    return "";
  };
  if (!list_.empty()) {
    io::read_trials(list_, [&](std::string_view model, std::string_view probe, std::uint64_t line) {
      if (const std::string fault = take(model, probe); !fault.empty())
        throw Error(fmt::format("line {}: {}", line, fault));
    });
    return unknown;
  }
  const Utterances& samples = templates_.utterances();
  for (std::uint64_t sample = 0; sample < samples.size(); ++sample) {
    const std::string fault = take(samples.cell(sample, compare_column), templates_.name_of(sample));
    if (!fault.empty()) throw Error(fmt::format("{}: {}: {}", samples.name(), samples.key(sample), fault));
  }
  return unknown;
}

engine::Need Trials::need(std::uint64_t batch_trials) const {
  const std::uint64_t window = all_pairs() ? 0 : std::min(total_, std::max(window_trials, batch_trials));
  return {"trials", templates_.size() * 12 + model_numbers_.size() * 192 + window * sizeof(Trial)};
}

void Trials::move_window(const engine::Context& context, engine::Range probes) {
  std::uint64_t count = 0;
  for (window_probes_ = {probes.first, probes.first}; window_probes_.end < probes_.size();
       ++window_probes_.end) {
    if (window_probes_.end >= probes.end && count + counts_[window_probes_.end] > window_trials) break;
    count += counts_[window_probes_.end];
  }
  window_ = std::vector<Trial>();
  window_.reserve(count);
  const std::uint32_t least = probes_[window_probes_.first];
  const std::uint32_t most = probes_[window_probes_.end - 1];
  for_each_listed(context, [&](Trial trial) {
    if (least <= trial.probe && trial.probe <= most) window_.push_back(trial);
  });
  if (window_.size() != count)
    throw Error(list_.string() + " changed while it was in use; run the command again");
  std::ranges::sort(window_);
  window_.erase(std::unique(window_.begin(), window_.end()), window_.end());
}

TrialBatch Trials::batch(const engine::Context& context, engine::Range probes) {
  TrialBatch batch{std::span(probes_).subspan(probes.first, probes.size()), models_.count};
  if (all_pairs() || probes.size() == 0) return batch;
  if (probes.first < window_probes_.first || probes.end > window_probes_.end) move_window(context, probes);
  batch.listed.assign(std::ranges::lower_bound(window_, batch.probes.front(), {}, &Trial::probe),
                      std::ranges::upper_bound(window_, batch.probes.back(), {}, &Trial::probe));
  for (Trial& trial : batch.listed)
    trial.probe = static_cast<std::uint32_t>(std::ranges::lower_bound(batch.probes, trial.probe) -
                                             batch.probes.begin());
  return batch;
}

}  // namespace mixtide::app
