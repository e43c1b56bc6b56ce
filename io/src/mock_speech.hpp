#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <mixtide/engine/random.hpp>

namespace mixtide::io {

/// Rows that behave like cepstral features. An utterance moves among sounds that all speakers share and stays
/// on each for a few rows. A speaker shifts each sound, a recording shifts all rows, and later columns vary
/// less. Only sums and products are used, so the values are the same on every machine.
class MockSpeech {
 public:
  MockSpeech(std::size_t columns, std::uint64_t seed);

  void begin_utterance(std::uint64_t speaker, std::uint64_t utterance);
  /// Fills `out` with whole rows of that utterance.
  void draw(std::uint64_t first_row, std::span<double> out) const;

 private:
  std::size_t columns_;
  engine::Random random_;
  engine::Random utterance_;
  std::vector<double> scales_;   ///< Of each column.
  std::vector<double> spreads_;  ///< Sounds x columns.
  std::vector<double> means_;    ///< Sounds x columns, in the voice of speaker_.
  std::vector<double> channel_;
  std::uint64_t speaker_;
};

}  // namespace mixtide::io
