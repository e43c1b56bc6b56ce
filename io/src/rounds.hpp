#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string_view>

#include <mixtide/engine/catalog.hpp>
#include <mixtide/engine/context.hpp>

namespace mixtide::io {

/// Collective. Shares `files` out in rounds, after each of which the ranks hear of progress and failures.
/// In a round, the ranks' ranges follow one another; some may be empty.
inline void in_rounds(engine::Context& context, std::string_view label, std::uint64_t files,
                      std::uint64_t files_per_rank, const std::function<void(engine::Range)>& work) {
  const auto ranks = static_cast<std::uint64_t>(context.ranks().size());
  const auto rank = static_cast<std::uint64_t>(context.ranks().rank());
  const engine::Stopwatch clock;
  for (std::uint64_t done = 0; done < files;) {
    const std::uint64_t count = std::min(files - done, files_per_rank * ranks);
    context.ranks().together([&] { work({done + count * rank / ranks, done + count * (rank + 1) / ranks}); });
    done += count;
    context.progress({label, "files", done, files, clock.seconds()});
  }
}

}  // namespace mixtide::io
