#include "mock_voice.hpp"

#include <algorithm>
#include <numbers>

namespace mixtide::io {
namespace {

constexpr std::uint64_t phone_count = 20;

enum class Draw : std::uint8_t { phones, speakers, accent, utterances, sequence, hiss };

engine::Random stream_for(const engine::Random& random, Draw purpose) {
  return random.stream(static_cast<std::uint64_t>(purpose));
}

/// Successive uniform numbers of one stream.
class Dice {
 public:
  explicit Dice(engine::Random random) : random_(random) {}
  double between(double low, double high) { return low + (high - low) * random_.uniform(next_++); }
  /// A factor that is within `share` of 1.
  double about(double share) { return between(1 - share, 1 + share); }

 private:
  engine::Random random_;
  std::uint64_t next_ = 0;
};

}  // namespace

void MockVoice::Resonator::tune(double hertz, double bandwidth) {
  const double angle = 2 * std::numbers::pi * std::min(hertz, 0.48 * rate) / rate;
  double cosine = 1;
  for (int n = 16; n > 0; n -= 2) cosine = 1 - cosine * angle * angle / (n * (n - 1));
  const double radius = 1 - std::numbers::pi * bandwidth / rate;
  first = 2 * radius * cosine;
  second = radius * radius;
  gain = (1 - second) / 2;
}

double MockVoice::Resonator::filter(double input) {
  const double output = gain * (input - inputs[1]) - second * outputs[1] + first * outputs[0];
  inputs = {input, inputs[0]};
  outputs = {output, outputs[0]};
  return output;
}

MockVoice::MockVoice(std::uint64_t seed, std::uint64_t speaker, std::uint64_t utterance)
    : phones_(stream_for(engine::Random(seed), Draw::phones)),
      speaker_(stream_for(engine::Random(seed), Draw::speakers).stream(speaker)),
      utterance_(stream_for(speaker_, Draw::utterances).stream(utterance)) {
  Dice voice(speaker_), day(utterance_);
  const double smallness = voice.between(0, 1);
  pitch_ = (95 + 130 * smallness) * voice.about(0.15);
  tract_ = (0.92 + 0.2 * smallness) * voice.about(0.04);
  softness_ = voice.between(0.3, 0.8);
  breath_ = voice.between(0.01, 0.05);
  damping_ = voice.about(0.3);

  pitch_ *= day.about(0.08);
  tract_ *= day.about(0.015);
  loudness_ = day.between(10'000, 30'000);
  noise_ = day.between(0.0005, 0.004);
  tilt_ = day.between(-0.4, 0.4);
  ringing_ = day.between(-0.6, 1.5);
  channel_.tune(day.between(400, 3400), 500);
  now_ = phone(0);
  now_.voicing = now_.hiss = 0;
}

MockVoice::Sound MockVoice::phone(std::uint64_t number) const {
  constexpr std::array<std::array<double, 2>, formants> ranges{
      {{280, 780}, {900, 2100}, {2250, 2850}, {3050, 3350}}};
  Dice shared(phones_.stream(number)), accent(stream_for(speaker_, Draw::accent).stream(number));
  const bool fricative = number % 5 == 4;
  Sound sound{.voicing = fricative ? 0.0 : 1.0, .hiss = fricative ? 0.15 : breath_, .pitch = pitch_};
  for (std::size_t i = 0; i < formants; ++i) {
    sound.hertz[i] = shared.between(ranges[i][0], ranges[i][1]) * tract_;
    sound.hertz[i] *= accent.about(0.05);
    sound.strength[i] = shared.about(0.6) * (fricative ? 0.1 + 0.3 * static_cast<double>(i) : 1);
    sound.strength[i] *= accent.about(0.25) * (i % 2 == 0 ? 1 : -1);
  }
  return sound;
}

void MockVoice::begin_frame() {
  if (frames_left_ == 0) {
    Dice dice(stream_for(utterance_, Draw::sequence).stream(sounds_));
    const bool pause = sounds_++ % 9 == 0;
    frames_left_ = static_cast<std::uint64_t>(pause ? dice.between(15, 35) : dice.between(5, 14));
    target_ = phone(static_cast<std::uint64_t>(dice.between(0, phone_count)));
    for (double& hertz : target_.hertz) hertz *= dice.about(0.04);
    target_.pitch *= dice.about(0.15);
    const double stress = pause ? 0 : dice.about(0.4);
    target_.voicing *= stress;
    target_.hiss *= stress;
  }
  --frames_left_;
  const auto glide = [](double& value, double target, double speed) { value += speed * (target - value); };
  for (std::size_t i = 0; i < formants; ++i) {
    glide(now_.hertz[i], target_.hertz[i], 0.45);
    glide(now_.strength[i], target_.strength[i], 0.45);
    tract_filters_[i].tune(now_.hertz[i], damping_ * (80 + 40 * static_cast<double>(i)));
  }
  glide(now_.voicing, target_.voicing, 0.6);
  glide(now_.hiss, target_.hiss, 0.6);
  glide(now_.pitch, target_.pitch, 0.15);
}

double MockVoice::next_sample() {
  const std::uint64_t bits = stream_for(utterance_, Draw::hiss).bits(samples_++);
  const auto hiss = static_cast<double>(static_cast<std::int32_t>(bits)) * 0x1p-31;
  const auto noise = static_cast<double>(static_cast<std::int32_t>(bits >> 32)) * 0x1p-31;
  phase_ += now_.pitch / rate;
  const double pulse = phase_ >= 1 ? 1 : 0;
  phase_ -= pulse;
  glottis_ = softness_ * glottis_ + pulse * now_.voicing + now_.hiss * hiss * (1 - softness_);
  double sound = noise_ * noise;
  for (std::size_t i = 0; i < formants; ++i) sound += now_.strength[i] * tract_filters_[i].filter(glottis_);
  const double recorded = sound + tilt_ * previous_ + ringing_ * channel_.filter(sound);
  previous_ = sound;
  return loudness_ * recorded;
}

void MockVoice::draw(std::span<std::int16_t> out) {
  for (std::int16_t& sample : out) {
    if (samples_ % frame_samples == 0) begin_frame();
    sample = static_cast<std::int16_t>(std::clamp(next_sample(), -32768.0, 32767.0));
  }
}

}  // namespace mixtide::io
