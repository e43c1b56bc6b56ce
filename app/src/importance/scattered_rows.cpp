#include "scattered_rows.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include <mixtide/engine/tasks.hpp>
#include <mixtide/io/decoded_span.hpp>

namespace mixtide::app {
namespace {

/// Not /tmp, which is often kept in memory.
std::filesystem::path folder_for_rows(const RunOptions& run) {
  if (!run.scratch.empty()) return run.scratch;
  const char* given = std::getenv("TMPDIR");
  return given != nullptr && given[0] != 0 ? given : "/var/tmp";
}

/// For a Fetcher, what it allocates has to stand for that.
std::uint64_t span_of_decoding(const Input& input, const Data& data) {
  if (data.files() != nullptr) return io::decoded_span(*data.files());
  const auto* fetcher = std::get_if<const Fetcher*>(&std::get<Array>(input.source).values);
  return fetcher != nullptr ? std::max<std::uint64_t>((*fetcher)->bytes, 1) : 0;
}

bool has_room_for(const std::filesystem::path& folder, std::uint64_t bytes) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  return error || space.available / 10 * 9 >= bytes;  // A folder that is missing is yet to be made.
}

}  // namespace

ScatteredRows::ScatteredRows(engine::Context& context, const Input& input, const Data& data,
                             const engine::Dealing& dealing, const RunOptions& run, std::uint64_t room)
    : data_(data), dealing_(dealing), span_(span_of_decoding(input, data)), folder_(folder_for_rows(run)) {
  const std::optional<engine::View>& view = data.parts().used;
  const engine::Catalog& whole = view ? view->base().catalog() : data.catalog();
  const std::uint64_t stored = whole.rows() * whole.row_bytes();
  const std::uint64_t stored_packet = stored / (dealing.items / dealing.packet);
  // Each rank makes its own copy, so many ranks do better to share out the reading.
  const bool gains = span_ > 0 && context.ranks().size() <= 4;
  const bool must = span_ > 0 && span_ > stored_packet;
  if ((dealing.fine || gains || must) && bytes() + span_ <= room) {
    place_ = Place::memory;
  } else if (must || (gains && !run.scratch.empty())) {
    place_ = has_room_for(folder_, bytes()) ? Place::disk : Place::source;
  }
  if (context.ranks().sum(must && place_ == Place::source ? 1 : 0) > 0) {
    throw Error(
        fmt::format("{}: permuting its rows would decode each chunk {} times in every repeat, and {} has no "
                    "room for the {} "
                    "of a decoded copy. Name a larger disk with --scratch, or use a smaller --subsample.",
                    data.name(), span_ / std::max<std::uint64_t>(stored_packet, 1) + 1, folder_.string(),
                    engine::format_bytes(bytes())));
  }
  if (place_ == Place::disk) {
    context.note(
        fmt::format("The decoded rows ({}) do not fit in memory, so they are kept in {} meanwhile{}.",
                    engine::format_bytes(bytes()), folder_.string(),
                    run.scratch.empty() ? "; --scratch DIR names another disk" : ""));
  }
}

engine::Needs ScatteredRows::needs(std::size_t deals) const {
  const std::size_t row_bytes = data_.catalog().row_bytes();
  engine::Needs needs = data_.source().needs();
  for (engine::Need& need : needs) need.bytes_per_thread *= origin().readers_apart ? deals + 1 : 1;
  if (place_ == Place::memory) needs.push_back({"copy of the rows", bytes()});
  const std::uint64_t buffers =
      engine::PermutedReader::bytes(dealing_, place_ == Place::memory ? 0 : row_bytes, deals);
  needs.push_back({"read buffers", 0, std::max(buffers, rows_to_copy_at_once() * row_bytes)});
  return needs;
}

void ScatteredRows::prepare(engine::Context& context, std::size_t threads) {
  const std::uint64_t rows = data_.catalog().rows();
  const std::size_t row_bytes = data_.catalog().row_bytes();
  const std::uint64_t step = rows_to_copy_at_once();
  if (place_ == Place::memory) in_memory_.resize(bytes());
  if (place_ == Place::disk) (on_disk_ = io::make_scratch_copy(data_.source()))->keep_in(folder_);
  const engine::Source& source = on_disk_ ? *on_disk_ : data_.source();

  std::vector<std::unique_ptr<engine::Reader>> readers(threads);
  std::vector<engine::Bytes> buffers(threads);
  const auto copy = [&](std::size_t worker, std::uint64_t first) {
    if (!readers[worker]) readers[worker] = source.open();
    if (on_disk_) buffers[worker].resize(step * row_bytes);
    engine::read_rows_checked(
        source, *readers[worker], {first, std::min(first + step, rows)},
        on_disk_ ? std::span(buffers[worker]) : std::span(in_memory_).subspan(first * row_bytes));
    if (on_disk_ && !on_disk_->trouble().empty()) {
      throw Error(fmt::format("{}. The decoded rows need {}; name a larger disk with --scratch.",
                              on_disk_->trouble(), engine::format_bytes(bytes())));
    }
  };
  // In rounds, between which the ranks hear of one another and progress is shown.
  const engine::Stopwatch clock;
  const std::uint64_t wanted = place_ == Place::source ? 0 : rows;
  for (std::uint64_t done = 0; context.ranks().pulse(done < wanted, 0).busy_ranks > 0;) {
    if (done == wanted) continue;
    const std::uint64_t tasks = std::min<std::uint64_t>((wanted - done + step - 1) / step, 64 * threads);
    engine::run_local_tasks(context, tasks, threads, [&](std::size_t worker, std::uint64_t task) {
      copy(worker, done + task * step);
    });
    done = std::min(done + tasks * step, wanted);
    context.progress({"read", "rows", done, rows, clock.seconds()});
  }
}

engine::PermutedReader::Origin ScatteredRows::origin() const {
  return {on_disk_ ? *on_disk_ : data_.source(), in_memory_.empty() ? nullptr : in_memory_.data(),
          place_ == Place::source && span_ > 0};
}

}  // namespace mixtide::app
