#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <mixtide/engine/context.hpp>

namespace mixtide::io {

/// Counts the samples that are left out, and lists them as they come: the first few as warnings, the others
/// as details.
class Skipped {
 public:
  /// `describe` names the samples and the reason. Only the first rank calls it.
  void add(const engine::Context& context, std::uint64_t samples,
           const std::function<std::string()>& describe) {
    samples_ += samples;
    if (!context.ranks().is_root()) return;
    const std::string text = describe();
    if (++lines_ == 1) first_ = text;
    if (lines_ <= warnings) {
      context.warn("skipped " + text);
    } else {
      context.detail("skipped " + text);
    }
  }

  /// Collective. Sums up, once all are listed.
  void finish(engine::Context& context, std::uint64_t samples_kept) {
    if (samples_ == 0) return;
    context.ranks().share(first_);
    if (samples_kept == 0) throw Error("every sample is bad, so nothing is left; the first is " + first_);
    context.warn("skipped " + std::to_string(samples_) + " of " + std::to_string(samples_ + samples_kept) +
                 " samples" + (lines_ > warnings ? "; --verbose lists them all" : ""));
  }

  std::uint64_t samples() const { return samples_; }

 private:
  static constexpr std::uint64_t warnings = 20;

  std::uint64_t samples_ = 0;
  std::uint64_t lines_ = 0;
  std::string first_;
};

}  // namespace mixtide::io
