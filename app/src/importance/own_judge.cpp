#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/trainer.hpp>

#include "../classifiers.hpp"
#include "../labels.hpp"
#include "judges.hpp"

namespace mixtide::app {
namespace {

using algorithms::SwapMeasure;

/// k-means, a mixture or a classifier.
class OwnJudge final : public Judge {
 public:
  OwnJudge(const algorithms::SwapSubject& subject, const Classifier* classifier, std::string name,
           Traits traits, SwapMeasure measure)
      : subject_(subject),
        classifier_(classifier),
        name_(std::move(name)),
        traits_(std::move(traits)),
        measure_(measure) {}

  Traits traits() const override { return traits_; }

  algorithms::SwapTally::Form meet(const engine::Context& context, const Data& data, Unit /*unit*/,
                                   const engine::Dealing& dealing,
                                   const algorithms::ColumnGroups& groups) override {
    data_ = &data;
    groups_ = &groups;
    piece_rows_ = dealing.piece_rows();
    const KMeansModel* clusters = subject_.clusters;
    const Provenance& provenance = classifier_ != nullptr ? classifier_->provenance
                                   : clusters != nullptr  ? clusters->provenance
                                                          : subject_.mixtures[0].provenance;
    data.require_front_end(provenance, name_);
    data.require_width((clusters != nullptr ? clusters->centroids : subject_.mixtures[0].means).columns,
                       name_);
    if (classifier_ != nullptr) match_labels(context);
    return {measure_, std::max<std::size_t>(subject_.mixtures.size(), 1)};
  }

  engine::Needs needs() const override {
    std::uint64_t bytes = 0;
    if (subject_.clusters != nullptr) bytes = 2 * subject_.clusters->centroids.values.size() * sizeof(double);
    for (const GmmModel& mixture : subject_.mixtures)
      bytes += forms::mixture_bytes(mixture.covariance, mixture.means.rows, mixture.means.columns);
    engine::Needs needs = algorithms::SwapScores::needs(subject_, *groups_);
    needs.push_back({"model", bytes});
    if (classifier_ != nullptr) {
      needs.push_back(
          {"labels of a block", 0,
           piece_rows_ * 12 + subject_.mixtures.size() * 3 * algorithms::swap_rows * sizeof(double)});
    }
    return needs;
  }

  void prepare() override { scores_.emplace(subject_, *groups_); }

  Work worker(const engine::Context& context, algorithms::SwapTally& tally,
              engine::Range groups) const override {
    return
        [this, &context, judge = std::make_shared<algorithms::SwapJudge>(*scores_, tally, groups),
         labels = std::vector<std::int32_t>()](const engine::Piece& piece, std::span<double> sums) mutable {
          if (classifier_ != nullptr) {
            labels.resize(piece.rows.size());
            data_->read_labels(piece.rows.first, labels);
            for (std::int32_t& label : labels) label = class_of_label_[static_cast<std::size_t>(label)];
          }
          judge->judge(context, piece, labels, sums);
        };
  }

 private:
  void match_labels(const engine::Context& context) {
    const Labels* labels = data_->labels();
    if (labels == nullptr) {
      throw UsageError(
          fmt::format("{} is a classifier, so its metric needs the true labels. Give --labels FILE, or a "
                      "list with a label "
                      "column.",
                      name_));
    }
    class_of_label_ = labels->places_among(classifier_->names);
    const auto unknown = static_cast<std::size_t>(std::ranges::count(class_of_label_, -1));
    if (unknown == 0) return;
    const std::string& first =
        labels->names()[std::ranges::find(class_of_label_, -1) - class_of_label_.begin()];
    if (unknown == class_of_label_.size()) {
      throw Error(fmt::format("{} has none of the labels of {}: it has '{}', for example, and they '{}'",
                              name_, labels->origin(), classifier_->names[0], first));
    }
    context.warn(fmt::format("{} does not know {} of {}, such as '{}'; the metric leaves out their rows",
                             name_, counted(unknown, "label"), labels->origin(), first));
  }

  algorithms::SwapSubject subject_;
  const Classifier* classifier_;
  std::string name_;
  Traits traits_;
  SwapMeasure measure_;

  const Data* data_ = nullptr;
  const algorithms::ColumnGroups* groups_ = nullptr;
  std::uint64_t piece_rows_ = 0;
  std::vector<std::int32_t> class_of_label_;
  std::optional<algorithms::SwapScores> scores_;
};

}  // namespace

std::unique_ptr<Judge> make_judge(const Model& model, const std::string& name) {
  algorithms::check_model(model, name);
  if (const auto* mixture = std::get_if<GmmModel>(&model)) {
    return std::make_unique<OwnJudge>(algorithms::SwapSubject{.mixtures = {mixture, 1}}, nullptr, name,
                                      Judge::Traits{"log_likelihood"}, SwapMeasure::score);
  }
  return std::make_unique<OwnJudge>(algorithms::SwapSubject{&std::get<KMeansModel>(model)}, nullptr, name,
                                    Judge::Traits{.metric = "inertia", .sum = true, .negated = true},
                                    SwapMeasure::score);
}

std::unique_ptr<Judge> make_judge(const Classifier& model, const std::string& name, ImportanceMetric metric) {
  constexpr std::array names{"log_loss", "accuracy", "auc"};
  constexpr std::array measures{SwapMeasure::log_loss, SwapMeasure::accuracy, SwapMeasure::auc};
  check_classifier(model, name);
  const auto index = static_cast<std::size_t>(metric);
  const Judge::Traits traits{
      .metric = names.at(index), .takes_labels = true, .negated = metric == ImportanceMetric::log_loss};
  return std::make_unique<OwnJudge>(algorithms::SwapSubject{nullptr, model.mixtures, model.priors}, &model,
                                    name, traits, measures.at(index));
}

}  // namespace mixtide::app
