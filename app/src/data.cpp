#include "data.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace mixtide::app {
namespace {

/// As the XDG Base Directory Specification has it, which ignores relative paths. Empty if there is none.
std::filesystem::path catalog_cache(const RunOptions& run) {
  const auto folder_in = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value != nullptr && value[0] == '/' ? value : "");
  };
  std::filesystem::path base = run.scratch.empty() ? folder_in("XDG_CACHE_HOME") : run.scratch;
  if (base.empty() && !folder_in("HOME").empty()) base = folder_in("HOME") / ".cache";
  return base.empty() ? base : base / "mixtide" / "catalog";
}

io::BadSamples bad_samples(const Files& files, const RunOptions& run) {
  if (files.on_error == OnError::fail) return io::BadSamples::fail;
  return run.dry_run ? io::BadSamples::skip_by_headers : io::BadSamples::skip;
}

engine::ArrayView view_of_values(const Array& array) {
  engine::ArrayView view{.rows = array.rows, .columns = array.columns, .sample_rows = array.sample_rows};
  if (const auto* fetcher = std::get_if<const Fetcher*>(&array.values);
      fetcher != nullptr && *fetcher != nullptr) {
    view.type = element_type((*fetcher)->type);
    view.fetch = &(*fetcher)->read;
    view.fetch_bytes = (*fetcher)->bytes;
  } else {
    view.data = std::visit([](const auto* values) -> const void* { return values; }, array.values);
    if (std::holds_alternative<const float*>(array.values)) view.type = engine::ElementType::float32;
  }
  return view;
}

[[noreturn]] void refuse_row_weights() {
  throw UsageError(
      "row weights are for kmeans, gmm, predict and scan; this would ignore them, so leave them out");
}

}  // namespace

io::InputSpec input_spec(const Files& files, const RunOptions& run, const ListUse& use) {
  if (!files.row_weights.empty() && !use.takes_weights) refuse_row_weights();
  return {.paths = files.paths,
          .root = files.root,
          .extension = files.extension,
          .dataset = files.dataset,
          .format = files.format,
          .bad_samples = bad_samples(files, run),
          .cache = catalog_cache(run),
          .keep_columns = use.keep_columns,
          .by_checkpoint_name = files.by_key,
          .default_extension = use.default_extension,
          .feature_axis = files.feature_axis,
          .reads_rows = use.reads_rows,
          .columns = files.view.columns};
}

Data::Data(engine::Context& context, const Input& input, const RunOptions& run, const ListUse& use) {
  if (use.one_label != nullptr) {
    borrow(*use.one_label);
    return;
  }
  check_view(view_of(input), use.takes_holdout);
  const auto* files = std::get_if<Files>(&input.source);
  if (files != nullptr) {
    open(context, input_spec(*files, run, use), use.accepts_audio);
    if (!files->row_weights.empty())
      weights_ = std::make_shared<RowWeights>(context, files->row_weights, catalog_cache(run), *files_);
  } else {
    const auto& array = std::get<Array>(input.source);
    open(context, array);
    if (context.ranks().sum(array.weights != nullptr ? 1 : 0) > 0) {
      if (!use.takes_weights) refuse_row_weights();
      weights_ = std::make_shared<RowWeights>(context, array.weights, array.rows, *source_);
    }
  }
  if (weights_ && narrows(view_of(input))) weights_->check_all(context);
  if (use.takes_labels || (files != nullptr && !files->labels.empty() && uses_labels(files->view)))
    open_labels(context, input, run);
  const Labels* given = labels_ && !labels_->file().empty() ? labels_.get() : nullptr;
  context.ranks().together([&] {
    parts_ = take_view(context, {whole(), files_, name_, given}, view_of(input), use.takes_holdout);
  });
  if (use.takes_labels && given != nullptr && given->column() &&
      std::ranges::count(column_names(), *given->column()) > 0) {
    throw UsageError(
        fmt::format("the column {} of {} holds the labels, so it cannot be a feature too. Choose the others "
                    "with --columns.",
                    quoted_label(*given->column()), given->file().string()));
  }
}

void Data::borrow(const OneLabel& one) {
  lent_ = &one.rows;
  files_ = one.data.files_;
  name_ = one.data.name_;
  weights_ = one.data.weights_;
  parts_.provenance = one.data.parts_.provenance;
  if (one.holdout != nullptr) parts_.holdout.emplace(*one.holdout, std::vector<std::size_t>());
}

void Data::open_labels(engine::Context& context, const Input& input, const RunOptions& run) {
  const engine::Catalog& all = source_->catalog();
  if (const auto* array = std::get_if<Array>(&input.source)) {
    if (context.ranks().sum(array->labels != nullptr ? 1 : 0) > 0)
      labels_ = std::make_unique<Labels>(context, *array, all, run);
  } else if (const std::filesystem::path& name = std::get<Files>(input.source).labels; !name.empty()) {
    labels_ = std::make_unique<Labels>(context, name, *files_, run);
  } else {
    for (std::uint64_t entry = 0; entry < all.entries() && !labels_; ++entry) {
      const engine::Range samples = all.entry_samples(entry);
      if (samples.size() > 0 && !files_->label(samples.first).empty())
        labels_ = std::make_unique<Labels>(context, *files_, run);
    }
  }
}

