#include "checkpoint_files.hpp"

#include <fmt/format.h>

namespace mixtide::app {
namespace {

/// Covers everything that is transferred into a checkpoint: identity, trainers, sums and journal.
constexpr std::uint64_t checkpoint_format_version = 1;

struct Header {
  std::uint64_t version = checkpoint_format_version;
  std::uint64_t number = 0;
};

std::string entry_of(std::uint64_t number) { return number % 2 == 1 ? "odd" : "even"; }

}  // namespace

CheckpointFiles::CheckpointFiles(const std::filesystem::path& model)
    : folder_(model.string() + ".checkpoint"), store_(folder_) {}

engine::Bytes CheckpointFiles::load(const engine::Context& context) {
  std::error_code ignored;
  if (!std::filesystem::exists(folder_, ignored)) return {};
  if (!std::filesystem::is_directory(folder_, ignored)) {
    throw UsageError(
        fmt::format("{} is in the way of the checkpoints. Move it, or choose another output.", name()));
  }
  engine::Bytes latest;
  std::string fault;
  for (const std::uint64_t parity : {0, 1}) {
    Header header;
    std::optional<engine::Bytes> bytes;
    try {
      bytes = store_.get(entry_of(parity));
      if (!bytes) continue;
      engine::from_bytes(*bytes, header);
    } catch (const Error& error) {
      fault = error.what();
      continue;
    }
    if (header.version > checkpoint_format_version) {
      throw UsageError(
          fmt::format("{} has format version {}, from a later release of mixtide. Use that release, "
                      "or discard it with --fresh.",
                      name(), header.version));
    }
    if (header.number < latest_) continue;
    latest_ = header.number;
    latest = std::move(*bytes);
    latest.erase(latest.begin(), latest.begin() + sizeof header);
  }
  if (fault.empty()) return latest;
  if (latest.empty())
    throw Error(fmt::format("no checkpoint can be read ({}). Start again with --fresh.", fault));
  context.warn(fmt::format("a checkpoint cannot be read, so the other one is used ({})", fault));
  return latest;
}

void CheckpointFiles::save(const Contents& contents) {
  Header header{.number = latest_ + 1};
  engine::Archive archive;
  archive(header);
  contents(archive);
  store_.put(entry_of(header.number), archive.take());
  latest_ = header.number;
}

void CheckpointFiles::remove() {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder_, ignored)) return;
  store_.remove(entry_of(latest_ + 1));
  store_.remove(entry_of(latest_));
  store_.tidy();
}

}  // namespace mixtide::app
