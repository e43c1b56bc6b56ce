#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <mixtide/io/inputs.hpp>
#include <mixtide/mixtide.hpp>

#include "labels.hpp"
#include "row_weights.hpp"
#include "views.hpp"

namespace mixtide::app {

class Data;

/// The rows of one label among some data. All three outlive the call.
struct OneLabel {
  const Data& data;
  const engine::Source& rows;
  const engine::Source* holdout = nullptr;
};

/// What a call wants of the files besides their rows. The first two are those of io::InputSpec.
struct ListUse {
  bool keep_columns = false;
  std::string default_extension = {};
  bool accepts_audio = false;
  bool takes_holdout = false;  ///< Whether it has a use for both sides of a hold-out.
  bool reads_rows = true;
  bool takes_weights = false;           ///< If not, row weights are refused.
  bool takes_labels = false;            ///< If not, they are read only if the view needs them.
  const OneLabel* one_label = nullptr;  ///< Stands in for the input, which is then not opened again.
};

io::InputSpec input_spec(const Files& files, const RunOptions& run, const ListUse& use = {});

/// An Input once its shape is known, whether it lies in files or in memory, as its view shows it. It has
/// rows.
class Data {
 public:
  /// Collective. Reads headers only, unless it must look for samples to skip.
  Data(engine::Context& context, const Input& input, const RunOptions& run, const ListUse& use = {});

  const engine::Source& source() const {
    return parts_.used ? static_cast<const engine::Source&>(*parts_.used) : whole();
  }
  const engine::Catalog& catalog() const { return source().catalog(); }
  const Parts& parts() const { return parts_; }
  /// What Parts::holdout keeps, beyond the needs of source().
  engine::Need holdout_need() const { return {"hold-out", parts_.holdout ? parts_.holdout->bytes() : 0}; }
  /// Null if the rows have none.
  const RowWeights* weights() const { return weights_.get(); }
  /// Null if the rows have none, or the call has no use for them.
  const Labels* labels() const { return labels_.get(); }
  /// Thread-safe. The labels of consecutive rows of source(), or of Parts::holdout.
  void read_labels(std::uint64_t first_row, std::span<std::int32_t> out, Part part = Part::train) const;
  /// The same for any rows that do not descend. Overwrites them.
  void pick_labels(std::span<std::uint64_t> rows, std::span<std::int32_t> out, Part part = Part::train) const;
  /// Of a sample of source(), if Labels::per_sample().
  std::int32_t label_of_sample(std::uint64_t sample) const { return labels_->of_sample(file_sample(sample)); }
  /// Null for an array. It numbers samples and columns as if there were no view.
  const io::Inputs* files() const { return files_; }
  /// Of a sample of source(), which must be files.
  std::string label(std::uint64_t sample) const { return files_->label(file_sample(sample)); }
  std::string cell(std::uint64_t sample, std::string_view column) const {
    return files_->cell(file_sample(sample), column);
  }
  /// The settings that the features were made with; empty if they do not say.
  std::string front_end() const { return files_ != nullptr ? files_->front_end() : ""; }
  /// For messages: the input as it was given.
  const std::string& name() const { return name_; }
  std::vector<std::string> stored_types() const;
  /// Of the columns that are used; empty unless a file has them.
  std::vector<std::string> column_names() const;
  /// Changes if the files do; 0 for an array, and for OneLabel.
  std::uint64_t fingerprint() const {
    return files_ != nullptr && lent_ == nullptr ? files_->fingerprint() : 0;
  }
  bool includes(const std::filesystem::path& file) const;
  std::uint64_t skipped() const { return files_ != nullptr ? files_->skipped() : 0; }
  /// Collective. Of the reads since the last call.
  void warn_of_retries(engine::Context& context) const {
    if (files_ != nullptr) files_->warn_of_retries(context);
  }

  /// Fills in samples, rows and columns.
  void report_shape(Report& report) const;
  /// Throws an Error that names both sides unless the data is as wide as the model.
  void require_width(std::size_t columns, const std::string& model_name) const;
  /// Throws an Error that names the settings if the model and the data record different front ends.
  void require_front_end(const Provenance& model, const std::string& model_name) const;

 private:
  void open(engine::Context& context, const io::InputSpec& spec, bool accepts_audio);
  void open(engine::Context& context, const Array& array);
  void borrow(const OneLabel& one);
  void open_labels(engine::Context& context, const Input& input, const RunOptions& run);
  const engine::Source& whole() const {
    return lent_ != nullptr ? *lent_ : weights_ ? weights_->weighted_rows() : *source_;
  }
  std::uint64_t file_sample(std::uint64_t sample) const {
    return parts_.used ? parts_.used->base_sample(sample) : sample;
  }

  std::unique_ptr<engine::Source> source_;
  const io::Inputs* files_ = nullptr;  ///< The source, if it is files.
  std::string name_;
  std::shared_ptr<const RowWeights> weights_;
  std::unique_ptr<const Labels> labels_;
  const engine::Source* lent_ = nullptr;  ///< OneLabel::rows.
  Parts parts_;
};

/// None for an array.
std::vector<std::filesystem::path> paths_of(const Input& input);

engine::ElementType element_type(ValueType type);

}  // namespace mixtide::app
