#include "utterances.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "../outputs.hpp"

namespace mixtide::app {

Utterances::Utterances(engine::Context& context, const Files& files, const RunOptions& run, ListUse use) {
  engine::Communicator& ranks = context.ranks();
  bool summed =
      ranks.is_root() && files.paths.size() == 1 && io::kind_of_file(files.paths[0]) == io::statistics_kind;
  ranks.share(summed);
  if (summed && narrows(files.view)) {
    throw UsageError(
        fmt::format("--columns, --holdout and --subsample need features, but {} holds statistics",
                    files.paths[0].string()));
  }
  if (summed) {
    check_view(files.view, false);
    statistics_ = std::make_unique<io::StatisticsFile>(files.paths[0]);
    name_ = files.paths[0];
    columns_ = statistics_->header().cell_names;
    return;
  }
  use.keep_columns = true;
  features_ = std::make_unique<Data>(context, Input{files}, run, use);
  if (ranks.is_root()) keep_outputs_off(*features_, run);
  name_ = features_->name();
  columns_ = features_->files()->list_columns();
  std::erase(columns_, "path");
  std::erase(columns_, "");
}

void Utterances::require_kind_of(const Background& ubm) const {
  if (statistics_) return ubm.require_origin_of(*statistics_);
  features_->require_front_end(ubm.model.provenance, ubm.name);
  features_->require_width(ubm.model.means.columns, ubm.name);
}

void Utterances::require_features(const std::string& purpose) const {
  if (!features_) throw UsageError(fmt::format("{} needs features, but {} holds statistics", purpose, name_));
}

std::uint64_t Utterances::size() const {
  return features_ ? features_->catalog().samples() : statistics_->header().count;
}

std::uint64_t Utterances::rows(std::uint64_t sample) const {
  if (features_) return features_->catalog().sample_rows(sample).size();
  return static_cast<std::uint64_t>(std::max<std::int64_t>(statistics_->rows(sample), 0));
}

std::string Utterances::key(std::uint64_t sample) const {
  return features_ ? features_->source().key(sample) : std::string(statistics_->name(sample));
}

std::string Utterances::place(std::uint64_t sample) const {
  if (!features_) return key(sample);
  return features_->source().describe(features_->catalog().entry_of_sample(sample));
}

std::string Utterances::label(std::uint64_t sample) const {
  if (std::string subject = cell(sample, "subject_id"); !subject.empty()) return subject;
  return features_ ? features_->label(sample) : std::string(statistics_->label(sample));
}

std::string Utterances::cell(std::uint64_t sample, std::string_view column) const {
  const auto found = std::ranges::find(columns_, column);
  if (found == columns_.end()) return "";
  if (features_) return features_->cell(sample, column);
  return std::string(statistics_->cell(sample, static_cast<std::size_t>(found - columns_.begin())));
}

std::string Utterances::front_end() const {
  if (features_) return features_->front_end();
  const Provenance& provenance = statistics_->header().provenance;
  return provenance.contains(io::front_end_attribute) ? provenance.at(io::front_end_attribute) : "";
}

engine::Needs Utterances::needs() const {
  if (features_) return features_->source().needs();
  const io::StackHeader& header = statistics_->header();
  return {{"statistics file", statistics_->bytes(), 3 * header.components * header.columns * sizeof(double)}};
}

void Utterances::report_shape(Report& report) const {
  if (features_) return features_->report_shape(report);
  report.samples = size();
  report.columns = statistics_->header().columns;
  for (std::uint64_t sample = 0; sample < size(); ++sample) report.rows += rows(sample);
}

}  // namespace mixtide::app
