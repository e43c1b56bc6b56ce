#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <mixtide/io/inputs.hpp>

namespace mixtide::io {

/// Counts the samples that are left out, and lists them as they come: the first few as warnings, the others
/// as details.
class Skipped {
 public:
  /// `describe` names the samples and the reason. Only the first rank calls it.
  void add(const engine::Context& context, std::uint64_t samples,
           const std::function<SkippedSamples()>& describe) {
    samples_ += samples;
    if (!context.ranks().is_root()) return;
    const SkippedSamples skipped = describe();
    const std::string text = skipped.name + ": " + skipped.reason;
    if (first_.size() < most_kept) first_.push_back(skipped);
    if (++lines_ <= warnings) {
      context.warn("skipped " + text);
    } else {
      context.detail("skipped " + text);
    }
  }

  /// Collective. Sums up, once all are listed.
  void finish(engine::Context& context, std::uint64_t samples_kept) {
    if (samples_ == 0) return;
    std::string first = first_.empty() ? "" : first_.front().name + ": " + first_.front().reason;
    context.ranks().share(first);
    if (samples_kept == 0) throw Error("every sample is bad, so nothing is left; the first is " + first);
    context.warn("skipped " + std::to_string(samples_) + " of " + std::to_string(samples_ + samples_kept) +
                 " samples" + (lines_ > warnings ? "; --verbose lists them all" : ""));
  }

  std::uint64_t samples() const { return samples_; }
  const std::vector<SkippedSamples>& first() const { return first_; }

 private:
  static constexpr std::uint64_t warnings = 20;
  static constexpr std::size_t most_kept = 1000;

  std::uint64_t samples_ = 0;
  std::uint64_t lines_ = 0;
  std::vector<SkippedSamples> first_;
};

}  // namespace mixtide::io
