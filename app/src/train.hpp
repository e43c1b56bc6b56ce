#pragma once

#include "graph_call.hpp"

namespace mixtide::app {

/// Session::train_gmm(), for a stage of a larger call too.
Trained<GmmModel> train_gmm(const Caller& caller, const Input& input, GmmOptions options,
                            const RunOptions& run, const ListUse& use = {});

}  // namespace mixtide::app
