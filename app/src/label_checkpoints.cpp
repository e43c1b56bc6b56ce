#include "label_checkpoints.hpp"

#include <fmt/format.h>

namespace mixtide::app {
namespace {

std::string entry_of_label(std::size_t label) { return fmt::format("label-{}", label); }

}  // namespace

LabelCheckpoints::LabelCheckpoints(engine::Context& context, const RunOptions& run,
                                   const Provenance& identity, std::size_t iterations)
    : run_(run),
      iterations_(iterations),
      job_(run, identity, iterations, fmt::format("mixtide {}", version()), context.ranks().is_root()),
      store_(job_.name()),
      resumed_(job_.resume(context)) {
  context.ranks().together([&] {
    if (resumed_) return;
    if (context.ranks().is_root()) remove_labels();
    job_.save_at_exit();
  });
}

std::filesystem::path LabelCheckpoints::output(std::size_t label) const {
  return job_.saves() || resumed_ ? std::filesystem::path(name()) / (entry_of_label(label) + ".h5") : "";
}

std::optional<LabelFit> LabelCheckpoints::finished(engine::Context& context, std::size_t label) const {
  if (!resumed_) return std::nullopt;
  engine::Bytes bytes;
  try {
    if (context.ranks().is_root()) bytes = store_.get(entry_of_label(label)).value_or(bytes);
  } catch (const Error& error) {
    context.warn(
        fmt::format("a label's checkpoint cannot be read, so it is trained again ({})", error.what()));
  }
  context.ranks().share(bytes);
  if (bytes.empty()) return std::nullopt;
  std::size_t iterations = 0;
  LabelFit fit;
  engine::Archive archive(bytes);
  archive(iterations, fit);
  return iterations == iterations_ ? std::optional(std::move(fit)) : std::nullopt;
}

void LabelCheckpoints::keep(engine::Context& context, std::size_t label, LabelFit& fit) {
  if (!context.ranks().is_root() || output(label).empty()) return;
  std::error_code ignored;
  std::filesystem::remove(output(label), ignored);
  if (!job_.saves()) return;
  engine::Archive archive;
  archive(iterations_, fit);
  try {
    store_.put(entry_of_label(label), archive.take());
  } catch (const Error& error) {
    context.warn(fmt::format("no checkpoint was saved, and training goes on: {}", error.what()));
  }
}

void LabelCheckpoints::remove_labels() const {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(name(), ignored)) {
    const std::string file = entry.path().filename();
    if (file.starts_with("label-") || file.starts_with(".label-"))
      std::filesystem::remove_all(entry.path(), ignored);
  }
}

void LabelCheckpoints::remove(const engine::Context& context) {
  if (context.ranks().is_root()) remove_labels();
  job_.remove(context);
}

void LabelCheckpoints::remove_if_early(const engine::Context& context) {
  const CheckpointOptions& options = run_.checkpoint;
  if (!resumed_ && options.when == CheckpointOptions::When::periodically &&
      clock_.seconds() < options.seconds)
    remove(context);
}

}  // namespace mixtide::app
