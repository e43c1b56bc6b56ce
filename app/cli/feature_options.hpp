#pragma once

#include <mixtide/features.hpp>

#include "parser.hpp"

namespace mixtide::cli {

/// The front end, the channel and the stored type. Every option takes a value, so a recipe can set it.
void declare_front_end(Parser& parser, speaker::FeatureOptions& options);

}  // namespace mixtide::cli
