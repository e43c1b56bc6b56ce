#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <mixtide/engine/context.hpp>

namespace mixtide::io {

/// A text file with one scored trial a line, cut into pieces by bytes so that ranks and threads share the
/// parsing. Errors name the file and the line.
class ScoredTrials {
 public:
  /// One thread's buffers. NaN is the score of a trial that failed.
  struct Piece {
    std::string text;
    std::vector<double> targets;
    std::vector<double> non_targets;
  };
  /// The most that a Piece holds.
  static const std::size_t piece_memory;
  static const std::size_t most_piece_trials;

  /// Collective. Reads only the opening lines.
  ScoredTrials(engine::Context& context, const std::filesystem::path& path);
  ScoredTrials(ScoredTrials&& other) noexcept;
  ~ScoredTrials();

  std::uint64_t pieces() const;
  /// A bound from the file's size.
  std::uint64_t most_trials() const;
  /// Thread-safe. The trials whose lines begin in this piece.
  void read(std::uint64_t index, Piece& piece) const;
  /// Collective. Warns of reads that had to be repeated.
  void warn_of_retries(engine::Context& context) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mixtide::io
