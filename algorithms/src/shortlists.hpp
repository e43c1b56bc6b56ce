#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "src/shortlist_kernels.hpp"

namespace mixtide::algorithms {

/// Decides when EM makes its shortlists, and when it must do without. All that decides is in transfer(); the
/// lists are only a cache.
class Shortlists {
 public:
  /// Host memory for the anchor.
  static std::size_t bytes(Covariance form, std::size_t components, std::size_t columns);

  explicit Shortlists(engine::Random random) : random_(random) {}

  /// Before each attempt at an iteration. Returns whether it is to use lists.
  bool prepare(const Workspace& work, const GmmModel& model);
  std::unique_ptr<engine::SumKernel> kernel(const Workspace& work, const GmmModel& model,
                                            std::span<const std::uint32_t> careful) const;
  /// Collective. Takes the measurements from that kernel's sums. Returns false if the lists missed so much
  /// that the iteration must be attempted again.
  bool accept(const Workspace& work, const GmmModel& model, const engine::ExactSums& sums);
  /// After an update. Returns the end of its line in the log.
  std::string record(const GmmModel& model, bool reseeded);

  /// For a model whose components are no longer those of the lists.
  void renew() {
    wants_anchor_ = true;
    anchor_ = GmmModel();
  }

  /// So that a warning that those have given is not given again.
  void succeed(const Shortlists& earlier) { told_of_room_ = earlier.told_of_room_; }

  /// Whether the latest iteration found its lists too old, so that its score says nothing of convergence.
  bool were_stale() const { return stale_; }
  const ShortlistReport& report() const { return report_; }
  void transfer(engine::Archive& archive);

 private:
  void tell_of_room(const Workspace& work);

  engine::Random random_;
  GmmModel anchor_;
  bool wants_anchor_ = true;
  double missed_when_new_ = 0;
  std::size_t dense_left_ = 0;  ///< Iterations before lists are tried again.
  std::size_t dense_run_ = 1;   ///< As many as the next useless lists lead to.
  ShortlistReport report_;

  // Of the present attempt.
  bool listed_ = false;
  bool new_ = false;
  bool stale_ = false;
  double missed_ = 0;
  double candidates_ = 0;

  // Of this process.
  bool notes_match_ = false;
  bool told_of_room_ = false;
};

void transfer_report(engine::Archive& archive, ShortlistReport& report);

}  // namespace mixtide::algorithms
