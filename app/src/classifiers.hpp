#pragma once

#include <string>

#include <mixtide/classification.hpp>

#include "graph_call.hpp"

namespace mixtide::app {

/// Throws an Error that begins with `origin` unless it has two or more different names, priors that add up to
/// 1, and as many sound mixtures of one shape and form.
void check_classifier(const Classifier& model, const std::string& origin);

/// For its name, provenance and history.
inline constexpr std::uint64_t bytes_beside_a_mixture = 4096;
/// Of its mixtures.
std::uint64_t bytes_of_classifier(const Classifier& model);

/// Collective. Whether the file is one that save_classifier() wrote.
bool holds_classifier(Session& session, const std::filesystem::path& path);

/// Writes it on this rank alone.
void write_classifier(const Classifier& model, const io::OutputFile& file);

/// What classify_rows() holds besides the model.
engine::Needs classifying_needs(const Classifier& model, const Data& data, std::size_t block_rows,
                                Precision precision, int ranks);

/// Collective. One pass over `rows`, which are that `part` of the data. Leaves the Report empty.
Classification classify_rows(engine::Context& context, const Classifier& model, const Data& data, Part part,
                             engine::Dataset& rows, const ClassifyOptions& options);

}  // namespace mixtide::app
