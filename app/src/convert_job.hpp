#pragma once

#include <memory>

#include <mixtide/convert.hpp>
#include <mixtide/engine/context.hpp>

namespace mixtide::app {

/// One direction of `convert`. Its functions are collective, and their arguments outlive it.
class ConvertJob {
 public:
  virtual ~ConvertJob() = default;
  /// Reads what the plan depends on, and throws if the conversion cannot be done.
  virtual Contents open(engine::Context& context) = 0;
  virtual engine::Needs needs() const = 0;
  virtual void write(engine::Context& context, std::size_t threads) = 0;
};

/// A file of speakers or statistics becomes Bob's files in the folder `output`, or else the one file
/// `output`.
std::unique_ptr<ConvertJob> make_unstacking(const std::filesystem::path& input, const std::string& kind,
                                            const std::filesystem::path& output, bool to_folder);
/// Bob's files become one of speakers or statistics.
std::unique_ptr<ConvertJob> make_stacking(const Files& input, const ConvertOptions& options,
                                          const RunOptions& run);

}  // namespace mixtide::app
