#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <mixtide/engine/random.hpp>

#include "../data.hpp"
#include "grid.hpp"

namespace mixtide::app {

/// The folds or bootstrap resamples of the training rows. Each unit has a stratum and a place in it, and how
/// often a resample takes it follows from those. Thread-safe, and the same on every rank.
class Resamples {
 public:
  /// Strata up to this size are drawn whole. Of a larger one, a bootstrap keeps how many draws fall in each
  /// run.
  static constexpr std::uint64_t small_stratum = 4096;
  static constexpr std::uint64_t run_units = 64;

  /// Throws if the data does not suit the grid. The last two outlive it.
  Resamples(const Input& input, const Data& data, const Grid& grid);
  /// What survey() keeps, at most.
  engine::Need need() const;
  /// What one Draw holds, at most.
  std::uint64_t draw_bytes() const;
  /// Reads all labels, if they matter. Everything below needs it.
  void survey(const engine::Context& context);

  /// The labels that have training rows, as indices into Labels::names().
  const std::vector<std::int32_t>& classes() const { return classes_; }
  /// Data::read_labels(), but as indices into classes(), or -1.
  void read_classes(std::uint64_t first_row, std::span<std::int32_t> out, Part part) const;
  /// Such as "5 folds by row, stratified"; empty without resamples.
  std::string description() const;

  class Draw {
   public:
    Draw(const Resamples& all, std::size_t index);
    /// How often it trains on each of these consecutive rows. Those with 0 are held out.
    void count(std::uint64_t first_row, std::span<double> out) const;

   private:
    /// The bootstrap's counts within one run of a large stratum.
    struct Run {
      std::uint64_t index = UINT64_MAX;
      std::array<std::uint8_t, run_units> counts = {};
    };
    using LatestRuns = std::vector<Run>;  ///< By stratum, once one is needed.

    void draw_stratum(std::size_t stratum);
    double count_of(std::size_t stratum, std::uint64_t place, LatestRuns& latest) const;
    void count_rows(std::uint64_t first_row, std::span<double> out) const;

    const Resamples& all_;
    std::size_t index_;
    engine::Random random_;
    std::vector<std::uint8_t> drawn_;
  };

 private:
  struct Stratum {
    std::uint64_t size = 0;
    std::uint64_t before = 0;  ///< Units in earlier strata.
    std::uint64_t drawn = 0;   ///< Where it begins in a Draw.
  };

  std::uint64_t units() const;
  void survey_labels(const engine::Context& context);

  const Data& data_;
  const Grid& grid_;
  engine::Random random_;
  Unit unit_ = Unit::row;
  bool stratified_ = false;
  std::size_t labels_ = 0;
  std::uint64_t stretch_ = 0;  ///< Rows between two entries of `places_`.
  std::vector<std::int32_t> classes_;
  std::vector<std::int32_t> class_of_label_;
  std::vector<Stratum> strata_;
  std::uint64_t drawn_units_ = 0;
  /// If stratified: each sample's place, or for each stretch of rows how many of each label come before it.
  std::vector<std::uint64_t> places_;
};

}  // namespace mixtide::app
