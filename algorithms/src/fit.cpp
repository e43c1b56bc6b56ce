#include <mixtide/algorithms/trainer.hpp>

#include "src/matrices.hpp"

namespace mixtide::algorithms {

void Fit::transfer(engine::Archive& archive) {
  bool is_mixture = std::holds_alternative<GmmModel>(model);
  archive(is_mixture, score, iterations, converged, reseeded, iteration_seconds);
  if (is_mixture) {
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
