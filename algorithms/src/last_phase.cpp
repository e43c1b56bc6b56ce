#include "src/last_phase.hpp"

#include <fmt/format.h>

#include "src/guest_kernels.hpp"
#include "src/passes.hpp"

namespace mixtide::algorithms {

double sum_holdout(const Workspace& work,
                   const std::function<std::unique_ptr<engine::SumKernel>()>& make_kernel) {
  return sum_pass({work.context, work.holdout->data, work.kernels, work.journal}, {"hold-out"}, [&] {
    return std::make_unique<GuestKernel<>>(make_kernel(), work.data.layout().blocks());
  })[SumLayout::score];
}

void announce_kept(const Workspace& work) {
  const HoldoutRecord& record = work.holdout->record;
  work.context.note(
      fmt::format("Keeping the model after {} of {} updates: its hold-out score, {:.10g}, is the best",
                  record.kept, record.history.size() - 1, record.score()));
}

}  // namespace mixtide::algorithms
