#include "audio/audio_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <mutex>
#include <vector>

namespace mixtide::io {
namespace {

constexpr std::size_t audio_buffer_bytes = 1 << 15;

/// The rest of the line that begins with this name and its type in a SPHERE header; empty if there is none.
std::string_view sphere_field(std::string_view file, const std::string& name) {
  const std::string_view header = file.substr(0, file.find("end_head"));
  const std::size_t line = header.find('\n' + name + " -");
  const std::size_t value = line == header.npos ? line : header.find(' ', line + name.size() + 2);
  if (value == header.npos) return {};
  return header.substr(value + 1, header.find('\n', value) - value - 1);
}

/// Of one sample; 0 where that varies.
std::uint64_t stored_sample_bytes(int format) {
  switch (format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_PCM_S8:
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW:
      return 1;
    case SF_FORMAT_PCM_16:
      return 2;
    case SF_FORMAT_PCM_24:
      return 3;
    case SF_FORMAT_PCM_32:
    case SF_FORMAT_FLOAT:
      return 4;
    case SF_FORMAT_DOUBLE:
      return 8;
    default:
      return 0;
  }
}

/// What a WAV header promises; 0 if that is not known.
std::uint64_t promised_wav_samples(SNDFILE* sound, const SF_INFO& info) {
  // Programs that write to a pipe put a length near 2^31 or 2^32 there.
  constexpr std::uint64_t placeholder = 0x7fff0000;
  SF_CHUNK_INFO chunk{.id = "data", .id_size = 4};
  const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(sound, &chunk);
  const std::uint64_t bytes = stored_sample_bytes(info.format) * static_cast<std::uint64_t>(info.channels);
  if (found == nullptr || sf_get_chunk_size(found, &chunk) != 0 || bytes == 0) return 0;
  return chunk.datalen < placeholder ? chunk.datalen / bytes : 0;
}

}  // namespace

bool is_audio(const File& file) {
  const std::string start = file.text(0, 12);
  const bool riff = start.starts_with("RIFF") || start.starts_with("RIFX") || start.starts_with("RF64");
  const bool tagged = start.starts_with("ID3") && start.size() > 3 && start[3] <= 4;
  return (riff && start.ends_with("WAVE")) || start.starts_with("fLaC") || start.starts_with("NIST_1A") ||
         tagged;
}

AudioFile::AudioFile(File file) : file_(std::move(file)) {
  if (file_.size() == 0) throw Error("it is empty (0 bytes); write or copy it again");
  if (!is_audio(file_)) throw Error("it is not WAV, FLAC or NIST SPHERE audio");
  open();
  if (info_.frames == SF_COUNT_MAX) {  // FLAC that was written to a pipe.
    std::vector<float> piece(channels() << 12);
    sf_count_t samples = 0;
    while (const sf_count_t count = sf_readf_float(sound_.get(), piece.data(), 1 << 12)) samples += count;
    rethrow();
    open();
    info_.frames = samples;
  }
}

void AudioFile::open() {
  offset_ = 0;
  fill_buffer();
  const bool sphere = buffer_.starts_with("NIST_1A");
  const std::string coding(sphere ? sphere_field(buffer_, "sample_coding") : "");
  if (coding.find("shorten") != coding.npos || (sphere && buffer_.find("ajkg", 1024) == 1024)) {
    throw Error("it is SPHERE compressed with shorten; unpack it first, with sph2pipe -f wav IN.sph OUT.wav");
  }
  std::uint64_t promised = 0;
  const std::string_view count = sphere ? sphere_field(buffer_, "sample_count") : "";
  std::from_chars(count.data(), count.data() + count.size(), promised);

  static constexpr auto self = [](void* data) -> AudioFile& { return *static_cast<AudioFile*>(data); };
  SF_VIRTUAL_IO calls{
      .get_filelen = [](void* data) { return static_cast<sf_count_t>(self(data).file_.size()); },
      .seek =
          [](sf_count_t offset, int from, void* data) {
            AudioFile& audio = self(data);
            const std::uint64_t base = from == SEEK_END ? audio.file_.size() : audio.offset_;
            audio.offset_ = (from == SEEK_SET ? 0 : base) + static_cast<std::uint64_t>(offset);
            return static_cast<sf_count_t>(audio.offset_);
          },
      .read =
          [](void* out, sf_count_t bytes, void* data) {
            return self(data).fetch({static_cast<char*>(out), static_cast<std::size_t>(bytes)});
          },
      .tell = [](void* data) { return static_cast<sf_count_t>(self(data).offset_); }};
  {
    // The library keeps why it could not open a file in one variable for all threads.
    static std::mutex opening;
    const std::lock_guard lock(opening);
    info_ = {};
    sound_.reset(sf_open_virtual(&calls, SFM_READ, &info_, this));
    rethrow();
    if (!sound_) throw Error(fmt::format("it cannot be decoded (libsndfile: {})", sf_strerror(nullptr)));
  }
  const int container = info_.format & SF_FORMAT_TYPEMASK;
  if (container == SF_FORMAT_WAV || container == SF_FORMAT_WAVEX) {
    promised = promised_wav_samples(sound_.get(), info_);
    if (samples() == 0 && file_.size() > 4096) {
      throw Error(
          "its header gives a length of 0, as that of an unfinished recording does; mend it with sox "
          "--ignore-length IN.wav OUT.wav");
    }
  } else if (container != SF_FORMAT_RF64 && container != SF_FORMAT_FLAC && container != SF_FORMAT_NIST) {
    throw Error("it is not WAV, FLAC or NIST SPHERE audio");
  }
  // The library takes what is there. Some SPHERE files count the samples of all channels together.
  if (promised > samples() && !(sphere && promised == samples() * channels())) {
    throw Error(fmt::format("it is truncated: it has {} samples, but its header calls for {}; copy it again",
                            samples(), promised));
  }
}

Element AudioFile::element() const {
  const std::uint64_t bytes = stored_sample_bytes(info_.format);
  return {bytes == 1 || bytes == 2 ? Element::Kind::int16 : Element::Kind::float32};
}

std::size_t AudioFile::read(std::span<float> out) {
  const std::uint64_t count = std::min<std::uint64_t>(out.size() / channels(), samples() - position_);
  if (count == 0) return 0;
  const sf_count_t got = sf_readf_float(sound_.get(), out.data(), static_cast<sf_count_t>(count));
  rethrow();
  position_ += static_cast<std::uint64_t>(got);
  if (static_cast<std::uint64_t>(got) < count || sf_error(sound_.get()) != 0) {
    throw Error(fmt::format("it is damaged or truncated: decoding fails by sample {} of {}; copy it again",
                            position_, samples()));
  }
  for (float& sample : out.first(count * channels())) sample *= 32768;
  return count;
}

void AudioFile::seek(std::uint64_t sample) {
  if (sample == position_) return;
  const sf_count_t reached = sf_seek(sound_.get(), static_cast<sf_count_t>(sample), SEEK_SET);
  rethrow();
  if (reached >= 0) {
    position_ = sample;
    return;
  }
  // Some encodings can only be read from their start.
  const sf_count_t length = info_.frames;
  open();
  info_.frames = length;
  std::vector<float> piece(std::max<std::size_t>(channels(), 1 << 14));
  for (position_ = 0; position_ < sample;)
    read(std::span(piece).first(std::min<std::uint64_t>(piece.size(), (sample - position_) * channels())));
}

void AudioFile::fill_buffer() {
  buffer_ = file_.text(offset_, audio_buffer_bytes);
  buffer_offset_ = offset_;
}

sf_count_t AudioFile::fetch(std::span<char> out) noexcept {
  std::size_t done = 0;
  try {
    while (done < out.size() && offset_ < file_.size()) {
      if (offset_ - buffer_offset_ >= buffer_.size()) fill_buffer();
      const std::size_t count = buffer_.copy(&out[done], out.size() - done, offset_ - buffer_offset_);
      done += count;
      offset_ += count;
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
  return static_cast<sf_count_t>(done);
}

void AudioFile::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace mixtide::io
