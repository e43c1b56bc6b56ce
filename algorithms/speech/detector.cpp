#include "speech/detector.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::algorithms::speech {
namespace {

constexpr std::size_t energies_at_once = 128 * most_lanes;

struct EnergyMoments {
  double count = 0;
  double sum = 0;
  double squares = 0;

  void add(double weight, double x) {
    count += weight;
    sum += weight * x;
    squares += weight * x * x;
  }
  double mean() const { return sum / count; }
  double variance() const { return squares / count - mean() * mean(); }
};
using TwoClasses = std::array<EnergyMoments, 2>;

/// Two Gaussians on the standardised log energies. Every sum runs in the order of the frames.
class EnergyModel {
 public:
  EnergyModel(const speaker::FrontEnd& front, const LaneRoutines& routines, const Tape& energies)
      : front_(front),
        routines_(routines),
        energies_(energies),
        frames_(static_cast<double>(energies.frames())) {
    double sum = 0;
    for_each([&](double x) {
      sum += x;
      lowest_ = std::min(lowest_, x);
      highest_ = std::max(highest_, x);
    });
    centre_ = sum / frames_;
    double squares = 0;
    for_each([&](double x) { squares += x * x; });
    deviation_ = std::sqrt(squares / frames_);
  }

  bool silent() const { return highest_ == 0; }
  bool steady() const { return deviation_ < 1e-4; }

  void label(std::vector<bool>& labels) {
    scale_ = 1 / deviation_;
    cluster();
    refine();
    const std::size_t louder = mixture_[1].mean > mixture_[0].mean ? 1 : 0;
    auto label = labels.begin();
    for_each([&](double x) { *label++ = mixture_[louder].at(x) > mixture_[1 - louder].at(x); });
  }

 private:
  template <class Visit>
  void for_pieces(const Visit& visit) {
    for (std::uint64_t first = 0; first < energies_.frames(); first += energies_at_once) {
      const std::span piece(values_.data(),
                            std::min<std::size_t>(energies_at_once, energies_.frames() - first));
      energies_.read(first, piece);
      for (double& x : piece) x = (x - centre_) * scale_;
      visit(piece);
    }
  }

  template <class Visit>
  void for_each(const Visit& visit) {
    for_pieces([&](std::span<const double> piece) {
      for (const double x : piece) visit(x);
    });
  }

  bool settled(std::size_t iteration, double& previous, double score) const {
    const bool close =
        iteration > 0 && std::abs(previous - score) <= front_.vad_tolerance * std::abs(previous);
    previous = score;
    return close;
  }

  TwoClasses split_at(double border) {
    TwoClasses classes;
    for_each([&](double x) {
      const double above = x > border ? 1 : 0;
      classes[0].add(1 - above, x);
      classes[1].add(above, x);
    });
    return classes;
  }

  Parabola component(const EnergyMoments& moments, double mean) const {
    const double variance = std::max(moments.variance(), front_.vad_variance_floor);
    return {mean, -0.5 / variance,
            portable_log(moments.count / frames_) - 0.5 * portable_log(2 * std::numbers::pi * variance)};
  }

  /// k-means from the two extremes. A lower one that is far out, such as a stretch of zeros, would keep a
  /// cluster to itself and leave the pauses with the speech.
  void cluster() {
    std::array centres{std::max((lowest_ - centre_) * scale_, -3.0), (highest_ - centre_) * scale_};
    double previous = 0;
    for (std::size_t iteration = 0; iteration < front_.vad_iterations; ++iteration) {
      const TwoClasses classes = split_at((centres[0] + centres[1]) / 2);
      double inertia = 0;
      for (std::size_t k = 0; k < 2; ++k) {
        inertia += classes[k].squares + centres[k] * (classes[k].count * centres[k] - 2 * classes[k].sum);
        centres[k] = classes[k].mean();
      }
      if (settled(iteration, previous, inertia)) break;
    }
    const TwoClasses classes = split_at((centres[0] + centres[1]) / 2);
    for (std::size_t k = 0; k < 2; ++k) mixture_[k] = component(classes[k], centres[k]);
  }

  void refine() {
    std::array<double, energies_at_once> second, likelihoods;
    double previous = 0;
    for (std::size_t iteration = 0; iteration < front_.vad_iterations; ++iteration) {
      TwoClasses classes;
      double score = 0;
      for_pieces([&](std::span<const double> piece) {
        routines_.posteriors(mixture_, piece.data(), piece.size(), second.data(), likelihoods.data());
        for (std::size_t i = 0; i < piece.size(); ++i) {
          classes[0].add(1 - second[i], piece[i]);
          classes[1].add(second[i], piece[i]);
          score += likelihoods[i];
        }
      });
      for (std::size_t k = 0; k < 2; ++k) {
        classes[k].count = std::max(classes[k].count, front_.vad_variance_floor);
        mixture_[k] = component(classes[k], classes[k].mean());
      }
      if (settled(iteration, previous, score)) break;
    }
  }

  const speaker::FrontEnd& front_;
  const LaneRoutines& routines_;
  const Tape& energies_;
  double frames_;
  double lowest_ = std::numeric_limits<double>::infinity();
  double highest_ = 0;
  double centre_ = 0;
  double deviation_ = 0;
  double scale_ = 1;
  std::array<double, energies_at_once> values_{};
  std::array<Parabola, 2> mixture_;
};

void smooth_labels(std::vector<bool>& labels, std::size_t length) {
  const std::size_t size = labels.size();
  if (length == 0 || static_cast<std::size_t>(std::count(labels.begin(), labels.end(), true)) < length)
    return;
  for (const bool value : {true, false}) {
    for (std::size_t i = 1; i + 1 < size; ++i) {
      if (labels[i - 1] == value && labels[i + 1] == value) labels[i] = value;
    }
  }
  const auto run_from = [&](std::size_t first) {
    std::size_t end = first;
    while (end < size && labels[end] == labels[first]) ++end;
    return end - first;
  };
  // Each run is measured before the one ahead of it changes. A length of 0 stands for an end of the
  // recording.
  std::size_t before = 0;
  for (std::size_t first = 0, run = run_from(0); first < size && run < size;) {
    const std::size_t after = run_from(first + run);
    if (run < length && (before == 0 || before > length) && (after == 0 || after > length)) {
      for (std::size_t i = first; i < first + run; ++i) labels[i].flip();
    }
    first += run;
    before = run;
    run = after;
  }
}

}  // namespace

void detect_speech(const speaker::FrontEnd& front, const LaneRoutines& routines, const Tape& energies,
                   std::vector<bool>& labels) {
  labels.assign(energies.frames(), false);
  if (labels.empty()) return;
  EnergyModel model(front, routines, energies);
  if (front.vad == speaker::VoiceDetector::none) {
    if (!model.silent()) labels.flip();
  } else if (!model.steady()) {
    model.label(labels);
    smooth_labels(labels, front.vad_smoothing);
  }
}

}  // namespace mixtide::algorithms::speech
