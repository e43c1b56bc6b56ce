#include "outputs.hpp"

#include <fmt/format.h>

#include <vector>

#include <mixtide/io/report.hpp>

namespace mixtide::app {
namespace {

namespace fs = std::filesystem;

struct Target {
  std::string option;
  fs::path path;
};

/// The outputs that would replace a file. Devices and pipes lose nothing, and may be named twice.
std::vector<Target> targets(const RunOptions& run) {
  std::vector<Target> all{{"-o", run.output}, {"--graph", run.graph}, {"--trace", run.trace}};
  std::erase_if(all, [](const Target& target) {
    std::error_code ignored;
    return target.path.empty() || fs::is_other(target.path, ignored);
  });
  return all;
}

bool same_file(const fs::path& one, const fs::path& other) {
  std::error_code error;
  if (other.empty()) return false;
  if (fs::equivalent(one, other, error)) return true;
  const fs::path name = fs::weakly_canonical(fs::absolute(one), error);
  return !error && name == fs::weakly_canonical(fs::absolute(other), error);
}

void refuse_if(bool clash, const Target& target, const std::string& what) {
  if (!clash) return;
  throw UsageError(fmt::format("{} {} would overwrite {}. Choose another name.", target.option,
                               target.path.string(), what));
}

std::optional<io::OutputFile> prove(const fs::path& path) {
  return path.empty() ? std::nullopt : std::optional(io::OutputFile(path));
}

}  // namespace

Outputs prove_outputs(const std::vector<std::filesystem::path>& inputs, const RunOptions& run,
                      ModelFile model_file) {
  const std::vector<Target> all = targets(run);
  for (auto target = all.begin(); target != all.end(); ++target) {
    for (auto earlier = all.begin(); earlier != target; ++earlier) {
      refuse_if(same_file(target->path, earlier->path), *target, "the output of " + earlier->option);
    }
    const bool may_replace = model_file == ModelFile::replaceable && target->path == run.output;
    refuse_if(!may_replace && same_file(target->path, run.model_file), *target, "the model");
    for (const fs::path& path : inputs) refuse_if(same_file(target->path, path), *target, "an input");
  }
  Outputs outputs{prove(run.output), prove(run.graph), prove(run.trace)};
  if (outputs.result && !run.dry_run) outputs.lock.emplace(run.output);
  return outputs;
}

io::OutputFile prove_further_output(const std::string& option, const fs::path& path,
                                    const std::vector<fs::path>& taken, const Data* data) {
  bool clash = data != nullptr && data->includes(path);
  for (const fs::path& other : taken) clash = clash || same_file(path, other);
  refuse_if(clash && !io::is_stream(path), {option, path}, "an input or another output");
  return io::OutputFile(path);
}

void keep_other_reports(const fs::path& folder, std::string_view command) {
  const std::string owner = io::command_of_report(folder / "report.html");
  refuse_if(!owner.empty() && owner != command, {"-o", folder},
            fmt::format("the report.html that `mixtide {}` wrote there", owner));
}

void keep_outputs_off(const Data& data, const RunOptions& run) {
  for (const Target& target : targets(run)) refuse_if(data.includes(target.path), target, "an input");
}

}  // namespace mixtide::app
