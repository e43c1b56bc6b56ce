#include "classifiers.hpp"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/io/classifier_file.hpp>
#include <mixtide/io/stack_file.hpp>
#include <mixtide/model_forms.hpp>

#include "labels.hpp"

namespace mixtide {
namespace {

/// Copies the first rank's to the others.
void share_classifier(engine::Communicator& ranks, Classifier& model) {
  if (ranks.size() == 1) return;
  std::vector<std::string> words;
  for (const auto& [name, value] : model.provenance) words.insert(words.end(), {name, value});
  ranks.share(words);
  for (std::size_t i = 0; i < words.size(); i += 2) model.provenance[words[i]] = words[i + 1];
  ranks.share(model.names);
  ranks.share(model.priors);
  ranks.share(model.rows);
  model.mixtures.resize(model.names.size());
  for (GmmModel& mixture : model.mixtures) {
    algorithms::Fit fit{std::move(mixture)};
    ranks.share(fit);
    mixture = std::get<GmmModel>(std::move(fit.model));
    mixture.provenance = model.provenance;
  }
}

}  // namespace

void app::check_classifier(const Classifier& model, const std::string& origin) {
  const auto require = [&](bool right, std::string_view what) {
    if (!right) throw Error(fmt::format("{}: {}", origin, what));
  };
  const std::size_t labels = model.names.size();
  require(labels >= 2, "a classifier needs two or more labels");
  require(model.priors.size() == labels && model.mixtures.size() == labels &&
              (model.rows.empty() || model.rows.size() == labels),
          "it must have a prior and a mixture for each name");
  require(std::set(model.names.begin(), model.names.end()).size() == labels, "its names must be different");
  double sum = 0;
  for (const double prior : model.priors) {
    require(prior > 0, "its priors must be above 0");
    sum += prior;
  }
  require(std::fabs(sum - 1) <= 1e-6, "its priors must add up to 1");
  const GmmModel& first = model.mixtures.front();
  for (std::size_t i = 0; i < labels; ++i) {
    const GmmModel& one = model.mixtures[i];
    algorithms::check_model(one, fmt::format("{}, label {}", origin, quoted_label(model.names[i])));
    require(one.means.rows == first.means.rows && one.means.columns == first.means.columns &&
                one.covariance == first.covariance,
            "its mixtures must have one shape and one form of covariance");
  }
}

std::uint64_t app::bytes_of_classifier(const Classifier& model) {
  const GmmModel& first = model.mixtures.front();
  return model.mixtures.size() *
         (forms::mixture_bytes(first.covariance, first.means.rows, first.means.columns) +
          bytes_beside_a_mixture);
}

bool app::holds_classifier(Session& session, const std::filesystem::path& path) {
  engine::Communicator ranks = Resources::of(session).new_communicator();
  return ranks.sum(ranks.is_root() && io::kind_of_file(path) == io::classifier_kind ? 1 : 0) > 0;
}

void app::write_classifier(const Classifier& model, const io::OutputFile& file) {
  check_classifier(model, "the classifier for " + file.path().string());
  io::write_classifier_file(model, file);
}

Classifier load_classifier(Session& session, const std::filesystem::path& path) {
  engine::Communicator ranks = app::Resources::of(session).new_communicator();
  Classifier model;
  ranks.together([&] {
    if (ranks.is_root()) {
      model = io::read_classifier_file(path);
      app::check_classifier(model, path.string());
    }
    share_classifier(ranks, model);
  });
  return model;
}

void save_classifier(Session& session, const Classifier& model, const std::filesystem::path& path) {
  app::Resources::of(session).new_communicator().together([&] {
    if (session.rank() == 0) app::write_classifier(model, io::OutputFile(path));
  });
}

}  // namespace mixtide
