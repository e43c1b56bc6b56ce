#include <mixtide/algorithms/trainer.hpp>

#include "src/matrices.hpp"
#include "src/shortlists.hpp"

namespace mixtide::algorithms {

void Fit::transfer(engine::Archive& archive) {
  enum class Kind : std::uint8_t { clusters, mixture, mixture_from_shortlists };
  Kind kind = std::holds_alternative<GmmModel>(model) ? Kind::mixture : Kind::clusters;
  if (shortlist) kind = Kind::mixture_from_shortlists;
  archive(kind, score, iterations, converged, reseeded, iteration_seconds);
  if (kind == Kind::mixture_from_shortlists)
    transfer_report(archive, shortlist ? *shortlist : shortlist.emplace());
  if (kind != Kind::clusters) {
    GmmModel& mixture = archive.loading() ? model.emplace<GmmModel>() : std::get<GmmModel>(model);
    archive(mixture.history);
    transfer_mixture(archive, mixture);
  } else {
    KMeansModel& clusters = archive.loading() ? model.emplace<KMeansModel>() : std::get<KMeansModel>(model);
    archive(clusters.metric, clusters.counts, clusters.history);
    transfer_matrix(archive, clusters.centroids);
  }
}

}  // namespace mixtide::algorithms
