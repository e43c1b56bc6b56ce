#include "ledger.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mixtide::app {
namespace {

constexpr std::string_view page_prefix = "fits-";

std::string page_name(std::uint64_t page) { return fmt::format("{}{}", page_prefix, page); }

}  // namespace

Ledger::Ledger(const RunOptions& run, const Provenance& identity, bool is_root, State state)
    : run_(run),
      kept_(!run.output.empty()),
      is_root_(is_root),
      state_(std::move(state)),
      files_(run.output / "trials"),
      pages_(files_.name()) {
  for (const auto& [name, value] : identity) identity_.insert(identity_.end(), {name, value});
}

bool Ledger::resume(engine::Context& context) {
  if (!kept_) return false;
  engine::Bytes bytes;
  context.ranks().together([&] {
    if (is_root_ && run_.checkpoint.fresh) remove();
    if (is_root_) bytes = files_.load(context);
  });
  context.ranks().share(bytes);
  if (bytes.empty()) return false;
  engine::Archive archive(bytes);
  std::vector<std::string> identity;
  archive(identity);
  require_identity(identity);
  archive(full_pages_, open_page_);
  state_(archive);
  context.ranks().together(
      [&] { for_each([](const TrialRecord&) {}); });  // Damage should not show only at the end.
  return true;
}

void Ledger::require_identity(const std::vector<std::string>& stored) const {
  if (stored == identity_) return;
  std::map<std::string, std::pair<std::string, std::string>> values;
  for (std::size_t i = 0; i + 1 < stored.size(); i += 2) values[stored[i]].first = stored[i + 1];
  for (std::size_t i = 0; i + 1 < identity_.size(); i += 2) values[identity_[i]].second = identity_[i + 1];
  std::string differences;
  for (const auto& [name, both] : values) {
    if (both.first == both.second) continue;
    differences +=
        fmt::format("\n  {}: {} in the checkpoint, {} now", name, both.first.empty() ? "none" : both.first,
                    both.second.empty() ? "none" : both.second);
  }
  throw UsageError(
      fmt::format("{} is for other data or options, and was left as it is:{}\nRun the command that made "
                  "it, choose another output, or discard it with --fresh.",
                  name(), differences));
}

void Ledger::save() {
  if (!saves() || !is_root_) return;
  files_.save([this](engine::Archive& archive) {
    archive(identity_, full_pages_, open_page_);
    state_(archive);
  });
}

void Ledger::save_if_due(const engine::Context& context) {
  const bool periodic = run_.checkpoint.when == CheckpointOptions::When::periodically;
  if (!saves() || (periodic && since_save_.seconds() < std::max(run_.checkpoint.seconds, 10 * save_seconds_)))
    return;
  const engine::Stopwatch clock;
  try {
    save();
    context.detail("checkpoint saved");
  } catch (const Error& error) {
    context.warn(fmt::format("no checkpoint was saved, and the search goes on: {}", error.what()));
  }
  save_seconds_ = clock.seconds();
  since_save_ = {};
}

void Ledger::add(const TrialRecord& record) {
  if (!kept_ || !is_root_) return;
  open_page_.push_back(record);
  if (open_page_.size() < page_records) return;
  pages_.put(page_name(full_pages_), engine::to_bytes(open_page_));
  ++full_pages_;
  open_page_.clear();
}

void Ledger::for_each(const std::function<void(const TrialRecord&)>& visit) const {
  if (!is_root_) return;
  std::vector<TrialRecord> records;
  for (std::uint64_t page = 0; page < full_pages_; ++page) {
    const std::optional<engine::Bytes> bytes = pages_.get(page_name(page));
    if (!bytes) throw Error(fmt::format("{} lacks {}. Start again with --fresh.", name(), page_name(page)));
    engine::from_bytes(*bytes, records);
    for (const TrialRecord& record : records) visit(record);
  }
  for (const TrialRecord& record : open_page_) visit(record);
}

void Ledger::remove() {
  if (!kept_ || !is_root_) return;
  files_.remove();  // First, so that no checkpoint outlives its pages.
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(name(), ignored)) {
    const std::string page = entry.path().filename().string();
    if (page.starts_with(page_prefix)) pages_.remove(page);
  }
  files_.remove();
}

}  // namespace mixtide::app
