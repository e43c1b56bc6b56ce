#include "background.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/io/inputs.hpp>
#include <mixtide/model_forms.hpp>

#include "../call.hpp"
#include "../provenance.hpp"

namespace mixtide::app {
namespace {

std::optional<GmmModel> widened_ubm(const GmmModel& mixture, const std::string& name) {
  algorithms::check_model(mixture, name);
  if (forms::has_matrices(mixture.covariance)) {
    throw Error(fmt::format(
        "{0} has {1} covariances, but statistics, enrolment and scoring need diagonal or spherical ones. "
        "`mixtide gmm INPUT --init {0} --covariance diag` trains such a mixture from it.",
        name, forms::name_of(mixture.covariance)));
  }
  if (mixture.covariance == Covariance::diagonal) return std::nullopt;
  return forms::diagonal_part(mixture);
}

}  // namespace

Background::Background(const GmmModel& mixture, std::optional<Precision> wanted, const RunOptions& run)
    : widened(widened_ubm(mixture, model_name(run, "the UBM"))),
      model(widened ? *widened : mixture),
      name(model_name(run, "the UBM")),
      hash(hash_of(model)),
      precision(wanted.value_or(training_precision(mixture))) {}

io::StackHeader Background::header(std::uint64_t count, const std::string& front_end) const {
  io::StackHeader header{count, model.means.rows, model.means.columns};
  header.provenance = {{"mixtide_version", std::string(version())},
                       {"precision", precision == Precision::float64 ? "double" : "single"},
                       {"ubm", hash}};
  if (!front_end.empty()) header.provenance[io::front_end_attribute] = front_end;
  return header;
}

void Background::require_origin_of(const io::StackFile& file) const {
  const io::StackHeader& theirs = file.header();
  const std::string remedy = "Give the UBM that it was made from, or make it again with this one.";
  if (theirs.components != model.means.rows || theirs.columns != model.means.columns) {
    throw Error(fmt::format("{} has {} components of {} columns, but {} has {} of {}. {}",
                            file.path().string(), theirs.components, theirs.columns, name, model.means.rows,
                            model.means.columns, remedy));
  }
  if (const auto origin = theirs.provenance.find("ubm");
      origin != theirs.provenance.end() && origin->second != hash)
    throw Error(fmt::format("{} was made from another UBM than {}. {}", file.path().string(), name, remedy));
}

void Background::warn_unless_akin(const engine::Context& context, const io::SpeakerFile& file) const {
  if (file.header().provenance.contains("ubm")) return;
  const GmmModel first = file.model(0);
  const auto near = [](double one, double other) { return std::abs(one - other) <= 1e-6 * other; };
  if (std::ranges::equal(first.covariances.values, model.covariances.values, near) ||
      std::ranges::equal(first.weights, model.weights, near)) {
    return;
  }
  context.warn(
      fmt::format("the models in {} have neither the variances nor the weights of {}. Unless both were "
                  "adapted, they come "
                  "from another UBM, and their scores mean nothing.",
                  file.path().string(), name));
}

}  // namespace mixtide::app
