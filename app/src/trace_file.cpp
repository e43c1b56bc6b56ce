#include "trace_file.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

namespace mixtide::app {
namespace {

using Append = io::OutputFile::Append;

void write_events(const engine::Timeline& timeline, int rank, const Append& append) {
  constexpr std::size_t piece_bytes = 1 << 16;
  std::vector<std::string> names;
  names.reserve(timeline.names.size());
  for (const std::string& name : timeline.names) {
    names.push_back(nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  std::string text = fmt::format(
      R"({0}{{"ph":"M","pid":{1},"tid":0,"name":"process_name","args":{{"name":"rank {1}","dropped_events":{2}}}}})",
      rank == 0 ? "\n" : ",\n", rank, timeline.dropped);
  for (const engine::Timeline::Span& span : timeline.spans) {
    text += fmt::format(
        ",\n"
        R"({{"ph":"X","pid":{},"tid":{},"name":{},"ts":{:.3f},"dur":{:.3f}{}}})",
        rank, span.thread, names[span.name], span.start * 1e6, span.seconds * 1e6,
        span.block < 0 ? "" : fmt::format(R"(,"args":{{"block":{}}})", span.block));
    if (text.size() >= piece_bytes) append(std::exchange(text, {}));
  }
  append(text);
}

}  // namespace

void write_trace(engine::Communicator& ranks, engine::Timeline mine, const io::OutputFile* file) {
  const auto produce = [&](const Append& append) {
    append(R"({"format_version":1,"displayTimeUnit":"ms","traceEvents":[)");
    for (int rank = 0; rank < ranks.size(); ++rank) {
      engine::Timeline timeline = rank == ranks.rank() ? std::exchange(mine, {}) : engine::Timeline();
      ranks.share(timeline, rank);
      if (file != nullptr) write_events(timeline, rank, append);
    }
    append("\n]}\n");
  };
  if (file != nullptr) return file->write_in_pieces(produce);
  produce([](std::string_view) {});
}

}  // namespace mixtide::app
