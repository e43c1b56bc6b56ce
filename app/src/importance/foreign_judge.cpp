#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "../graph_call.hpp"
#include "../labels.hpp"
#include "judges.hpp"

namespace mixtide::app {
namespace {

/// Keeps the order of all scores. Probabilities near 1 then differ in their leading bits, as those near 0 do,
/// and so do not all fall into one cell of a summary.
double spread_near_one(double score) {
  return score < 0.5 ? score : score < 1 ? 0.25 / (1 - score) : score * 0x1p60;
}

class ForeignJudge final : public Judge {
 public:
  explicit ForeignJudge(const CallableModel& model) : model_(model) {}

  Traits traits() const override {
    return {.metric = model_.metric, .takes_labels = model_.takes_labels, .foreign = true};
  }

  algorithms::SwapTally::Form meet(const engine::Context& /*context*/, const Data& data, Unit unit,
                                   const engine::Dealing& dealing,
                                   const algorithms::ColumnGroups& groups) override {
    data_ = &data;
    series_ = unit == Unit::sample;
    dealing_ = &dealing;
    groups_ = &groups;
    const Labels* labels = model_.takes_labels ? data.labels() : nullptr;
    if (model_.takes_labels && labels == nullptr)
      throw UsageError(
          fmt::format("the metric {} needs labels, but {} has none", model_.metric, data.name()));
    if (!model_.auc) return {};
    classes_ = model_.classes == 0 && labels != nullptr ? labels->names().size() : model_.classes;
    if (classes_ < 2) throw UsageError("the AUC needs two classes or more");
    return {algorithms::SwapMeasure::auc, classes_};
  }

  engine::Needs needs() const override {
    // The batch, and a copy that the model may make of it.
    return {{series_ ? "batches of whole series" : "batches", 0,
             dealing_->piece_rows() * (2 * data_->catalog().row_bytes() + 12) +
                 dealing_->block * (classes_ + 4) * sizeof(double)}};
  }

  Work worker(const engine::Context& context, algorithms::SwapTally& tally,
              engine::Range groups) const override {
    return [this, &context, &tally, groups, values = engine::Bytes()](const engine::Piece& piece,
                                                                      std::span<double> sums) mutable {
      values.assign(piece.values, piece.values + piece.rows.size() * piece.row_bytes);
      const std::vector<std::uint64_t> numbers = numbers_of(piece.items);
      const std::vector<std::int32_t> labels = labels_of(piece, numbers);
      const ModelBatch batch = batch_of(values, numbers, labels);
      const std::vector<double> before = measure(context, batch, tally, 0);
      sums.front() += std::accumulate(before.begin(), before.end(), 0.0);
      sums.back() += static_cast<double>(batch.items);
      std::size_t variant = 1;
      for (const auto& donors : piece.donors) {
        for (std::size_t group = groups.first; group < groups.end; ++group, ++variant) {
          copy_group(piece, group, values, [&](std::size_t row) { return donors[row]; });
          const std::vector<double> after = measure(context, batch, tally, variant);
          for (std::size_t i = 0; i < after.size(); ++i) sums[variant] += before[i] - after[i];
          copy_group(piece, group, values,
                     [&](std::size_t row) { return piece.values + row * piece.row_bytes; });
        }
      }
    };
  }

 private:
  std::vector<std::uint64_t> numbers_of(engine::Range items) const {
    std::vector<std::uint64_t> numbers(items.size());
    std::iota(numbers.begin(), numbers.end(), items.first);
    const std::optional<engine::View>& view = data_->parts().used;
    if (view && !series_) view->to_base(numbers);
    if (view && series_) {
      for (std::uint64_t& number : numbers) number = view->base_sample(number);
    }
    return numbers;
  }

