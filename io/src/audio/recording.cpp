#include "audio/recording.hpp"

#include <fmt/format.h>
#include <samplerate.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include <mixtide/engine/stall.hpp>

#include "audio/audio_file.hpp"
#include "retries.hpp"

namespace mixtide::io {
namespace {

template <class Work>
auto reading_audio(const std::filesystem::path& path, const Work& work) {
  const engine::Vigil vigil([&] { return "reading " + path.string(); });
  try {
    return work();
  } catch (const StorageError&) {
    throw;
  } catch (const Error& error) {
    throw BadRecording(error.what());
  }
}

class ChannelReader final : public Recording {
 public:
  ChannelReader(const std::filesystem::path& path, std::size_t channel, std::size_t rate)
      : audio_(File(path)), channel_(channel), rate_(rate > 0 ? rate : audio_.rate()) {
    if (channel >= audio_.channels()) {
      throw Error(fmt::format("it has no channel {}: it has {}, and they are counted from 0", channel,
                              audio_.channels()));
    }
    if (src_is_valid_ratio(ratio()) == 0)
      throw Error(fmt::format("its rate, {} Hz, is too far from --sample-rate {}", audio_.rate(), rate_));
  }

  std::size_t rate() const override { return rate_; }
  double seconds() const override {
    return static_cast<double>(audio_.samples()) / static_cast<double>(audio_.rate());
  }

  /// The bytes tell apart files of one length that an archive gave one time.
  std::string fingerprint(const std::string& settings) const override {
    const File& file = audio_.file();
    const std::string middle = reading_audio(file.path(), [&] { return file.text(file.size() / 2, 4096); });
    const std::string all = fmt::format("{}\n{}\n{}\n{}\n{}\n{}", settings, channel_,
                                        file.path().filename().string(), file.size(), file.stamp(), middle);
    return fmt::format("{:016x}", XXH3_64bits(all.data(), all.size()));
  }

  std::size_t read(std::span<float> out) override {
    return reading_audio(audio_.file().path(), [&] {
      const std::size_t count = rate_ == audio_.rate() ? read_channel(out) : resample(out);
      if (count < out.size() && audio_.file().changed())
        throw StorageError("it changed while it was read; run again once nothing writes to it");
      return count;
    });
  }

 private:
  static constexpr std::size_t piece = 1 << 14;

  double ratio() const { return static_cast<double>(rate_) / static_cast<double>(audio_.rate()); }

  std::size_t read_channel(std::span<float> out) {
    const std::uint64_t first = audio_.position();
    const std::size_t channels = audio_.channels();
    std::size_t done = channels == 1 ? audio_.read(out) : 0;
    while (done < out.size() && audio_.position() < audio_.samples()) {
      interleaved_.resize(std::min(piece, (out.size() - done) * channels));
      const std::size_t count = audio_.read(interleaved_);
      for (std::size_t i = 0; i < count; ++i) out[done++] = interleaved_[i * channels + channel_];
    }
    // The bound leaves the resampler room to overshoot.
    const auto wild = [](float sample) { return !(std::abs(sample) < 1e30F); };
    if (std::count_if(out.data(), out.data() + done, wild) > 0) {
      const auto place = static_cast<std::uint64_t>(std::find_if(out.begin(), out.end(), wild) - out.begin());
      throw Error(fmt::format("sample {} is {}", first + place, out[place] / 32768));
    }
    return done;
  }

  std::size_t resample(std::span<float> out) {
    int error = 0;
    if (!resampler_) resampler_.reset(src_new(SRC_SINC_MEDIUM_QUALITY, 1, &error));
    std::size_t done = 0;
    while (error == 0 && done < out.size()) {
      if (unused_.empty()) {
        original_.resize(piece);
        unused_ = std::span(original_).first(read_channel(original_));
      }
      SRC_DATA step{.data_in = unused_.data(),
                    .data_out = &out[done],
                    .input_frames = static_cast<long>(unused_.size()),
                    .output_frames = static_cast<long>(out.size() - done),
                    .end_of_input = audio_.position() == audio_.samples() ? 1 : 0,
                    .src_ratio = ratio()};
      error = src_process(resampler_.get(), &step);
      unused_ = unused_.subspan(static_cast<std::size_t>(step.input_frames_used));
      done += static_cast<std::size_t>(step.output_frames_gen);
      if (step.end_of_input != 0 && step.input_frames_used == 0 && step.output_frames_gen == 0) break;
    }
    if (error != 0) throw Error(fmt::format("it cannot be resampled: {}", src_strerror(error)));
    return done;
  }

  AudioFile audio_;
  std::size_t channel_;
  std::size_t rate_;
  std::vector<float> interleaved_;
  std::vector<float> original_;
  std::span<float> unused_;  ///< Of original_.
  std::unique_ptr<SRC_STATE, decltype(&src_delete)> resampler_{nullptr, src_delete};
};

}  // namespace

std::unique_ptr<Recording> open_recording(const std::filesystem::path& path, std::size_t channel,
                                          std::size_t rate) {
  return reading_audio(path, [&] { return std::make_unique<ChannelReader>(path, channel, rate); });
}

}  // namespace mixtide::io
