#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "data.hpp"

namespace mixtide::app {

/// An input that is kept open, so that its caller can read any rows at its own pace. For one rank alone.
class RowFeed {
 public:
  /// Reads headers only. The session and the input's memory outlive it.
  RowFeed(Session& session, const Input& input, const RunOptions& run);

  const Data& data() const { return *data_; }
  /// Checked rows of the view, in the catalog's element type. Thread-safe.
  void read(engine::Range rows, std::span<std::byte> out);

 private:
  engine::Budget& budget_;
  std::unique_ptr<Data> data_;
  std::mutex mutex_;
  engine::Budget::Plan plan_;
  std::unique_ptr<engine::Reader> reader_;
};

}  // namespace mixtide::app