  std::vector<std::int32_t> labels_of(const engine::Piece& piece,
                                      std::span<const std::uint64_t> numbers) const {
    if (!model_.takes_labels) return {};
    std::vector<std::int32_t> labels(piece.rows.size());
    data_->read_labels(piece.rows.first, labels);
    for (std::size_t item = 0; item < numbers.size(); ++item) {
      const auto own = std::span(labels).subspan(item * dealing_->length, dealing_->length);
      if (std::ranges::adjacent_find(own, std::not_equal_to()) != own.end()) {
        throw Error(
            fmt::format("{}: the rows of sample {} (counted from 0) differ in their labels, but the model "
                        "is given whole samples. Give one label for each sample.",
                        data_->labels()->origin(), numbers[item]));
      }
      labels[item] = own[0];
    }
    labels.resize(numbers.size());
    return labels;
  }

  ModelBatch batch_of(const engine::Bytes& values, std::span<const std::uint64_t> numbers,
                      std::span<const std::int32_t> labels) const {
    const engine::Catalog& catalog = data_->catalog();
    const std::optional<engine::View>& view = data_->parts().used;
    const engine::Catalog& whole = view ? view->base().catalog() : catalog;
    ModelBatch batch{reinterpret_cast<const double*>(values.data()),
                     numbers.size(),
                     series_ ? dealing_->length : 0,
                     catalog.columns(),
                     numbers,
                     series_ ? whole.samples() : whole.rows(),
                     labels};
    if (catalog.type() == engine::ElementType::float32)
      batch.values = reinterpret_cast<const float*>(values.data());
    if (model_.takes_labels) batch.label_names = data_->labels()->names();
    return batch;
  }

  template <class Source>
  void copy_group(const engine::Piece& piece, std::size_t group, engine::Bytes& values,
                  const Source& source) const {
    const std::size_t size = engine::element_bytes(piece.type);
    for (std::size_t row = 0; row < piece.rows.size(); ++row) {
      for (const std::size_t column : (*groups_)[group])
        std::memcpy(&values[row * piece.row_bytes + column * size], source(row) + column * size, size);
    }
  }

  /// Each item's score, or else it ranks them and gives none.
  std::vector<double> measure(const engine::Context& context, const ModelBatch& batch,
                              algorithms::SwapTally& tally, std::size_t variant) const {
    context.check_cancelled();
    BatchScores result = model_.score(batch);
    const std::size_t count = result.scores.size();
    if (!(count == batch.items && classes_ <= 2) && !(model_.auc && count == batch.items * classes_)) {
      throw Error(fmt::format("the model gave {} for {}, but should give one for each{}",
                              counted(count, "score"), counted(batch.items, series_ ? "sample" : "row"),
                              model_.auc ? fmt::format(" and each of {} classes", classes_) : ""));
    }
    for (std::size_t i = 0; i < count; ++i) {
      const double score = result.scores[i];
      if (model_.auc ? !std::isnan(score) : std::isfinite(score)) continue;
      throw Error(fmt::format("the model's score for {} {} (counted from 0) is {}{}",
                              series_ ? "sample" : "row", batch.numbers[i / (count / batch.items)], score,
                              variant > 0 ? " once a feature is permuted" : ""));
    }
    if (!model_.auc) return std::move(result.scores);
    const auto strange = [this](std::int32_t label) { return static_cast<std::size_t>(label) >= classes_; };
    if (result.labels.size() != batch.items || std::ranges::any_of(result.labels, strange))
      throw Error(fmt::format("for the AUC, each score needs a label from 0 to {}", classes_ - 1));
    for (double& score : result.scores) score = spread_near_one(score);
    tally.rank(variant, result.labels, result.scores, false);
    return {};
  }

  const CallableModel& model_;
  const Data* data_ = nullptr;
  bool series_ = false;
  const engine::Dealing* dealing_ = nullptr;
  const algorithms::ColumnGroups* groups_ = nullptr;
  std::size_t classes_ = 0;
};

}  // namespace

std::unique_ptr<Judge> make_judge(const CallableModel& model) {
  if (!model.score) throw UsageError("CallableModel::score is empty");
  return std::make_unique<ForeignJudge>(model);
}

}  // namespace mixtide::app
