#include <fmt/format.h>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/portable_math.hpp>
#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/engine/stall.hpp>
#include <mixtide/io/mock.hpp>
#include <mixtide/io/model_file.hpp>
#include <mixtide/mixtide.hpp>

#include "data.hpp"
#include "resources.hpp"
#include "starts.hpp"

namespace mixtide {
namespace {

/// These copy the first rank's value to the others.
void share(engine::Communicator& ranks, Matrix& matrix) {
  ranks.share(matrix.rows);
  ranks.share(matrix.columns);
  matrix.values.resize(matrix.rows * matrix.columns);
  ranks.broadcast(std::as_writable_bytes(std::span(matrix.values)));
}

void share(engine::Communicator& ranks, Provenance& provenance) {
  std::vector<std::string> words;
  for (const auto& [name, value] : provenance) words.insert(words.end(), {name, value});
  ranks.share(words);
  for (std::size_t i = 0; i < words.size(); i += 2) provenance[words[i]] = words[i + 1];
}

void share(engine::Communicator& ranks, KMeansModel& model) {
  share(ranks, model.centroids);
  ranks.share(model.metric);
  ranks.share(model.counts);
  ranks.share(model.history);
  share(ranks, model.provenance);
}

void share(engine::Communicator& ranks, GmmModel& model) {
  ranks.share(model.covariance);
  ranks.share(model.weights);
  share(ranks, model.means);
  share(ranks, model.covariances);
  ranks.share(model.history);
  share(ranks, model.provenance);
}

/// Calls `read` on the first rank alone, and gives all its result or its error.
template <class First, class Second, class Read>
std::variant<First, Second> read_once(engine::Communicator ranks, Read read) {
  std::variant<First, Second> value;
  ranks.together([&] {
    if (ranks.is_root()) value = read();
    std::size_t index = value.index();
    ranks.share(index);
    if (index != value.index()) value = Second();
    std::visit([&](auto& alternative) { share(ranks, alternative); }, value);
  });
  return value;
}

/// Centroids come as a model without counts.
Model load_starting_model(Session& session, const std::filesystem::path& path,
                          std::optional<Covariance> meant) {
  return read_once<KMeansModel, GmmModel>(app::Resources::of(session).new_communicator(), [&] {
    KMeansModel clusters;
    Start start = io::read_start(path, meant, &clusters.metric);
    Model model;
    if (auto* mixture = std::get_if<GmmModel>(&start)) {
      model = std::move(*mixture);
    } else {
      clusters.centroids = std::move(std::get<Matrix>(start));
      clusters.counts.resize(clusters.centroids.rows);
      model = std::move(clusters);
    }
    algorithms::check_model(model, path.string());
    return model;
  });
}

}  // namespace

std::string_view version() { return MIXTIDE_VERSION; }

const Matrix& centres(const Model& model) {
  const auto* mixture = std::get_if<GmmModel>(&model);
  return mixture != nullptr ? mixture->means : std::get<KMeansModel>(model).centroids;
}

Criteria information_criteria(const GmmModel& model, double mean_log_likelihood, double rows) {
  const auto parameters = static_cast<double>(algorithms::free_parameters(model));
  const double deviance = -2 * mean_log_likelihood * rows;
  return {deviance + 2 * parameters, deviance + parameters * algorithms::portable_log(rows)};
}

Session::Session(const SessionOptions& options) : resources_(std::make_unique<app::Resources>(options)) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

int Session::rank() const { return resources_->world().rank(); }
int Session::ranks() const { return resources_->world().size(); }

Model Session::load_model(const std::filesystem::path& path) {
  return read_once<KMeansModel, GmmModel>(resources_->new_communicator(), [&] {
    Model model = io::read_model(path);
    algorithms::check_model(model, path.string());
    return model;
  });
}

Start Session::load_start(const std::filesystem::path& path) {
  return app::load_mixture_start(*this, path, {});
}

Start app::load_mixture_start(Session& session, const std::filesystem::path& path,
                              std::optional<Covariance> meant) {
  Model model = load_starting_model(session, path, meant);
  if (auto* mixture = std::get_if<GmmModel>(&model)) return std::move(*mixture);
  auto& clusters = std::get<KMeansModel>(model);
  if (clusters.metric == Metric::euclidean) return std::move(clusters.centroids);
  throw Error(
      fmt::format("{0} is cosine k-means, whose centroids are directions and not places among the rows. "
                  "`mixtide kmeans INPUT --init {0} --metric euclidean` makes a start of them.",
                  path.string()));
}

KMeansModel app::load_centroids(Session& session, const std::filesystem::path& path) {
  Model model = load_starting_model(session, path, {});
  if (auto* mixture = std::get_if<GmmModel>(&model)) return {std::move(mixture->means), {}};
  return std::move(std::get<KMeansModel>(model));
}

void Session::save_model(const Model& model, const std::filesystem::path& path) {
  resources_->new_communicator().together([&] {
    if (rank() != 0) return;
    algorithms::check_model(model, "the model for " + path.string());
    io::write_model(model, io::OutputFile(path));
  });
}

MockFiles Session::mock(const std::filesystem::path& folder, const MockOptions& options,
                        const RunOptions& run) {
  engine::Communicator ranks = resources_->new_communicator();
  const engine::StallWatch watch(resources_->options().stall_timeout);
  engine::Job job{resources_->runtime(), run.observer, nullptr, run.stop};
  engine::Context context(job, ranks);
  io::MockSummary summary;
  ranks.together([&] {
    summary =
        io::write_mock(context, {folder, options.speakers, options.utterances, options.rows, options.columns,
                                 app::element_type(options.type), options.seed, options.audio});
  });
  return {summary.train_files, summary.enroll_files, summary.probe_files, summary.bytes};
}

}  // namespace mixtide
