#include "mock_speech.hpp"

#include <limits>

namespace mixtide::io {
namespace {

constexpr std::size_t sounds = 48;
constexpr std::uint64_t rows_on_a_sound = 6;

enum Purpose : std::uint8_t { sound_mean, sound_spread, voice, accent, utterances, channel, sequence, noise };

/// Bell-shaped, with mean 0 and variance 1: the sum of four uniform numbers.
double bell(const engine::Random& random, std::uint64_t index) {
  const std::uint64_t bits = random.bits(index);
  const std::uint64_t pairs = (bits & 0x0000ffff0000ffff) + (bits >> 16 & 0x0000ffff0000ffff);
  const auto sum = static_cast<std::int64_t>((pairs & 0xffffffff) + (pairs >> 32));
  constexpr double root_three = 1.7320508075688772;
  return static_cast<double>(sum - 2 * 0xffff) * (root_three / 0x10000);
}

}  // namespace

MockSpeech::MockSpeech(std::size_t columns, std::uint64_t seed)
    : columns_(columns),
      random_(seed),
      utterance_(seed),
      scales_(columns),
      spreads_(sounds * columns),
      means_(sounds * columns),
      channel_(columns),
      speaker_(std::numeric_limits<std::uint64_t>::max()) {
  for (std::size_t column = 0; column < columns; ++column) scales_[column] = 0.5 + 16 / (4.0 + column);
  const engine::Random spread = random_.stream(sound_spread);
  for (std::size_t i = 0; i < spreads_.size(); ++i)
    spreads_[i] = scales_[i % columns] * (0.4 + 0.6 * spread.uniform(i));
}

void MockSpeech::begin_utterance(std::uint64_t speaker, std::uint64_t utterance) {
  if (speaker != speaker_) {
    speaker_ = speaker;
    const engine::Random shared = random_.stream(sound_mean);
    const engine::Random all_sounds = random_.stream(voice).stream(speaker);
    const engine::Random each_sound = random_.stream(accent).stream(speaker);
    for (std::size_t i = 0; i < means_.size(); ++i) {
      const std::size_t column = i % columns_;
      means_[i] = scales_[column] *
                  (0.7 * bell(shared, i) + 0.15 * bell(all_sounds, column) + 0.2 * bell(each_sound, i));
    }
  }
  utterance_ = random_.stream(utterances).stream(speaker).stream(utterance);
  const engine::Random shift = utterance_.stream(channel);
  for (std::size_t column = 0; column < columns_; ++column)
    channel_[column] = 0.1 * scales_[column] * bell(shift, column);
}

void MockSpeech::draw(std::uint64_t first_row, std::span<double> out) const {
  const engine::Random order = utterance_.stream(sequence);
  const engine::Random jitter = utterance_.stream(noise);
  for (std::uint64_t row = first_row; !out.empty(); ++row, out = out.subspan(columns_)) {
    const std::size_t sound = order.below(sounds, row / rows_on_a_sound) * columns_;
    for (std::size_t column = 0; column < columns_; ++column) {
      out[column] = means_[sound + column] + channel_[column] +
                    spreads_[sound + column] * bell(jitter, row * columns_ + column);
    }
  }
}

}  // namespace mixtide::io
