#pragma once

#include "command.hpp"

namespace mixtide::cli {

/// --columns, --holdout, --subsample and the options that go with them.
void declare_view(Parser& parser, View& view);

}  // namespace mixtide::cli
