#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include <mixtide/algorithms/class_scores.hpp>
#include <mixtide/algorithms/class_tally.hpp>
#include <mixtide/io/prediction_file.hpp>
#include <mixtide/io/stack_file.hpp>

#include "call.hpp"
#include "classifiers.hpp"
#include "provenance.hpp"
#include "singular.hpp"

namespace mixtide {
namespace {

algorithms::TallyDetail classifying_detail(std::size_t labels) {
  return {
      {std::clamp<std::size_t>((1 << 18) / std::bit_ceil(labels), 256, algorithms::ScoreSummary::capacity)}};
}

Precision classifying_precision(const Classifier& model, const ClassifyOptions& options) {
  return options.precision.value_or(app::training_precision(model.mixtures.front()));
}

/// What one thread makes of its blocks.
struct alignas(64) ClassifyingWorker {
  algorithms::ClassTally tally;
  std::vector<double> joint;
  std::vector<double> log_likelihoods;
  std::vector<std::int32_t> labels;
  std::vector<std::int32_t> assignments;
};

/// For each label of the data, its place in the classifier or -1. Empty if none has one.
std::vector<std::int32_t> known_labels(const engine::Context& context, const Classifier& model,
                                       const app::Labels* labels) {
  if (labels == nullptr) return {};
  std::vector<std::int32_t> places = labels->places_among(model.names);
  const auto unknown = static_cast<std::size_t>(std::ranges::count(places, -1));
  if (unknown == 0) return places;
  context.warn(
      fmt::format("{} has {} that the classifier lacks, such as {}; no measure counts their rows",
                  labels->origin(), app::counted(unknown, "label"),
                  app::quoted_label(labels->names()[std::ranges::find(places, -1) - places.begin()])));
  if (unknown == places.size()) places.clear();
  return places;
}

Classification write_classified(engine::Context& context, app::Call& call, const Classifier& model,
                                const ClassifyOptions& options, const std::filesystem::path& path) {
  Classification result;
  const auto predict = [&](const io::PredictionSink& sink) {
    const auto write = [&](const ClassifiedRows& rows) {
      std::vector<double> probabilities(rows.log_probabilities.begin(), rows.log_probabilities.end());
      algorithms::exponentiate(probabilities);
      sink({rows.first_row, rows.assignments, rows.log_likelihoods, {}, {}, probabilities});
      if (options.sink) options.sink(rows);
    };
    result = app::classify_rows(context, model, call.data(), Part::train, call.dataset(),
                                {options.precision, write});
  };
  io::write_predictions(context, call.dataset().source(), {.path = path, .names = model.names}, predict);
  return result;
}

}  // namespace

engine::Needs app::classifying_needs(const Classifier& model, const Data& data, std::size_t block_rows,
                                     Precision precision, int ranks) {
  const std::size_t labels = model.names.size();
  const std::uint64_t rows =
      std::max(data.catalog().rows(), data.parts().holdout ? data.parts().holdout->catalog().rows() : 0);
  block_rows = std::min<std::uint64_t>(block_rows, rows);
  engine::Needs needs{algorithms::ClassScorer::need(model, block_rows, precision),
                      {"scores of each label", 0, block_rows * (labels + 2) * sizeof(double)}};
  if (data.labels() == nullptr) return needs;
  const std::uint64_t tally = algorithms::ClassTally::bytes(labels, classifying_detail(labels), rows);
  needs.push_back({"measures", (ranks > 1 ? 2 * tally : tally / 2) + (1 << 18), tally + (1 << 18)});
  needs.push_back(data.labels()->need());
  return needs;
}

Classification app::classify_rows(engine::Context& context, const Classifier& model, const Data& data,
                                  Part part, engine::Dataset& rows, const ClassifyOptions& options) {
  const std::size_t labels = model.names.size();
  const std::vector<std::int32_t> places = known_labels(context, model, data.labels());
  const algorithms::ClassScorer scorer(context, rows, model, classifying_precision(model, options));
  std::vector<ClassifyingWorker> workers(rows.threads());
  for (ClassifyingWorker& worker : workers) {
    if (!places.empty()) worker.tally = algorithms::ClassTally(labels, classifying_detail(labels));
  }
  engine::ExactSums total(1);
  engine::for_each_block(context, rows, {"classify"}, [&](std::size_t index, const engine::Block& block) {
    ClassifyingWorker& worker = workers[index];
    worker.joint.resize(block.rows * labels);
    scorer.score(index, block, worker.joint);
    if (!places.empty()) {
      worker.labels.resize(block.rows);
      data.read_labels(block.first_row, worker.labels, part);
      for (std::int32_t& label : worker.labels) label = places[label];
      worker.tally.add(worker.labels, worker.joint);
    }
    worker.assignments.resize(block.rows);
    worker.log_likelihoods.resize(block.rows);
    total.add(0, algorithms::decide_classes(worker.joint, worker.assignments, worker.log_likelihoods));
    if (options.sink)
      options.sink({block.first_row, worker.assignments, worker.joint, worker.log_likelihoods});
  });
  total.allreduce(context.ranks());

  Classification result{total[0] / static_cast<double>(rows.rows())};
  if (data.labels() != nullptr) result.unknown_rows = rows.rows();
  if (places.empty()) return result;
  for (; workers.size() > 1; workers.pop_back()) workers[0].tally.merge(workers.back().tally);
  algorithms::ClassTally& tally = workers[0].tally;
  tally.allreduce(context.ranks());
  result.unknown_rows -= tally.rows();
  if (tally.rows() > 0) result.measures = tally.measures();
  return result;
}

Classification classify(Session& session, const Classifier& model, const Input& input,
                        const ClassifyOptions& options, const RunOptions& run) {
  const std::string name = app::model_name(run, "the classifier");
  app::check_classifier(model, name);
  const bool writes = !run.output.empty();
  const auto demand = [&](const app::Data& data, std::size_t block_rows) {
    if (data.weights() != nullptr)
      throw UsageError("a classifier's measures count each row once; leave out the row weights");
    data.require_front_end(model.provenance, name);
    data.require_width(model.mixtures.front().means.columns, name);
    engine::Needs needs = app::classifying_needs(model, data, block_rows,
                                                 classifying_precision(model, options), session.ranks());
    needs.push_back({"model", app::bytes_of_classifier(model)});
    if (writes) {
      const std::uint64_t rows = std::min<std::uint64_t>(block_rows, data.catalog().rows());
      needs.push_back({"probabilities", 0, rows * model.names.size() * sizeof(double)});
      needs.push_back(io::shared_writing_need(session.ranks()));
    }
    return app::Demand{std::move(needs)};
  };
  app::Call call({app::Resources::of(session)}, input, run, demand, app::ModelFile::keep,
                 {.takes_weights = true, .takes_labels = true});
  Classification result;
  const auto work = [&](engine::Context& context) {
    app::warn_if_singular(context, model.mixtures, name);
    result = writes ? write_classified(context, call, model, options, run.output)
                    : app::classify_rows(context, model, call.data(), Part::train, call.dataset(), options);
  };
  call.then("classify", work, writes);
  Report report = call.run();
  result.report = std::move(report);
  return result;
}

}  // namespace mixtide
