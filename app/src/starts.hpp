#pragma once

#include <filesystem>
#include <optional>

#include <mixtide/mixtide.hpp>

namespace mixtide::app {

/// Collective. Session::load_start() for a mixture whose covariances are `meant` to have a form, which
/// decides where a file's shapes leave it open.
Start load_mixture_start(Session& session, const std::filesystem::path& path,
                         std::optional<Covariance> meant);

/// Collective. The centroids or the means in any file that may be a start, with their metric.
KMeansModel load_centroids(Session& session, const std::filesystem::path& path);

}  // namespace mixtide::app
