#pragma once

#include <memory>
#include <vector>

#include <mixtide/engine/dataset.hpp>
#include <mixtide/io/scratch_copy.hpp>

#include "data.hpp"

namespace mixtide::app {

/// Has compressed or text rows decoded once for all passes: what memory does not hold goes to --scratch.
class DecodedRows {
 public:
  DecodedRows(const Data& data, bool several_passes);

  /// What to make a Dataset of, in place of a part of the data. It lives as long as this.
  const engine::Source& in_place_of(const engine::Source& part);
  /// Collective, once those are planned; `second` may be null.
  void begin(engine::Context& context, const RunOptions& run, const engine::Dataset& first,
             const engine::Dataset* second);
  /// Collective. Warns once if some rank's scratch disk has failed.
  void warn_of_trouble(engine::Context& context);

 private:
  bool wanted_;
  bool watching_ = false;
  std::vector<std::unique_ptr<io::ScratchCopy>> copies_;
};

}  // namespace mixtide::app
