#include "features_worker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace mixtide::app {
namespace {

class SpillOnDisk final : public algorithms::Spill {
 public:
  explicit SpillOnDisk(const io::FeatureFolder& folder) : file_(folder.scratch()) {}
  void write(std::uint64_t offset, std::span<const std::byte> bytes) override { file_->write(offset, bytes); }
  void read(std::uint64_t offset, std::span<std::byte> bytes) override { file_->read(offset, bytes); }

 private:
  std::unique_ptr<io::ScratchFile> file_;
};

}  // namespace

algorithms::Framing FeatureJob::framing(const io::Recording& recording) const try {
  return {options.front_end, recording.rate()};
} catch (const Error& error) {
  throw io::BadRecording(error.what());
}

void FeatureJob::tolerate(std::size_t recording, const io::BadRecording& cause) const {
  if (on_error == OnError::skip) return;
  throw Error(fmt::format("{}: {}{}{}", recordings->path(recording).string(), cause.what(),
                          recordings->provenance(recording),
                          recordings->size() > 1 ? ". --on-error skip leaves out bad recordings." : ""));
}

FeatureWorker::FeatureWorker(const engine::Context& context, const FeatureJob& job,
                             std::uint64_t frames_in_memory)
    : job_(job),
      extractor_(job.options.front_end,
                 {frames_in_memory, [&job] { return std::make_unique<SpillOnDisk>(*job.features); },
                  [&context] { context.check_cancelled(); }}) {}

FeatureWorker::Outcome FeatureWorker::process(std::size_t recording) {
  Due due{job_.recordings->name(recording)};
  Outcome outcome;
  bool bad = false;
  try {
    job_.recordings->open(recording, [&](io::Recording& audio) {
      job_.framing(audio);
      outcome = look_for(due, [&](const std::string& settings) { return audio.fingerprint(settings); });
      outcome.seconds = audio.seconds();
      if (!due.features && !due.labels) return;
      const algorithms::Extractor::Analysis analysis =
          extractor_.analyse(audio.rate(), [&](std::span<float> out) { return audio.read(out); });
      outcome.rows = analysis.rows;
      outcome.skipped = analysis.why_none;
    });
  } catch (const io::BadRecording& cause) {
    job_.tolerate(recording, cause);
    bad = true;
    // No recording has this fingerprint, so each run tries it again.
    outcome = look_for(due, [&](const std::string& settings) { return settings + ": " + cause.what(); });
    outcome.skipped = cause.what();
  }
  if (due.labels) {
    const std::vector<bool> none;
    write_labels(due, outcome, bad ? none : extractor_.labels());
  }
  if (due.features) write_features(due, outcome);
  return outcome;
}

FeatureWorker::Outcome FeatureWorker::look_for(Due& due, const Fingerprint& fingerprint) const {
  if (job_.labels) {
    due.labels_fingerprint = fingerprint(job_.front_end + " labels");
    due.labels = !job_.labels->find(due.name, due.labels_fingerprint);
  }
  due.features_fingerprint =
      fingerprint(job_.front_end + (job_.options.type == ValueType::float32 ? " float32" : " float64"));
  const auto finished = job_.features->find(due.name, due.features_fingerprint);
  due.features = !finished;
  return finished ? Outcome{finished->rows, finished->skipped, true} : Outcome();
}

void FeatureWorker::write_features(const Due& due, const Outcome& outcome) {
  const bool narrow = job_.options.type == ValueType::float32;
  const io::FeatureHeader header{due.features_fingerprint,
                                 job_.front_end,
                                 outcome.skipped,
                                 narrow ? io::FeatureHeader::Type::float32 : io::FeatureHeader::Type::float64,
                                 {outcome.rows, algorithms::feature_columns(job_.options.front_end)}};
  job_.features->write(due.name, header, [&](const io::FeatureFolder::Append& append) {
    std::vector<float> narrowed;
    extractor_.give_rows([&](std::span<const double> rows) {
      if (!narrow) return append(std::as_bytes(rows));
      narrowed.assign(rows.begin(), rows.end());
      append(std::as_bytes(std::span(narrowed)));
    });
  });
}

void FeatureWorker::write_labels(const Due& due, const Outcome& outcome,
                                 const std::vector<bool>& labels) const {
  const io::FeatureHeader header{due.labels_fingerprint,
                                 job_.front_end,
                                 outcome.skipped,
                                 io::FeatureHeader::Type::int64,
                                 {labels.size()}};
  job_.labels->write(due.name, header, [&](const io::FeatureFolder::Append& append) {
    std::vector<std::int64_t> piece;
    for (auto next = labels.begin(); next != labels.end();) {
      const auto end = next + std::min<std::ptrdiff_t>(labels.end() - next, 4096);
      piece.assign(std::exchange(next, end), end);
      append(std::as_bytes(std::span(piece)));
    }
  });
}

}  // namespace mixtide::app
