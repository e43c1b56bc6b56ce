#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <mixtide/frontend.hpp>

namespace mixtide::algorithms {

/// Throws UsageError for settings that suit no recording.
void check_front_end(const speaker::FrontEnd& front);
/// `name=value name=value ...` in the names of the options. Settings without effect are left out.
std::string front_end_line(const speaker::FrontEnd& front);
std::size_t feature_columns(const speaker::FrontEnd& front);

/// In samples.
struct Framing {
  /// Throws an Error if the settings do not suit this rate.
  Framing(const speaker::FrontEnd& front, std::size_t rate);
  std::uint64_t frames(std::uint64_t samples) const {
    return samples < window ? 0 : 1 + (samples - window) / shift;
  }

  std::size_t window = 0;
  std::size_t shift = 0;
  std::size_t points = 0;  ///< Of the Fourier transform.
};

/// A place for what does not fit in memory.
class Spill {
 public:
  virtual ~Spill() = default;
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) = 0;
};

/// Turns one recording after another into features, on one thread. The bits follow from the samples and the
/// settings alone.
class Extractor {
 public:
  struct Means {
    std::uint64_t frames_in_memory = 0;  ///< Later ones go to spills.
    std::function<std::unique_ptr<Spill>()> make_spill;
    std::function<void()> check_cancelled;
  };
  /// What it holds for each frame in memory, and what else for recordings of up to this rate and length.
  static std::uint64_t frame_bytes(const speaker::FrontEnd& front);
  static std::uint64_t working_bytes(const speaker::FrontEnd& front, std::size_t rate, std::uint64_t frames);

  /// `front` has been checked, and outlives this.
  Extractor(const speaker::FrontEnd& front, Means means);
  ~Extractor();

  struct Analysis {
    std::uint64_t rows = 0;
    std::string why_none = {};
  };
  /// Fills the span with the next samples, on the 16-bit scale, and returns how many: fewer only at the end.
  using ReadSamples = std::function<std::size_t(std::span<float>)>;
  Analysis analyse(std::size_t rate, const ReadSamples& read);

  /// Of the last recording: whether each frame is speech, and its rows of features, some at a time.
  const std::vector<bool>& labels() const;
  void give_rows(const std::function<void(std::span<const double>)>& take);

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace mixtide::algorithms
