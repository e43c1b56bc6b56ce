#pragma once

#include <optional>
#include <string_view>

#include <mixtide/io/output_file.hpp>
#include <mixtide/io/output_lock.hpp>
#include <mixtide/mixtide.hpp>

#include "data.hpp"

namespace mixtide::app {

/// The files that a call will write, proven writable. Only the first rank has any.
struct Outputs {
  std::optional<io::OutputFile> result;
  std::optional<io::OutputFile> graph;
  std::optional<io::OutputFile> trace;
  std::optional<io::OutputLock> lock = {};  ///< On the result.
};

/// Whether the result may take the place of RunOptions::model_file, as a model may that of its own start.
enum class ModelFile : bool { keep, replaceable };

/// Throws if an output cannot be written, or is another output, the model, or an input that is named
/// directly, or if another job is writing the result.
Outputs prove_outputs(const std::vector<std::filesystem::path>& inputs, const RunOptions& run,
                      ModelFile model_file);

/// Likewise for one more output, which may be none of the `taken` files or of `data`, if that is given.
io::OutputFile prove_further_output(const std::string& option, const std::filesystem::path& path,
                                    const std::vector<std::filesystem::path>& taken, const Data* data);

/// Throws if the folder's report.html is that of another command than this one.
void keep_other_reports(const std::filesystem::path& folder, std::string_view command);

/// Throws if an output is among the files that the scan found.
void keep_outputs_off(const Data& data, const RunOptions& run);

}  // namespace mixtide::app
