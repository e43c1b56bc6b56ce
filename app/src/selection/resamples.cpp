#include "resamples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "../graph_call.hpp"
#include "../labels.hpp"

namespace mixtide::app {
namespace {

constexpr std::array resampled_units{"row", "sample", "label"};
/// Of the view's seed, beyond the streams of its hold-out and subsample.
constexpr std::uint64_t resample_stream = 16;
/// Fewer files are more likely the shards of one table than independent recordings.
constexpr std::uint64_t many_samples = 10;

}  // namespace

Resamples::Resamples(const Input& input, const Data& data, const Grid& grid)
    : data_(data), grid_(grid), random_(engine::Random(view_of(input).seed).stream(resample_stream)) {
  const Labels* labels = data.labels();
  const std::optional<Unit> wish = grid.options().resample_by;
  if (labels == nullptr && (grid.per_label() || wish == Unit::label)) {
    throw UsageError(fmt::format("{} needs labels. Give --labels FILE, or a CSV list with a label column.",
                                 grid.per_label() ? "--criterion auc" : "--resample-by label"));
  }
  const auto* array = std::get_if<Array>(&input.source);
  const bool has_samples = array == nullptr || array->sample_rows > 0;
  if (wish == Unit::sample && !has_samples) throw UsageError("a table has no samples; resample by row");
  const bool by_sample = has_samples && (labels == nullptr || labels->per_sample()) &&
                         data.catalog().samples() >= std::max(many_samples, grid.options().folds);
  unit_ = wish.value_or(by_sample ? Unit::sample : Unit::row);
  if (labels == nullptr || (grid.resamples() == 0 && !grid.per_label())) return;
  labels_ = labels->names().size();
  stratified_ =
      grid.resamples() > 0 && (unit_ == Unit::row || (unit_ == Unit::sample && labels->per_sample()));
  stretch_ = std::max(engine::default_block_rows(data.catalog().columns()), std::bit_ceil(8 * labels_));
}

std::uint64_t Resamples::units() const {
  if (unit_ == Unit::label) return classes_.size();
  return unit_ == Unit::row ? data_.catalog().rows() : data_.catalog().samples();
}

engine::Need Resamples::need() const {
  const std::uint64_t places = !stratified_            ? 0
                               : unit_ == Unit::sample ? units()
                                                       : (units() / stretch_ + 1) * labels_;
  return {"resamples", 8 * places + 48 * labels_, 4 * stretch_ + 80 * labels_};
}

std::uint64_t Resamples::draw_bytes() const {
  const std::uint64_t runs =
      grid_.options().bootstrap == 0 ? 0 : (unit_ == Unit::label ? labels_ : units()) / run_units + labels_;
  return runs + 3 * small_stratum + (stratified_ ? std::min(units(), labels_ * small_stratum) : 0);
}

void Resamples::survey(const engine::Context& context) {
  strata_.resize(stratified_ ? labels_ : 1);
  if (labels_ > 0) survey_labels(context);
  if (!stratified_) strata_[0].size = units();
  std::uint64_t before = 0;
  for (Stratum& stratum : strata_) {
    stratum.before = std::exchange(before, before + stratum.size);
    stratum.drawn = drawn_units_;
    if (stratum.size <= small_stratum) {
      drawn_units_ += stratum.size;
    } else if (grid_.options().bootstrap > 0) {
      drawn_units_ += stratum.size / run_units + 1;
    }
  }
  if (grid_.per_label() && classes_.size() < 2) {
    throw Error(fmt::format("--criterion auc needs two labels or more, but all rows of {} have the same",
                            data_.name()));
  }
  if (grid_.options().folds > units()) {
    throw Error(fmt::format("--folds is {}, but {} has only {}. Give fewer{}.", grid_.options().folds,
                            data_.name(),
                            counted(units(), resampled_units.at(static_cast<std::size_t>(unit_))),
                            unit_ == Unit::row ? "" : ", or --resample-by row"));
  }
}

void Resamples::survey_labels(const engine::Context& context) {
  const engine::Catalog& catalog = data_.catalog();
  const bool by_row = stratified_ && unit_ == Unit::row;
  places_.reserve(by_row ? (catalog.rows() / stretch_ + 1) * labels_ : stratified_ ? catalog.samples() : 0);
  std::vector<std::uint64_t> rows(labels_);
  std::vector<std::int32_t> labels;
  for (std::uint64_t first = 0; first < catalog.rows(); first += stretch_) {
    context.check_cancelled();
    if (by_row) places_.insert(places_.end(), rows.begin(), rows.end());
    labels.resize(std::min(stretch_, catalog.rows() - first));
    data_.read_labels(first, labels);
    for (const std::int32_t label : labels) ++rows[static_cast<std::size_t>(label)];
  }
  for (std::size_t label = 0; label < labels_; ++label) {
    class_of_label_.push_back(rows[label] > 0 ? static_cast<std::int32_t>(classes_.size()) : -1);
    if (rows[label] > 0) classes_.push_back(static_cast<std::int32_t>(label));
    if (by_row) strata_[label].size = rows[label];
  }
  for (std::uint64_t sample = 0; stratified_ && !by_row && sample < catalog.samples(); ++sample)
    places_.push_back(strata_[static_cast<std::size_t>(data_.label_of_sample(sample))].size++);
}

void Resamples::read_classes(std::uint64_t first_row, std::span<std::int32_t> out, Part part) const {
  data_.read_labels(first_row, out, part);
  for (std::int32_t& label : out) label = class_of_label_[static_cast<std::size_t>(label)];
}

std::string Resamples::description() const {
  if (grid_.resamples() == 0) return "";
  return fmt::format("{} by {}{}",
                     counted(grid_.resamples(), grid_.options().folds > 0 ? "fold" : "bootstrap resample"),
                     resampled_units.at(static_cast<std::size_t>(unit_)), stratified_ ? ", stratified" : "");
}

Resamples::Draw::Draw(const Resamples& all, std::size_t index)
    : all_(all),
      index_(index),
      random_(all.random_.stream(all.grid_.options().folds > 0 ? 0 : index + 1)),
      drawn_(all.drawn_units_) {
  for (std::size_t stratum = 0; stratum < all.strata_.size(); ++stratum) draw_stratum(stratum);
}

void Resamples::Draw::draw_stratum(std::size_t stratum) {
  const auto [size, before, drawn] = all_.strata_[stratum];
  const engine::Random random = random_.stream(stratum);
  const std::size_t folds = all_.grid_.options().folds;
  if (folds == 0) {
    const int shift = size <= small_stratum ? 0 : std::countr_zero(run_units);
    for (std::uint64_t i = 0; i < size; ++i) ++drawn_[drawn + (random.below(size, i) >> shift)];
  }
  if (folds == 0 || size > small_stratum) return;
  // The shuffled units are dealt to the folds, and the next stratum goes on where this one ends.
  std::vector<std::uint16_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (std::uint64_t i = 0; i < size; ++i) {
    std::swap(order[i], order[i + random.below(size - i, i)]);
    drawn_[drawn + order[i]] = (before + i) % folds == index_ ? 0 : 1;
  }
}

double Resamples::Draw::count_of(std::size_t stratum, std::uint64_t place, LatestRuns& latest) const {
  const auto [size, before, drawn] = all_.strata_[stratum];
  if (size <= small_stratum) return drawn_[drawn + place];
  const engine::Random random = random_.stream(stratum);
  const std::size_t folds = all_.grid_.options().folds;
  if (folds == 0) {
    latest.resize(all_.strata_.size());
    Run& run = latest[stratum];
    if (run.index != place / run_units) {
      run = {place / run_units};
      const std::uint64_t length = std::min(run_units, size - run.index * run_units);
      const engine::Random within = random.stream(run.index);
      for (std::uint64_t i = 0; i < drawn_[drawn + run.index]; ++i) ++run.counts[within.below(length, i)];
    }
    return run.counts[place % run_units];
  }
  // Each run of as many units as there are folds gives one to each, from a random fold on.
  const std::uint64_t run = place / folds;
  const std::uint64_t turn = run == size / folds ? 0 : random.below(folds, run);
  return (before + place + turn) % folds == index_ ? 0 : 1;
}

void Resamples::Draw::count(std::uint64_t first_row, std::span<double> out) const {
  if (all_.unit_ != Unit::sample) return count_rows(first_row, out);
  const engine::Catalog& catalog = all_.data_.catalog();
  LatestRuns latest;
  for (std::uint64_t done = 0; done < out.size();) {
    const std::uint64_t sample = catalog.sample_of_row(first_row + done);
    const double times = all_.stratified_
                             ? count_of(static_cast<std::size_t>(all_.data_.label_of_sample(sample)),
                                        all_.places_[sample], latest)
                             : count_of(0, sample, latest);
    for (const std::uint64_t end =
             std::min<std::uint64_t>(catalog.sample_rows(sample).end - first_row, out.size());
         done < end; ++done)
      out[done] = times;
  }
}

void Resamples::Draw::count_rows(std::uint64_t first_row, std::span<double> out) const {
  LatestRuns latest;
  if (all_.unit_ == Unit::label) {
    std::vector<std::int32_t> classes(out.size());
    all_.read_classes(first_row, classes, Part::train);
    for (std::size_t i = 0; i < out.size(); ++i)
      out[i] = count_of(0, static_cast<std::uint64_t>(classes[i]), latest);
  } else if (all_.stratified_) {
    const std::uint64_t lead = first_row % all_.stretch_;
    std::vector<std::int32_t> labels(lead + out.size());
    all_.data_.read_labels(first_row - lead, labels);
    const std::uint64_t* before = &all_.places_[first_row / all_.stretch_ * all_.labels_];
    std::vector<std::uint64_t> places(before, before + all_.labels_);
    for (std::size_t i = 0; i < labels.size(); ++i) {
      const auto label = static_cast<std::size_t>(labels[i]);
      const std::uint64_t place = places[label]++;
      if (i >= lead) out[i - lead] = count_of(label, place, latest);
    }
  } else {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = count_of(0, first_row + i, latest);
  }
}

}  // namespace mixtide::app
