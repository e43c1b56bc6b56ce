#pragma once

#include <vector>

#include <mixtide/io/report.hpp>

#include "../speakers/utterances.hpp"
#include "fingerprint.hpp"

namespace mixtide::app {

/// What a list of features names, as far as later stages depend on it.
struct ListSurvey {
  static constexpr std::size_t most_listed = 1000;

  Fingerprint rows;                      ///< Of the files alone.
  Fingerprint captions;                  ///< Of what the list says of them.
  std::uint64_t left_out = 0;            ///< Bad samples, and those without rows.
  std::vector<io::ReportEntry> reasons;  ///< For the first of those, on the first rank.
};

/// A list, scanned ahead of the stage that reads it, which is left to warn of its samples.
class SurveyedList {
 public:
  /// Collective.
  SurveyedList(engine::Context& context, const Files& files, const RunOptions& run, const ListUse& use);

  ListSurvey survey() const;
  /// Throws what enrolling this list would say of its speakers.
  void check_models() const;
  /// Throws what scoring these probes would say of the lists. `trials` may be empty. Gives its pairs'
  /// fingerprint.
  Fingerprint check_trials(const SurveyedList& enrolled, const std::filesystem::path& trials,
                           bool tolerant) const;

 private:
  class ProgressOnly : public Observer {
   public:
    explicit ProgressOnly(const engine::Context& outer) : outer_(outer) {}
    void progress(const Progress& progress) override { outer_.progress(progress); }

   private:
    const engine::Context& outer_;
  };

  engine::Budget::Plan plan_;
  ProgressOnly observer_;
  engine::Job job_;
  engine::Context quiet_;
  Utterances samples_;
};

}  // namespace mixtide::app
