#pragma once

#include <filesystem>
#include <string_view>

#include <mixtide/classifier.hpp>
#include <mixtide/io/output_file.hpp>

/// Nothing here is collective. Shapes are checked, but values are not.
namespace mixtide::io {

inline constexpr std::string_view classifier_kind = "classifier";

/// Equal classifiers give equal bytes. The mixtures' histories are left out.
void write_classifier_file(const Classifier& model, const OutputFile& output);

/// Each mixture gets the classifier's provenance.
Classifier read_classifier_file(const std::filesystem::path& path);

}  // namespace mixtide::io
