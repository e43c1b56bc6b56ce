#include <mixtide/io/recordings.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "audio/recording.hpp"
#include "file_list.hpp"
#include "format.hpp"
#include "text.hpp"

namespace mixtide::io {
namespace {

/// A row of some list.
struct ListedRecording {
  const FileList& files;
  std::size_t file;

  /// NIST's lists call the two sides of a call A and B.
  std::size_t channel(std::size_t otherwise) const {
    const std::string cell = lower_case(std::string(files.cell(file, "channel")));
    if (cell.empty()) return otherwise;
    if (cell == "a" || cell == "b") return cell == "a" ? 0 : 1;
    std::size_t number = 0;
    const auto [rest, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
    if (error == std::errc() && (*rest == '\0' || std::string_view(rest) == ".0")) return number;
    throw Error(fmt::format("{}: its channel is '{}', not a number from 0, A or B{}",
                            files.path(file).string(), files.cell(file, "channel"), files.provenance(file)));
  }
};

void require_one_recording(const ListedRecording& one, const ListedRecording& other, std::size_t channel) {
  const std::filesystem::path path = one.files.path(one.file), other_path = other.files.path(other.file);
  std::error_code ignored;
  const bool same_file = path.lexically_normal() == other_path.lexically_normal() ||
                         std::filesystem::equivalent(path, other_path, ignored);
  if (same_file && one.channel(channel) == other.channel(channel)) return;
  const auto describe = [&](const ListedRecording& listed) {
    return fmt::format("{}{}{}", same_file ? fmt::format("channel {} of ", listed.channel(channel)) : "",
                       listed.files.path(listed.file).string(), listed.files.provenance(listed.file));
  };
  throw Error(
      fmt::format("{} and {} would both be written to {}.h5. Give them a list with a key column that "
                  "tells them apart.",
                  describe(one), describe(other), one.files.checkpoint_name(one.file)));
}

/// The first row of `files` with each name.
std::vector<std::uint32_t> distinct_recordings(const engine::Context& context, const FileList& files,
                                               const std::optional<FileList>& others, std::size_t channel) {
  const auto listed = [&](std::size_t row) {
    return row < files.size() ? ListedRecording{files, row} : ListedRecording{*others, row - files.size()};
  };
  const auto name = [&](std::size_t row) { return listed(row).files.checkpoint_name(listed(row).file); };
  std::vector<std::pair<std::size_t, std::size_t>> by_hash;
  const std::size_t rows = files.size() + (others ? others->size() : 0);
  by_hash.reserve(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    context.check_cancelled();
    listed(row).channel(channel);
    by_hash.emplace_back(std::hash<std::string>()(name(row)), row);
  }
  std::sort(by_hash.begin(), by_hash.end());
  std::vector<std::uint32_t> firsts;
  for (auto group = by_hash.begin(), next = group; next != by_hash.end(); ++next) {
    if (next->first != group->first) group = next;
    const auto first =
        std::find_if(group, next, [&](auto& one) { return name(one.second) == name(next->second); });
    if (first != next) {
      require_one_recording(listed(first->second), listed(next->second), channel);
    } else if (next->second < files.size()) {
      firsts.push_back(static_cast<std::uint32_t>(next->second));
    }
  }
  std::sort(firsts.begin(), firsts.end());
  return firsts;
}

}  // namespace

struct Recordings::State {
  State(engine::Context& context, const InputSpec& spec) : files(context, spec, retries) {}

  Retries retries;
  FileList files;
  std::vector<std::uint32_t> rows;
  std::size_t channel = 0;
  std::size_t rate = 0;
  std::uint64_t bytes = 0;
};

Recordings::Recordings(engine::Context& context, InputSpec spec,
                       const std::vector<std::filesystem::path>& other_lists, std::size_t channel,
                       std::size_t rate) {
  spec.keep_columns = true;
  spec.audio = true;
  state_ = std::make_unique<State>(context, spec);
  state_->channel = channel;
  state_->rate = rate;
  std::optional<FileList> others;
  InputSpec other_spec = spec;
  other_spec.paths = other_lists;
  if (!other_lists.empty()) others.emplace(context, other_spec, state_->retries);
  const auto list_bytes = [](const FileList& files) { return files.bytes() + 24 * files.size(); };
  state_->bytes = list_bytes(state_->files) + (others ? list_bytes(*others) : 0);
  context.ranks().together([&] {
    if (context.ranks().is_root())
      state_->rows = distinct_recordings(context, state_->files, others, channel);
  });
  context.ranks().share(state_->rows);
}

Recordings::~Recordings() = default;

std::size_t Recordings::size() const { return state_->rows.size(); }
std::uint64_t Recordings::bytes() const { return state_->bytes; }

std::filesystem::path Recordings::path(std::size_t recording) const {
  return state_->files.path(state_->rows[recording]);
}

std::string Recordings::name(std::size_t recording) const {
  return state_->files.checkpoint_name(state_->rows[recording]);
}

std::string Recordings::provenance(std::size_t recording) const {
  return state_->files.provenance(state_->rows[recording]);
}

void Recordings::open(std::size_t recording, const std::function<void(Recording&)>& work) const {
  const std::filesystem::path file = path(recording);
  const std::size_t channel =
      ListedRecording{state_->files, state_->rows[recording]}.channel(state_->channel);
  try {
    state_->retries.run([&] { return file.string(); },
                        [&](bool /*again*/) { work(*open_recording(file, channel, state_->rate)); });
  } catch (const StorageError& error) {
    throw Error(fmt::format("{}: {}", file.string(), error.what()));
  }
}

void Recordings::warn_of_retries(engine::Context& context) const { state_->retries.warn(context); }

}  // namespace mixtide::io
