#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <mixtide/io/report.hpp>

namespace mixtide::io {

struct CandidateReport {
  std::size_t components = 0;
  std::string
      series;        ///< What else sets it apart. Those of a series follow one another, by rising components.
  double score = 0;  ///< Like the ends of its interval, NaN if unknown.
  double low = 0;
  double high = 0;
  std::uint64_t judged = 0;
  std::uint64_t failed_fits = 0;
  bool pruned = false;
};

struct SelectionReport {
  std::string title;
  std::string version;
  std::vector<ReportEntry> facts;
  std::string criterion;
  bool lower_is_better = false;
  std::string intervals;  ///< A sentence on what they mean.
  std::vector<CandidateReport> candidates = {};
  std::size_t best = 0;
  std::uint64_t fits = 0;
  std::uint64_t failed_fits = 0;
  std::string first_error = {};
};

/// One HTML page that needs no other file, no script and no network.
void write_report(const SelectionReport& selection, const OutputFile& file);

}  // namespace mixtide::io
