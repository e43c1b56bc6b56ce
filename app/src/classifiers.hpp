#pragma once

#include <string>

#include <mixtide/classification.hpp>

#include "graph_call.hpp"

namespace mixtide::app {

/// Throws an Error that begins with `origin` unless it has two or more different names, priors that add up to
/// 1, and as many sound mixtures of one shape and form.
void check_classifier(const Classifier& model, const std::string& origin);

/// Of its mixtures.
std::uint64_t bytes_of_classifier(const Classifier& model);

/// Collective. Whether the file is one that save_classifier() wrote.
bool holds_classifier(Session& session, const std::filesystem::path& path);

/// Writes it on this rank alone.
void write_classifier(const Classifier& model, const io::OutputFile& file);

/// classify(), for a stage of a larger call too.
Classification classify(const Caller& caller, const Classifier& model, const Input& input,
                        const ClassifyOptions& options, const RunOptions& run);

}  // namespace mixtide::app
