#pragma once

#include <mixtide/engine/context.hpp>
#include <mixtide/io/stack_file.hpp>

namespace mixtide::io {

inline constexpr std::string_view speakers_kind = "speakers";

/// Takes each speaker once, on any one rank, in any order and from several threads at a time. For `rows`, see
/// StackFile::rows().
using SpeakerSink = std::function<void(std::uint64_t speaker, const GmmModel&, std::int64_t rows)>;

/// Collective, and with several ranks for an exclusive stage only. Reserves the file's space, calls `produce`
/// on every rank, and puts the file in place once all speakers have reached the sink.
void write_speakers(engine::Context& context, const StackSpec& spec,
                    const std::function<void(const SpeakerSink&)>& produce);

class SpeakerFile : public StackFile {
 public:
  explicit SpeakerFile(const std::filesystem::path& path);
  GmmModel model(std::uint64_t speaker) const;
  void read_means(std::uint64_t speaker, std::span<double> means) const;
};

}  // namespace mixtide::io
