#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <variant>

#include <mixtide/engine/budget.hpp>
#include <mixtide/io/output_file.hpp>
#include <mixtide/model.hpp>

/// Nothing here is collective. Shapes are checked, and that no covariance is indefinite; other values are
/// not.
namespace mixtide::io {

inline constexpr int model_format_version = 1;

/// Equal models give equal bytes.
void write_model(const Model& model, const OutputFile& output);

/// As Kaldi's DiagGmm or FullGmm, which round to float32.
void write_kaldi_model(const GmmModel& model, bool binary, const OutputFile& output);

/// What either of those holds besides the model.
engine::Need model_writing_need(std::size_t components, std::size_t columns,
                                Covariance form = Covariance::diagonal);

/// A file that write_model() wrote, or a GMM file of Bob's or Kaldi's.
Model read_model(const std::filesystem::path& path);
/// False for a folder, and for a file that could be a list. Throws if it cannot be opened.
bool may_be_model(const std::filesystem::path& path);

/// K x D centroids, or a mixture.
using StartingModel = std::variant<Matrix, GmmModel>;

/// A model file, a GMM file of Bob's or Kaldi's, an HDF5 file with just a model's datasets, or a K x D array
/// in any data format. A mixture comes without history, and of its provenance with only the front end.
/// What is `meant` decides where the shape of its covariances fits two forms. Centroids set `metric`, if
/// given.
StartingModel read_start(const std::filesystem::path& file, std::optional<Covariance> meant = {},
                         Metric* metric = nullptr);

}  // namespace mixtide::io
