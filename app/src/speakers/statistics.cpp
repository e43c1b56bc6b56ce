#include <mixtide/engine/tasks.hpp>

#include "calls.hpp"
#include "speaker_call.hpp"

namespace mixtide::speaker {

Prediction collect_statistics(Session& session, const GmmModel& ubm, const Files& features,
                              const StatisticsOptions& options, const RunOptions& run) {
  if (run.output.empty() && !run.dry_run) throw UsageError("-o is missing: give the file for the statistics");
  const app::Background background(ubm, options.precision, run);
  app::SpeakerCall call({app::Resources::of(session)}, background, features, run, {});
  engine::ExactSums log_likelihood(1);

  const auto prepare = [&](engine::Context& context) {
    call.utterances().require_features("stats");
    return engine::Needs{{"statistics to write", 0, algorithms::SampleSums::bytes(background.model)},
                         io::shared_writing_need(context.ranks().size())};
  };
  const auto work = [&](engine::Context& context) {
    const app::Utterances& samples = call.utterances();
    io::StackSpec spec{run.output, background.header(samples.size(), samples.front_end()),
                       [&](std::uint64_t sample) {
                         io::Caption caption{samples.key(sample), samples.label(sample)};
                         for (const std::string& column : samples.columns())
                           caption.cells.push_back(samples.cell(sample, column));
                         return caption;
                       }};
    spec.header.cell_names = samples.columns();
    spec.header.provenance.merge(samples.provenance());
    io::write_statistics(context, spec, [&](const io::StatisticsSink& sink) {
      engine::run_tasks(
          context, {"stats", "samples", samples.size(), call.threads()},
          [&](std::size_t worker, std::uint64_t task) {
            const auto sample = static_cast<std::uint32_t>(task);
            const Statistics one = call.summer(worker).sum(context, samples, {&sample, 1}).uncentred();
            log_likelihood.add(0, one.log_likelihood);
            sink(task, one);
          });
    });
    log_likelihood.allreduce(context.ranks());
  };
  Report report = call.run({prepare, "stats", work, true});
  const double mean = log_likelihood[0] / static_cast<double>(report.rows);
  return {mean, std::move(report)};
}

}  // namespace mixtide::speaker
