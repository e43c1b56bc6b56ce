#pragma once

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/journal.hpp>

namespace mixtide::algorithms {

/// Collective. A pass that a checkpoint can interrupt; see Journal::run().
template <class Partial, class Part>
Partial resumable_pass(const Workspace& work, const engine::Pass& pass, const Part& part) {
  return work.journal != nullptr ? work.journal->run<Partial>(work.context, work.data, pass, part)
                                 : part(pass);
}

/// The same, for the sums of the kernels that `make_kernel()` gives.
template <class MakeKernel>
engine::ExactSums sum_pass(const Workspace& work, const engine::Pass& pass, const MakeKernel& make_kernel) {
  return resumable_pass<engine::ExactSums>(work, pass, [&](const engine::Pass& part) {
    return engine::reduce_blocks(work.context, work.data, part, *make_kernel());
  });
}

}  // namespace mixtide::algorithms
