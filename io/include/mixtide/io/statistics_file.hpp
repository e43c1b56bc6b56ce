#pragma once

#include <mixtide/engine/context.hpp>
#include <mixtide/io/stack_file.hpp>
#include <mixtide/statistics.hpp>

namespace mixtide::io {

inline constexpr std::string_view statistics_kind = "statistics";

/// Takes each sample once, on any one rank, in any order and from several threads at a time.
using StatisticsSink = std::function<void(std::uint64_t sample, const Statistics&)>;

/// Collective, and with several ranks for an exclusive stage only. Reserves the file's space, calls `produce`
/// on every rank, and puts the file in place once all samples have reached the sink.
void write_statistics(engine::Context& context, const StackSpec& spec,
                      const std::function<void(const StatisticsSink&)>& produce);

class StatisticsFile : public StackFile {
 public:
  explicit StatisticsFile(const std::filesystem::path& path);
  Statistics statistics(std::uint64_t sample) const;
};

}  // namespace mixtide::io
