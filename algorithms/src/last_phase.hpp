#pragma once

#include <functional>
#include <memory>

#include <mixtide/algorithms/holdout.hpp>
#include <mixtide/algorithms/kernels.hpp>

namespace mixtide::algorithms {

/// Collective. The sum of the hold-out's scores, from a kernel that is made for the training rows.
double sum_holdout(const Workspace& work,
                   const std::function<std::unique_ptr<engine::SumKernel>()>& make_kernel);

/// Says which model is kept, and why.
void announce_kept(const Workspace& work);

/// Collective. Does one more iteration of Lloyd or Em and returns true, unless it is over or has outlasted
/// the hold-out's patience. The method then holds the model to keep.
template <class Method>
bool iterate_unless_over(Method& method, const Workspace& work) {
  if (work.holdout == nullptr) {
    if (method.over()) return false;
    method.iterate(work);
    return true;
  }
  const std::size_t patience = work.holdout->patience;
  HoldoutRecord& record = work.holdout->record;
  const std::size_t updates = record.history.size();
  const double score = record.history.emplace_back(method.score_holdout(work));
  if (patience == 0 || updates == 0 || Method::better(score, record.score())) {
    record.kept = updates;
    if (patience > 0) record.kept_state = engine::to_bytes(method);
  }
  if (!method.over() && (patience == 0 || updates - record.kept < patience)) {
    method.iterate(work, score);
    return true;
  }
  record.seconds = method.course().seconds;
  if (record.kept < updates) {
    engine::from_bytes(record.kept_state, method);
    announce_kept(work);
  }
  record.kept_state = engine::Bytes();
  return false;
}

}  // namespace mixtide::algorithms
