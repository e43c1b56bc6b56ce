#include <array>
#include <cstring>
#include <vector>

#include "audio/audio_file.hpp"
#include "audio/recording.hpp"
#include "format.hpp"

namespace mixtide::io {
namespace {

constexpr std::array<std::string_view, 3> audio_extensions{".wav", ".flac", ".sph"};

/// Samples x channels.
class AudioDecoder : public Decoder {
 public:
  explicit AudioDecoder(const File& file)
      : audio_(File(file.path())),
        header_(ArrayHeader::of(std::array<std::uint64_t, 2>{audio_.samples(), audio_.channels()},
                                audio_.element())) {
    header_.plan_windows(1, 1, 0);
    header_.decoder_bytes = Recording::bytes;
  }

  const ArrayHeader& header() const override { return header_; }

  void decode(const Window& window, std::span<std::byte> out) override {
    std::vector<float> values(window.rows.size() * header_.columns);
    audio_.seek(window.rows.first);
    audio_.read(values);
    if (header_.element.kind == Element::Kind::float32) {
      std::memcpy(out.data(), values.data(), out.size());
    } else {
      std::memcpy(out.data(), std::vector<std::int16_t>(values.begin(), values.end()).data(), out.size());
    }
  }

 private:
  AudioFile audio_;
  ArrayHeader header_;
};

}  // namespace

extern const Format audio_format = {
    .name = "audio",
    .title = "WAV, FLAC or NIST SPHERE audio",
    .extensions = audio_extensions,
    .recognises = is_audio,
    .scan =
        [](const File& file, const Selection& selection, const Format::Found& found) {
          selection.require_rows_as_stored();
          found("", [&] { return AudioDecoder(file).header(); });
        },
    .open = [](const File& file, const ArrayPlace&) -> std::unique_ptr<Decoder> {
      return std::make_unique<AudioDecoder>(file);
    }};

}  // namespace mixtide::io
