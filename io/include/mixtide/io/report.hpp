#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <mixtide/engine/archive.hpp>
#include <mixtide/io/output_file.hpp>

/// Every string here is plain text, in any encoding; none is taken as markup.
namespace mixtide::io {

/// The command that wrote this report. Empty if the file is missing, or no report of ours.
std::string command_of_report(const std::filesystem::path& path);

/// As fractions.
struct ErrorRates {
  double far = 0;
  double frr = 0;
};

/// The measures of one score file, and what is plotted of it.
struct GroupReport {
  std::string name;
  std::uint64_t targets = 0, non_targets = 0, failed = 0;
  double threshold = 0;  ///< That of the equal error rate.
  ErrorRates at_threshold;
  double min_dcf = 0, min_dcf_bob = 0, p_target = 0, auc = 0, cllr = 0;
  std::optional<ErrorRates> at_dev_threshold;

  std::vector<ErrorRates> det;  ///< By rising threshold.
  /// Equal bins between two scores. They leave out a few far outliers.
  double first_edge = 0, last_edge = 0;
  std::vector<std::uint64_t> target_bins, non_target_bins;

  void transfer(engine::Archive& archive) {
    archive(name, targets, non_targets, failed, threshold, at_threshold, min_dcf, min_dcf_bob, p_target, auc,
            cllr, at_dev_threshold, det, first_edge, last_edge, target_bins, non_target_bins);
  }
};

struct ReportEntry {
  std::string name;
  std::string value;
};

struct StageReport {
  std::string name;
  double start = 0;  ///< Seconds since the run began.
  double seconds = 0;
  std::uint64_t peak_bytes = 0;  ///< Resident, in the largest process; 0 if unknown.
  bool reused = false;
};

/// Any part may be empty.
struct ExperimentReport {
  std::string title;                  ///< Such as the recipe's name.
  std::string version;                ///< Of mixtide.
  std::vector<ReportEntry> facts;     ///< Under the title: the protocol, counts of files and models, ranks.
  std::vector<ReportEntry> settings;  ///< Named as "ubm.components", and grouped by what precedes the dot.

  std::vector<GroupReport> groups;
  std::string why_unmeasured;  ///< A sentence, for when a group or all of them are missing.

  std::vector<double> log_likelihoods;  ///< The mean per row: of the start, then after each iteration.
  std::vector<double> weights;          ///< Of the background model's components.
  std::uint64_t training_rows = 0;      ///< 0 if unknown.

  std::vector<StageReport> stages;
  std::uint64_t memory_cap = 0;

  std::vector<ReportEntry> skipped;  ///< Files, each with the reason.
  std::uint64_t more_skipped = 0;    ///< Beyond those listed.
};

/// One HTML page that needs no other file, no script and no network.
void write_report(const ExperimentReport& report, const OutputFile& file);

}  // namespace mixtide::io
