#include <mixtide/io/scored_trials.hpp>

#include <fmt/format.h>

#include <algorithm>

#include <mixtide/engine/stall.hpp>

#include "retries.hpp"
#include "trial_lines.hpp"

namespace mixtide::io {
namespace {

constexpr std::size_t trial_piece_bytes = 1 << 18;
/// A separator, a label and a line end. A score that is a number takes one more.
constexpr std::size_t shortest_trial_line = 3;
constexpr std::size_t most_trials_in_piece = trial_piece_bytes / shortest_trial_line + 1;

/// Goes from the start of the file to an offset or past some lines, whichever comes first.
auto count_lines_until(const File& file, std::uint64_t offset, std::uint64_t lines) {
  struct {
    std::uint64_t offset = 0;
    std::uint64_t lines = 0;
  } place;
  char previous = 0;
  while (place.offset < file.size()) {
    const engine::Vigil vigil([&] { return "reading " + file.path().string(); });
    for (const char c : file.text(place.offset, 1 << 16)) {
      if (place.offset == offset || place.lines == lines) return place;
      place.lines += c == '\r' || (c == '\n' && previous != '\r') ? 1 : 0;
      previous = c;
      ++place.offset;
    }
  }
  return place;
}

}  // namespace

const std::size_t ScoredTrials::most_piece_trials = most_trials_in_piece;
const std::size_t ScoredTrials::piece_memory =
    2 * (trial_piece_bytes + Lines::longest) + 2 * most_trials_in_piece * sizeof(double);

struct ScoredTrials::State {
  std::filesystem::path path;
  std::uint64_t size = 0;
  std::uint32_t stamp = 0;
  TrialLayout layout;
  std::uint64_t first_byte = 0;
  Retries retries;

  void with_file(const std::function<void(const File&)>& work) {
    const auto name = [&] { return path.string(); };
    retries.run(name, [&](bool /*again*/) { work(File(path)); });
  }

  /// Appends bytes, with each CR turned into LF.
  void append(std::uint64_t offset, std::size_t count, std::string& text) {
    const engine::Vigil vigil([&] { return "reading " + path.string(); });
    const std::size_t before = text.size();
    text.resize(before + std::min<std::uint64_t>(count, size - offset));
    const std::span<char> added = std::span(text).subspan(before);
    with_file([&](const File& file) {
      if (file.stamp() != stamp)
        throw Error("it changed while it was being read; run this again once it is complete");
      file.read(offset, std::as_writable_bytes(added));
    });
    if (text.find('\r', before) == std::string::npos) return;
    for (char& c : added) c = c == '\r' ? '\n' : c;
  }

  [[noreturn]] void refuse(std::uint64_t offset, std::string_view cause) {
    std::uint64_t lines = 0;
    with_file([&](const File& file) { lines = count_lines_until(file, offset, UINT64_MAX).lines; });
    throw Error(fmt::format("line {}: {}", lines + 1, cause));
  }

  void read(std::uint64_t index, Piece& piece);
};

void ScoredTrials::State::read(std::uint64_t index, Piece& piece) {
  // The byte before the piece tells whether it begins with a new line.
  const std::size_t lead = index > 0 ? 1 : 0;
  const std::uint64_t origin = first_byte + index * trial_piece_bytes - lead;
  constexpr std::size_t overrun = 4096;
  std::string& text = piece.text;
  text.clear();
  append(origin, lead + trial_piece_bytes + overrun, text);
  const std::size_t limit = std::min(text.size(), lead + trial_piece_bytes);

  TrialLineParser parser(layout);
  std::size_t start = lead == 0 ? 0 : std::min(text.find('\n'), limit) + 1;
  for (std::size_t end = 0; start < limit; start = end + 1) {
    end = std::string_view(text).find('\n', start);
    while (end == std::string::npos) {
      const std::size_t known = text.size();
      if (known - start > Lines::longest) {
        refuse(origin + start, fmt::format("it is longer than the limit of {} bytes", Lines::longest));
      }
      if (origin + known < size) append(origin + known, 16 * overrun, text);
      end = text.size() == known ? known : text.find('\n', known);
    }
    if (end == start) continue;
    try {
      if (const std::optional<ScoredTrial> trial = parser.parse({text.data() + start, end - start})) {
        (trial->target ? piece.targets : piece.non_targets).push_back(trial->score);
      }
    } catch (const Error& error) {
      refuse(origin + start, error.what());
    }
  }
}

ScoredTrials::ScoredTrials(engine::Context& context, const std::filesystem::path& path)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.path = path;
  engine::Communicator& ranks = context.ranks();
  ranks.together([&] {
    naming(path.string(), [&] {
      const engine::Vigil vigil([&] { return "reading " + path.string(); });
      state.with_file([&](const File& file) {
        state.size = file.size();
        state.stamp = file.stamp();
        state.layout = find_trial_layout(file);
        state.first_byte = count_lines_until(file, UINT64_MAX, state.layout.lines_before).offset;
      });
    });
    const auto size = static_cast<std::int64_t>(state.size);
    if (ranks.max(size) != size) {
      throw Error(path.string() +
                  ": its size differs between the ranks; all must see the same, complete file");
    }
  });
}

ScoredTrials::ScoredTrials(ScoredTrials&& other) noexcept = default;
ScoredTrials::~ScoredTrials() = default;

std::uint64_t ScoredTrials::pieces() const {
  return (state_->size - state_->first_byte + trial_piece_bytes - 1) / trial_piece_bytes;
}

std::uint64_t ScoredTrials::most_trials() const { return state_->size / shortest_trial_line + 1; }

void ScoredTrials::read(std::uint64_t index, Piece& piece) const {
  for (std::vector<double>* scores : {&piece.targets, &piece.non_targets}) {
    scores->clear();
    scores->reserve(most_trials_in_piece);
  }
  naming(state_->path.string(), [&] { state_->read(index, piece); });
}

void ScoredTrials::warn_of_retries(engine::Context& context) const { state_->retries.warn(context); }

}  // namespace mixtide::io
