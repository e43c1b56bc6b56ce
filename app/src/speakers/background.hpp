#pragma once

#include <optional>
#include <string>

#include <mixtide/io/speaker_file.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide::app {

/// The universal background model of a call.
struct Background {
  /// Throws if the model is not valid, or has covariances between columns. It outlives this.
  Background(const GmmModel& mixture, std::optional<Precision> wanted, const RunOptions& run);

  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;

  /// For a file of `count` items that are made from it.
  io::StackHeader header(std::uint64_t count, const std::string& front_end) const;
  /// Throws unless the file's items were made from it, as far as the file tells.
  void require_origin_of(const io::StackFile& file) const;
  /// For models that do not tell: adaptation usually leaves the variances, or else the weights, as they were.
  void warn_unless_akin(const engine::Context& context, const io::SpeakerFile& file) const;

  std::optional<GmmModel> widened;  ///< A spherical mixture, as the diagonal one that it is.
  const GmmModel& model;            ///< Diagonal.
  std::string name;                 ///< For messages.
  std::string hash;
  Precision precision;
};

}  // namespace mixtide::app
