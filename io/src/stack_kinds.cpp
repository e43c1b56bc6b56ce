// The two kinds of stack: what their datasets are called, and what an item is.
#include <mixtide/io/speaker_file.hpp>
#include <mixtide/io/statistics_file.hpp>

#include "stack_form.hpp"

namespace mixtide::io {
namespace {

StackFile::Form statistics_form() {
  return {
      statistics_kind, "stats", "keys", {{"log_likelihood", 0}, {"zeroth", 1}, {"first", 2}, {"second", 2}}};
}

StackFile::Form speakers_form() {
  return {speakers_kind, "enroll", "names", {{"weights", 1}, {"means", 2}, {"covariances", 2}}};
}

}  // namespace

void write_statistics(engine::Context& context, const StackSpec& spec,
                      const std::function<void(const StatisticsSink&)>& produce) {
  statistics_form().write(context, spec, [&](const StackFile::Form::Sink& sink) {
    produce([&](std::uint64_t sample, const Statistics& one) {
      sink(sample, static_cast<std::int64_t>(one.rows),
           {std::span(&one.log_likelihood, 1), one.zeroth, one.first.values, one.second.values});
    });
  });
}

StatisticsFile::StatisticsFile(const std::filesystem::path& path) : StackFile(path, statistics_form()) {}

Statistics StatisticsFile::statistics(std::uint64_t sample) const {
  const Matrix zeros(header().components, header().columns);
  Statistics one{static_cast<std::uint64_t>(std::max<std::int64_t>(rows(sample), 0)), 0,
                 std::vector<double>(zeros.rows), zeros, zeros};
  read(0, sample, {&one.log_likelihood, 1});
  read(1, sample, one.zeroth);
  read(2, sample, one.first.values);
  read(3, sample, one.second.values);
  return one;
}

void write_speakers(engine::Context& context, const StackSpec& spec,
                    const std::function<void(const SpeakerSink&)>& produce) {
  StackSpec diagonal = spec;
  diagonal.header.provenance["covariance"] = "diag";
  speakers_form().write(context, diagonal, [&](const StackFile::Form::Sink& sink) {
    produce([&](std::uint64_t speaker, const GmmModel& model, std::int64_t rows) {
      sink(speaker, rows, {model.weights, model.means.values, model.covariances.values});
    });
  });
}

SpeakerFile::SpeakerFile(const std::filesystem::path& path) : StackFile(path, speakers_form()) {}

GmmModel SpeakerFile::model(std::uint64_t speaker) const {
  const Matrix zeros(header().components, header().columns);
  GmmModel one{std::vector<double>(zeros.rows), zeros, zeros};
  read(0, speaker, one.weights);
  read_means(speaker, one.means.values);
  read(2, speaker, one.covariances.values);
  return one;
}

void SpeakerFile::read_means(std::uint64_t speaker, std::span<double> means) const {
  read(1, speaker, means);
}

}  // namespace mixtide::io
