#include "templates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace mixtide::app {

Templates::Templates(const Utterances& utterances, Role role)
    : utterances_(utterances), role_(role), cell_names_(utterances.columns()) {
  if (std::ranges::count(cell_names_, "subject_id") == 0) {
    std::erase(cell_names_, std::ranges::count(cell_names_, "speaker") > 0 ? "speaker" : "label");
  }
  for (const char* name : {"key", "template_id", "subject_id", "reference_id", "compare_reference_id"})
    std::erase(cell_names_, name);

  pool_by_name();
  std::ranges::sort(pools_, {}, [&](const Pool& pool) { return samples_[pool.first]; });
  by_hash_.resize(pools_.size());
  std::iota(by_hash_.begin(), by_hash_.end(), 0);
  std::ranges::sort(by_hash_, {}, [&](std::uint32_t index) { return pools_[index].hash; });
}

/// Sorts hashes, so that the names need not be held.
void Templates::pool_by_name() {
  std::vector<std::pair<std::uint64_t, std::uint32_t>> hashed(utterances_.size());
  for (std::uint32_t sample = 0; sample < hashed.size(); ++sample)
    hashed[sample] = {std::hash<std::string_view>()(name_of(sample)), sample};
  std::ranges::sort(hashed);
  samples_.reserve(hashed.size());
  for (auto first = hashed.begin(); first != hashed.end();) {
    const std::uint64_t hash = first->first;
    const std::uint32_t leader = first->second;
    const std::string name = name_of(leader);
    const auto end = std::stable_partition(
        first, std::find_if(first, hashed.end(), [&](const auto& one) { return one.first != hash; }),
        [&](const auto& one) { return name_of(one.second) == name; });
    Pool& pool = pools_.emplace_back(Pool{hash, static_cast<std::uint32_t>(samples_.size())});
    for (; first != end; ++first) {
      if (first->second == leader || !repeats(first->second, leader)) samples_.push_back(first->second);
    }
    pool.end = static_cast<std::uint32_t>(samples_.size());
  }
}

/// A list may name a probe once for each of its trials. Only a template_id pools different files.
bool Templates::repeats(std::uint32_t sample, std::uint32_t earlier) const {
  if (role_ == Role::model || !utterances_.cell(earlier, "template_id").empty()) return false;
  if (utterances_.place(sample) != utterances_.place(earlier) ||
      utterances_.label(sample) != utterances_.label(earlier)) {
    throw Error(
        fmt::format("two probes are named '{}': {} of speaker '{}', and {} of speaker '{}'. Tell them apart, "
                    "or pool them, "
                    "with a template_id column.",
                    name_of(sample), utterances_.place(earlier), utterances_.label(earlier),
                    utterances_.place(sample), utterances_.label(sample)));
  }
  return utterances_.key(sample) == utterances_.key(earlier);
}

std::span<const std::uint32_t> Templates::samples(std::size_t index) const {
  return std::span(samples_).subspan(pools_[index].first, pools_[index].end - pools_[index].first);
}

std::uint64_t Templates::rows(std::size_t index) const {
  std::uint64_t rows = 0;
  for (const std::uint32_t sample : samples(index)) rows += utterances_.rows(sample);
  return rows;
}

std::string Templates::name_of(std::uint64_t sample) const {
  std::string name = utterances_.cell(sample, "template_id");
  if (name.empty()) name = utterances_.cell(sample, role_ == Role::model ? "reference_id" : "key");
  if (name.empty()) name = role_ == Role::model ? utterances_.label(sample) : utterances_.key(sample);
  if (!name.empty()) return name;
  throw Error(fmt::format(
      "{}: {} has no speaker. Enrol from a CSV list with the columns path and speaker, all filled in.",
      utterances_.name(), utterances_.key(sample)));
}

std::optional<std::uint32_t> Templates::find(std::string_view name) const {
  const std::uint64_t hash = std::hash<std::string_view>()(name);
  auto at =
      std::ranges::lower_bound(by_hash_, hash, {}, [&](std::uint32_t index) { return pools_[index].hash; });
  for (; at != by_hash_.end() && pools_[*at].hash == hash; ++at) {
    if (name_of(samples(*at).front()) == name) return *at;
  }
  return std::nullopt;
}

io::Caption Templates::caption(std::size_t index) const {
  const std::uint32_t sample = samples(index).front();
  io::Caption caption{name_of(sample), utterances_.label(sample)};
  for (const std::string& column : cell_names_) caption.cells.push_back(utterances_.cell(sample, column));
  return caption;
}

engine::Need Templates::need() const {
  return {"templates", utterances_.size() * 20 + pools_.capacity() * (sizeof(Pool) + 4)};
}

}  // namespace mixtide::app
