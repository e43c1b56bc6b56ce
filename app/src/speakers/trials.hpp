#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "templates.hpp"

namespace mixtide::app {

struct Trial {
  std::uint32_t probe = 0;
  std::uint32_t model = 0;
  auto operator<=>(const Trial&) const = default;
};

/// The trials of some probes, probe by probe and then in the order of the models.
struct TrialBatch {
  std::span<const std::uint32_t> probes;  ///< Templates. A Trial counts its probe within these.
  std::size_t models = 0;
  std::vector<Trial> listed = {};  ///< Empty for all pairs.
  std::vector<double> scores = {};

  std::size_t size() const { return listed.empty() ? probes.size() * models : listed.size(); }
  Trial trial(std::size_t index) const {
    if (!listed.empty()) return listed[index];
    return {static_cast<std::uint32_t>(index / models), static_cast<std::uint32_t>(index % models)};
  }
  /// The trials of these probes.
  engine::Range trials_of(engine::Range some) const;
  /// The index of a trial, or size() if the batch lacks it.
  std::size_t find(Trial wanted) const;
};

/// The models that trials can name.
struct ModelNames {
  std::string origin;  ///< For messages.
  std::size_t count = 0;
  std::function<std::string(std::size_t)> name;
};

/// Which models meet which probes. It holds a few bytes for each probe, and only a window of a trial list.
class Trials {
 public:
  /// All pairs.
  Trials(ModelNames models, const Templates& probes);
  /// Those in `list`; if that is empty, those in the probes' column compare_reference_id; or else all pairs.
  Trials(const engine::Context& context, ModelNames models, const Templates& probes,
         const std::filesystem::path& list, bool tolerates_unknown);

  const Templates& templates() const { return templates_; }
  /// The templates that have trials.
  std::span<const std::uint32_t> probes() const { return probes_; }
  bool all_pairs() const { return counts_.empty(); }
  /// Of one of probes(), with any repeats.
  std::uint64_t count(std::size_t probe) const { return all_pairs() ? models_.count : counts_[probe]; }
  std::uint64_t total() const { return total_; }
  /// Beside batches of up to `batch_trials`.
  engine::Need need(std::uint64_t batch_trials) const;

  /// Without scores. Reads the list again if the window does not hold these probes.
  TrialBatch batch(const engine::Context& context, engine::Range probes);

 private:
  static constexpr std::uint64_t window_trials = 1 << 21;

  /// Gives each listed trial, with its probe as a template, and returns how many name something unknown.
  std::uint64_t for_each_listed(const engine::Context& context,
                                const std::function<void(Trial)>& visit) const;
  void move_window(const engine::Context& context, engine::Range probes);

  ModelNames models_;
  const Templates& templates_;
  std::filesystem::path list_;
  bool tolerates_unknown_ = false;
  std::vector<std::string> model_names_;
  std::unordered_map<std::string_view, std::uint32_t> model_numbers_;
  std::vector<std::uint32_t> probes_;
  std::vector<std::uint64_t> counts_;
  std::uint64_t total_ = 0;
  engine::Range window_probes_;
  std::vector<Trial> window_;
};

}  // namespace mixtide::app
