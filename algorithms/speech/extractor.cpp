#include <mixtide/algorithms/extractor.hpp>

#include <fmt/format.h>

#include <cmath>
#include <optional>

#include "cpu/buffers.hpp"
#include "speech/detector.hpp"
#include "speech/rows.hpp"

namespace mixtide::algorithms {
namespace {

constexpr std::size_t frames_in_run = 16 * speech::most_lanes;

std::size_t samples_in_run(const Framing& framing) {
  return (frames_in_run - 1) * framing.shift + framing.window;
}

/// What depends on the sample rate.
struct AtOneRate {
  AtOneRate(const speaker::FrontEnd& front, std::size_t rate)
      : plan(front, rate),
        samples(samples_in_run(plan.framing)),
        work(speech::work_values(plan.framing, front.filters)) {}

  speech::CepstralPlan plan;
  std::vector<float> samples;
  cpu::Aligned<double> work;
};

}  // namespace

class Extractor::Parts {
 public:
  Parts(const speaker::FrontEnd& front, Means means) : front_(front), means_(std::move(means)) {}

  Analysis analyse(std::size_t rate, const ReadSamples& read) {
    if (!at_rate_ || at_rate_->plan.rate != rate) at_rate_.emplace(front_, rate);
    record_frames(read);
    speech::detect_speech(front_, routines_, energies_, labels_);
    if (labels_.empty()) return {0, fmt::format("it is shorter than one frame of {} ms", front_.window_ms)};
    const auto rows = static_cast<std::uint64_t>(std::count(labels_.begin(), labels_.end(), true));
    if (labels_.size() == 1 && (rows == 0 || front_.normalise)) return {0, "it is only one frame long"};
    if (rows == 0) return {0, "it is silent: no frame holds speech"};
    if (!front_.normalise) return {rows};
    if (rows == 1) return {0, "it has only one frame of speech, which is too short to normalise"};
    measure_columns(static_cast<double>(rows));
    for (std::size_t column = 0; column < columns_; ++column) {
      if (std::isfinite(scales_[column])) continue;
      return {0, fmt::format("column {} of its features is constant, so it cannot be normalised", column)};
    }
    return {rows};
  }

  const std::vector<bool>& labels() const { return labels_; }

  void give_rows(const std::function<void(std::span<const double>)>& take) {
    maker_.make(statics_, labels_, [&](std::span<double> rows) {
      for (std::size_t first = 0; front_.normalise && first < rows.size(); first += columns_) {
        for (std::size_t i = 0; i < columns_; ++i)
          rows[first + i] = (rows[first + i] - centres_[i]) * scales_[i];
      }
      take(rows);
    });
  }

 private:
  void record_frames(const ReadSamples& read) {
    statics_.clear();
    energies_.clear();
    const speech::CepstralPlan& plan = at_rate_->plan;
    const std::span samples(at_rate_->samples);
    const std::size_t overlap = plan.framing.window - plan.framing.shift;
    speech::FrameRun run{.samples = samples.data(),
                         .work = at_rate_->work.data(),
                         .statics = run_statics_.data(),
                         .energies = run_energies_.data()};
    for (std::size_t held = 0;; held = overlap) {
      means_.check_cancelled();
      held += read(samples.subspan(held));
      run.frames = plan.framing.frames(held);
      routines_.cepstra(plan, run);
      statics_.append({run.statics, run.frames * plan.columns});
      energies_.append({run.energies, run.frames});
      if (held < samples.size()) return;
      std::copy(samples.end() - static_cast<std::ptrdiff_t>(overlap), samples.end(), samples.begin());
    }
  }

  /// Sums are taken about the first row, so that they do not cancel and a constant column gives exactly 0.
  void measure_columns(double count) {
    centres_.clear();
    std::vector<double> sums(columns_), squares(columns_);
    maker_.make(statics_, labels_, [&](std::span<const double> rows) {
      if (centres_.empty()) centres_.assign(rows.data(), rows.data() + columns_);
      for (std::size_t first = 0; first < rows.size(); first += columns_) {
        for (std::size_t i = 0; i < columns_; ++i) {
          const double distance = rows[first + i] - centres_[i];
          sums[i] += distance;
          squares[i] += distance * distance;
        }
      }
    });
    for (std::size_t i = 0; i < columns_; ++i) {
      const double shift = sums[i] / count;
      centres_[i] += shift;
      scales_[i] = 1 / std::sqrt(squares[i] / count - shift * shift);
    }
  }

  const speaker::FrontEnd& front_;
  Means means_;
  const speech::LaneRoutines& routines_ = speech::lane_routines();
  std::size_t columns_ = feature_columns(front_);
  std::optional<AtOneRate> at_rate_;
  std::vector<double> run_statics_ = std::vector<double>(frames_in_run * speech::static_columns(front_));
  std::array<double, frames_in_run> run_energies_{};
  speech::Tape statics_{speech::static_columns(front_), means_};
  speech::Tape energies_{1, means_};
  std::vector<bool> labels_;
  speech::RowMaker maker_{front_};
  std::vector<double> centres_;
  std::vector<double> scales_ = std::vector<double>(columns_);
};

std::uint64_t Extractor::frame_bytes(const speaker::FrontEnd& front) {
  return (speech::static_columns(front) + 1) * sizeof(double);
}

std::uint64_t Extractor::working_bytes(const speaker::FrontEnd& front, std::size_t rate,
                                       std::uint64_t frames) {
  const Framing framing(front, rate);
  const std::uint64_t labels = 2 * (frames / 8);  // With a copy while they grow.
  return speech::CepstralPlan::bytes(front, framing) + samples_in_run(framing) * sizeof(float) +
         speech::work_values(framing, front.filters) * sizeof(double) + frames_in_run * frame_bytes(front) +
         speech::RowMaker::bytes(front) + labels;
}

Extractor::Extractor(const speaker::FrontEnd& front, Means means)
    : parts_(std::make_unique<Parts>(front, std::move(means))) {}
Extractor::~Extractor() = default;

Extractor::Analysis Extractor::analyse(std::size_t rate, const ReadSamples& read) {
  return parts_->analyse(rate, read);
}

const std::vector<bool>& Extractor::labels() const { return parts_->labels(); }

void Extractor::give_rows(const std::function<void(std::span<const double>)>& take) {
  parts_->give_rows(take);
}

}  // namespace mixtide::algorithms
