#pragma once

#include <sndfile.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>

#include "elements.hpp"
#include "file.hpp"

namespace mixtide::io {

/// Whether it begins as WAV, FLAC or NIST SPHERE does.
bool is_audio(const File& file);

/// An open audio file. Its errors give the cause alone.
class AudioFile {
 public:
  explicit AudioFile(File file);
  AudioFile(const AudioFile&) = delete;
  AudioFile& operator=(const AudioFile&) = delete;

  const File& file() const { return file_; }
  std::size_t rate() const { return static_cast<std::size_t>(info_.samplerate); }
  std::size_t channels() const { return static_cast<std::size_t>(info_.channels); }
  /// In each channel.
  std::uint64_t samples() const { return static_cast<std::uint64_t>(info_.frames); }
  /// The type that holds its samples on the 16-bit scale.
  Element element() const;

  /// The next samples of all channels in turn, on the 16-bit scale. Returns the count in each channel, which
  /// falls short only at the end.
  std::size_t read(std::span<float> out);
  std::uint64_t position() const { return position_; }
  void seek(std::uint64_t sample);

 private:
  void open();
  /// The library's reads come here, so that a failure keeps its errno and can be tried again.
  sf_count_t fetch(std::span<char> out) noexcept;
  void fill_buffer();
  void rethrow() const;

  File file_;
  std::string buffer_;
  std::uint64_t buffer_offset_ = 0;
  std::uint64_t offset_ = 0;
  std::exception_ptr failure_;

  SF_INFO info_{};
  std::unique_ptr<SNDFILE, decltype(&sf_close)> sound_{nullptr, sf_close};
  std::uint64_t position_ = 0;
};

}  // namespace mixtide::io
