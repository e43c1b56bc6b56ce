#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <mixtide/engine/random.hpp>

namespace mixtide::io {

/// One utterance of a source-filter voice: pulses or hiss through four formants, which glide among phones
/// that all speakers share. A speaker has a pitch, a length of vocal tract, a timbre and an accent. An
/// utterance has its own pitch, loudness, channel and noise. Only sums, products and quotients are used, so
/// the samples are the same on every machine.
class MockVoice {
 public:
  static constexpr std::size_t rate = 8000;
  static constexpr std::size_t frame_samples = rate / 100;

  MockVoice(std::uint64_t seed, std::uint64_t speaker, std::uint64_t utterance);
  /// Fills `out` with the next whole frames.
  void draw(std::span<std::int16_t> out);

 private:
  static constexpr std::size_t formants = 4;

  /// Two poles, with a gain near 1 at their frequency.
  struct Resonator {
    void tune(double hertz, double bandwidth);
    double filter(double input);

    double gain = 0, first = 0, second = 0;
    std::array<double, 2> inputs{}, outputs{};
  };
  struct Sound {
    std::array<double, formants> hertz{}, strength{};
    double voicing = 0;
    double hiss = 0;
    double pitch = 0;
  };

  Sound phone(std::uint64_t number) const;
  void begin_frame();
  double next_sample();

  engine::Random phones_;
  engine::Random speaker_;
  engine::Random utterance_;
  double pitch_, tract_, softness_, breath_, damping_;
  double loudness_, noise_, tilt_, ringing_;

  Sound target_, now_;
  std::array<Resonator, formants> tract_filters_;
  Resonator channel_;
  std::uint64_t sounds_ = 0;
  std::uint64_t frames_left_ = 0;
  std::uint64_t samples_ = 0;
  double phase_ = 0;
  double glottis_ = 0;
  double previous_ = 0;
};

}  // namespace mixtide::io
