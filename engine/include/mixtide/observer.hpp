#pragma once

#include <cstdint>
#include <string_view>

namespace mixtide {

enum class Severity { detail, note, warning };

/// How far the current pass over the data has come, summed over all ranks.
struct Progress {
  std::string_view label;  ///< For example "EM 3/25".
  std::string_view unit;   ///< "rows" or "files".
  std::uint64_t done = 0;
  std::uint64_t total = 0;        ///< The last report of a finished pass has done == total.
  double seconds = 0;             ///< Since the pass began.
  std::uint64_t passes_left = 0;  ///< At most this many like passes follow in the same stage.
};

/// Hears what a job is doing. Called on the first rank only, by one thread at a time.
/// An exception thrown here ends the job on all ranks.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void message(Severity /*severity*/, std::string_view /*text*/) {}
  virtual void progress(const Progress& /*progress*/) {}
};

}  // namespace mixtide
