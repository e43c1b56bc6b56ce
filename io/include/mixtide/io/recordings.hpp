#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <mixtide/io/inputs.hpp>

namespace mixtide::io {

/// A fault of one recording, not of the storage or the output. It gives the cause alone.
class BadRecording : public Error {
 public:
  using Error::Error;
};

/// One channel of an open audio file, from its start.
class Recording {
 public:
  /// What one holds, with its decoder and resampler.
  static constexpr std::uint64_t bytes = 2 << 20;

  virtual ~Recording() = default;
  /// Of what read() gives.
  virtual std::size_t rate() const = 0;
  virtual double seconds() const = 0;
  /// A hash of `settings`, the channel, and the file's name, size, time and some of its bytes.
  virtual std::string fingerprint(const std::string& settings) const = 0;
  /// On the 16-bit scale. Fills `out` unless the recording ends first, and returns the count.
  virtual std::size_t read(std::span<float> out) = 0;
};

/// The recordings that some inputs name, each once.
class Recordings {
 public:
  /// Collective. Throws if two that differ have one name, here or in `other_lists`. `channel` applies where a
  /// list gives none. A `rate` of 0 keeps each file's own.
  Recordings(engine::Context& context, InputSpec spec, const std::vector<std::filesystem::path>& other_lists,
             std::size_t channel, std::size_t rate);
  ~Recordings();

  std::size_t size() const;
  std::uint64_t bytes() const;
  std::filesystem::path path(std::size_t recording) const;
  /// For what is made from it: a relative path without `..`.
  std::string name(std::size_t recording) const;
  /// For the end of a message: the list and line that name it.
  std::string provenance(std::size_t recording) const;

  /// Opens it for `work`, again after an error that may pass. Thread-safe.
  void open(std::size_t recording, const std::function<void(Recording&)>& work) const;
  /// Collective.
  void warn_of_retries(engine::Context& context) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mixtide::io
