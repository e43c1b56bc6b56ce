#include "stage_records.hpp"

#include <algorithm>
#include <cctype>

#include <mixtide/mixtide.hpp>

namespace mixtide::app {
namespace {

std::string entry_of(std::string stage) {
  std::erase_if(stage, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return stage;
}

/// Covers the release too, so the rest of a record needs no version of its own.
Fingerprint state_of(const StageRecords::Stage& stage) {
  Fingerprint state = stage.fingerprint;
  state.add(version());
  for (const std::filesystem::path& output : stage.outputs) {
    std::error_code missing;
    state.add(std::filesystem::file_size(output, missing));
    state.add(std::filesystem::last_write_time(output, missing).time_since_epoch().count());
  }
  return state;
}

}  // namespace

engine::Bytes StageRecords::recall(const Stage& stage) const try {
  engine::Bytes record = store_.get(entry_of(stage.name)).value_or(engine::Bytes());
  Fingerprint state;
  engine::from_bytes(record, state);
  return state == state_of(stage) ? record : engine::Bytes();
} catch (const Error&) {
  return {};  // The stage is run again, which also replaces a damaged record.
}

bool StageRecords::reuse_or(engine::Context& context, const Stage& stage, const std::function<void()>& work) {
  const bool is_root = context.ranks().is_root();
  engine::Bytes record = is_root && !fresh_ ? recall(stage) : engine::Bytes();
  context.ranks().share(record);
  const bool reused = !record.empty();
  if (!reused) work();

  engine::Archive archive = reused ? engine::Archive(record) : engine::Archive();
  Fingerprint state = is_root ? state_of(stage) : Fingerprint();
  archive(state);
  stage.transfer(archive);
  if (!reused && is_root) store_.put(entry_of(stage.name), archive.take());
  return reused;
}

void StageRecords::discard(const std::string& name, const std::vector<std::filesystem::path>& outputs) {
  std::error_code ignored;
  if (!std::filesystem::exists(folder_ / entry_of(name), ignored)) return;
  for (const std::filesystem::path& output : outputs) std::filesystem::remove(output, ignored);
  store_.remove(entry_of(name));
}

}  // namespace mixtide::app
