#pragma once

#include <memory>
#include <string>
#include <vector>

#include <mixtide/io/statistics_file.hpp>

#include "../data.hpp"
#include "background.hpp"

namespace mixtide::app {

/// The samples of a speaker command and what their lists say of them: features, or a file of statistics.
class Utterances {
 public:
  /// Collective. Throws if an output would overwrite one.
  Utterances(engine::Context& context, const Files& files, const RunOptions& run, ListUse use);
  /// Throws unless they suit the background model.
  void require_kind_of(const Background& ubm) const;

  /// One of these is null.
  const Data* features() const { return features_.get(); }
  const io::StatisticsFile* statistics() const { return statistics_.get(); }
  /// Throws a UsageError that names `purpose` if there are only statistics.
  void require_features(const std::string& purpose) const;

  const std::string& name() const { return name_; }
  std::uint64_t size() const;
  std::uint64_t rows(std::uint64_t sample) const;
  std::string key(std::uint64_t sample) const;
  /// Its file, wherever that was listed.
  std::string place(std::uint64_t sample) const;
  /// Whose voice it is; may be empty.
  std::string label(std::uint64_t sample) const;
  /// Of the lists, but for the path.
  const std::vector<std::string>& columns() const { return columns_; }
  /// Empty if there is no such column.
  std::string cell(std::uint64_t sample, std::string_view column) const;
  std::string front_end() const;
  /// The options of their view.
  Provenance provenance() const { return features_ ? features_->parts().provenance : Provenance(); }

  engine::Needs needs() const;
  void report_shape(Report& report) const;

 private:
  std::string name_;
  std::unique_ptr<Data> features_;
  std::unique_ptr<io::StatisticsFile> statistics_;
  std::vector<std::string> columns_;
};

}  // namespace mixtide::app
