#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <mixtide/io/output_file.hpp>
#include <mixtide/io/report.hpp>

namespace mixtide::io {

/// One name a line, or all in one line between the usual separators. It prefers a reading that gives one of
/// the two counts, and for that leaves out a heading or a title. Errors name the file.
std::vector<std::string> read_feature_names(const std::filesystem::path& path, std::size_t count,
                                            std::size_t other_count);

/// From a table with the columns feature and group: each group with its features, in order of appearance.
std::vector<std::pair<std::string, std::vector<std::string>>> read_feature_groups(
    const std::filesystem::path& path);

struct FeatureImportance {
  std::string name;
  double mean = 0;
  double deviation = 0;
};

struct ImportanceReport {
  std::string title;
  std::string version;
  std::vector<ReportEntry> facts;
  std::string metric;  ///< For people, such as "log-loss".
  double baseline = 0;
  bool rises = false;  ///< Whether worse means higher.
  bool grouped = false;
  std::vector<FeatureImportance> features;  ///< The most important first.
};

/// feature,importance,std.
void write_importance_table(const ImportanceReport& report, const OutputFile& file);
void write_importance_page(const ImportanceReport& report, const OutputFile& file);

}  // namespace mixtide::io
