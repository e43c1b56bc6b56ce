#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <mixtide/engine/pass.hpp>

namespace mixtide::engine {

/// What the passes of one step of a computation have yielded so far.
///
/// A step is a pure function of the state before it and the data. So a checkpoint needs only that state and
/// this journal: the step is run again, and each of its passes starts from its record, on any number of
/// ranks. Only the first rank keeps records; to resume, give its journal to all.
class Journal {
 public:
  /// `save` stores the checkpoint. It is called on every rank, when `interval` seconds of work are at stake
  /// or a pass is cancelled.
  Journal(double interval, std::function<void(Context&)> save)
      : interval_(interval), save_(std::move(save)) {}

  /// Collective. The result of the step's next pass. `part(pass)` runs the pass, or as much as it gets to,
  /// with a new kernel, and returns a Partial for those blocks on all ranks. A Partial has merge() and
  /// transfer().
  template <class Partial, class Part>
  Partial run(Context& context, const Dataset& data, Pass pass, const Part& part) {
    const std::size_t index = passes_++;
    if (records_.size() < passes_) records_.resize(passes_);
    std::optional<Partial> total;
    if (!records_[index].partial.empty()) from_bytes(records_[index].partial, total.emplace());
    BlockSet finished = records_[index].finished;
    const auto whole = [&] { return finished.first_gap({0, data.layout().blocks()}).size() == 0; };
    pass.finished = &finished;
    pass.pause = [this] { return due(); };

    while (!total || !whole()) {
      const Stopwatch clock;
      const bool first = !total;
      if (first) {
        total = part(pass);
      } else {
        total->merge(part(pass));
      }
      if (first && whole() && leave_out(clock.seconds())) break;
      if (context.ranks().is_root()) {
        records_[index] = {};  // Frees the old one first.
        records_[index] = {finished, to_bytes(*total)};
      }
      if (whole()) break;
      save(context);
      context.check_cancelled();
    }
    return *std::move(total);
  }

  /// Forgets the records; the state now includes them.
  void clear();
  /// Collective. Saves if that is due on any rank.
  void save_if_due(Context& context);
  void save(Context& context);

  void transfer(Archive& archive) { archive(records_); }

 private:
  struct Record {
    BlockSet finished;
    Bytes partial;  ///< Empty if nothing is recorded.
    void transfer(Archive& archive) { archive(finished, partial); }
  };

  bool due() const { return at_stake_ + since_save_.seconds() >= interval_; }
  /// Whether a whole pass was so short that running it again is better than copying its result every time.
  bool leave_out(double seconds);

  double interval_;
  std::function<void(Context&)> save_;
  std::vector<Record> records_;
  std::size_t passes_ = 0;
  double left_out_ = 0;  ///< Seconds of this step's passes without a record.
  double at_stake_ = 0;  ///< As many as the latest checkpoint lacks.
  Stopwatch since_save_;
};

}  // namespace mixtide::engine