void Data::read_labels(std::uint64_t first_row, std::span<std::int32_t> out, Part part) const {
  std::vector<std::uint64_t> rows;
  for (std::size_t done = 0; done < out.size(); done += rows.size()) {
    rows.resize(std::min<std::size_t>(out.size() - done, 4096));
    std::iota(rows.begin(), rows.end(), first_row + done);
    pick_labels(rows, out.subspan(done, rows.size()), part);
  }
}

void Data::pick_labels(std::span<std::uint64_t> rows, std::span<std::int32_t> out, Part part) const {
  const std::optional<engine::View>& view =
      part == Part::holdout && parts_.holdout ? parts_.holdout : parts_.used;
  if (view) view->to_base(rows);
  labels_->read(rows, out);
}

bool Data::includes(const std::filesystem::path& file) const {
  if (lent_ != nullptr) return false;
  std::error_code ignored;
  return (files_ != nullptr && files_->includes(file)) || (weights_ && weights_->includes(file)) ||
         (labels_ && std::filesystem::equivalent(labels_->file(), file, ignored));
}

void Data::open(engine::Context& context, const io::InputSpec& spec, bool accepts_audio) {
  std::unique_ptr<io::Inputs> inputs = io::scan_inputs(context, spec);
  inputs->require_rows();
  files_ = inputs.get();
  source_ = std::move(inputs);
  name_ = spec.paths.front().string();
  if (spec.paths.size() > 1) name_ += fmt::format(" and {} more", spec.paths.size() - 1);
  if (!accepts_audio && files_->formats().contains("audio")) {
    throw Error(fmt::format(
        "{}: there is audio in it; turn that into features first, with `mixtide features`", name_));
  }
}

void Data::open(engine::Context& context, const Array& array) {
  const engine::ArrayView view = view_of_values(array);
  source_ =
      array.local ? engine::make_local_array_source(context.ranks(), view) : engine::make_array_source(view);
  name_ = "the array";
  const std::array<std::uint64_t, 2> shape{catalog().rows(), catalog().columns()};
  if (std::ranges::count(context.ranks().gather(shape), shape) != context.ranks().size()) {
    throw UsageError("the ranks' arrays differ in shape; set Array::local if each holds its own rows");
  }
  if (catalog().rows() == 0) throw Error("the array has no rows");
}

std::vector<std::string> Data::stored_types() const {
  if (files_ == nullptr) return {catalog().type() == engine::ElementType::float32 ? "float32" : "float64"};
  std::vector<std::string> names;
  for (const auto& type : files_->stored_types()) names.push_back(type.first);
  return names;
}

std::vector<std::string> Data::column_names() const {
  std::vector<std::string> all = files_ != nullptr ? files_->column_names() : std::vector<std::string>();
  const std::optional<engine::View>& view = parts_.used;
  if (!view || all.size() != view->base().catalog().columns()) return all;
  std::vector<std::string> chosen;
  for (const std::size_t column : view->base_columns()) chosen.push_back(all[column]);
  return chosen;
}

void Data::report_shape(Report& report) const {
  report.samples = catalog().samples();
  report.skipped = skipped();
  report.rows = catalog().rows();
  report.columns = catalog().columns();
  if (!parts_.holdout) return;
  report.holdout_samples = parts_.holdout->catalog().samples();
  report.holdout_rows = parts_.holdout->catalog().rows();
}

void Data::require_width(std::size_t columns, const std::string& model_name) const {
  if (columns == catalog().columns()) return;
  if (parts_.provenance.contains("columns")) {
    throw Error(
        fmt::format("--columns names {} columns, but {} has {}. Name those that the model was made from.",
                    catalog().columns(), model_name, columns));
  }
  throw Error(fmt::format(
      "{} has {} columns, but {} has {}. Use features of the kind that the model was made from{}.",
      source().describe(catalog().entry_of_row(0)), catalog().columns(), model_name, columns,
      columns < catalog().columns() ? ", or choose them with --columns" : ""));
}

void Data::require_front_end(const Provenance& model, const std::string& model_name) const {
  const auto settings = model.find(io::front_end_attribute);
  const std::string changes =
      settings == model.end() ? "" : io::front_end_differences(front_end(), settings->second);
  if (changes.empty()) return;
  throw Error(
      fmt::format("the features of {} come from another front end than {}: {}. Make them again with "
                  "the model's settings, which `mixtide info` shows.",
                  name_, model_name, changes));
}

std::vector<std::filesystem::path> paths_of(const Input& input) {
  const auto* files = std::get_if<Files>(&input.source);
  if (files == nullptr) return {};
  std::vector<std::filesystem::path> paths = files->paths;
  if (!files->row_weights.empty()) paths.push_back(files->row_weights);
  if (!files->labels.empty()) paths.push_back(files->labels);
  return paths;
}

engine::ElementType element_type(ValueType type) {
  return type == ValueType::float32 ? engine::ElementType::float32 : engine::ElementType::float64;
}

}  // namespace mixtide::app
