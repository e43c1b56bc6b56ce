#include "results.hpp"

#include <fmt/format.h>

#include <cmath>

#include <mixtide/io/names.hpp>
#include <mixtide/io/selection_report.hpp>
#include <mixtide/model_forms.hpp>

#include "../graph_call.hpp"

namespace mixtide::app {
namespace {

std::string trial_cell(double value) { return std::isnan(value) ? "" : fmt::to_string(value); }

std::string trial_line(const Grid& grid, const Selection& selection, const TrialRecord& record) {
  const FitOrder order = grid.order(record.trial);
  const Candidate& candidate = selection.candidates[order.candidate];
  const bool pruned = record.pruned || (order.resample && candidate.pruned);
  return fmt::format(
      "{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}\n", record.trial, candidate.components,
      forms::name_of(candidate.covariance),
      trial_cell(candidate.variance_floor.value_or(TrialRecord::unmeasured)), grid.seed(order.start),
      grid.restart(order.start), order.resample ? fmt::to_string(*order.resample) : "",
      record.failed() ? "failed" : (pruned ? "pruned" : "complete"),
      trial_cell(record.score(grid.criterion())),
      record.failed() ? ",,"
                      : fmt::format("{},{},{:d}", record.iterations, record.best_iteration, record.converged),
      trial_cell(record.log_likelihood), trial_cell(record.bic), trial_cell(record.aic),
      trial_cell(record.holdout), trial_cell(record.auc), trial_cell(record.accuracy),
      trial_cell(record.log_loss), io::csv_cell(record.error));
}

std::string interval_meaning(const Grid& grid) {
  if (grid.options().folds > 0)
    return "Dots are means over the folds; bars are their 95 % confidence intervals.";
  if (grid.options().bootstrap > 0)
    return "Dots are means over the resamples; bars are 95 % confidence intervals from their spread.";
  return "Bars are 95 % confidence intervals from the spread of the rows. Differences between candidates are "
         "known better, since all see the same rows.";
}

std::string series_name(const Candidate& candidate) {
  return forms::name_of(candidate.covariance) +
         (candidate.variance_floor ? ", floor " + floor_name(candidate.variance_floor) : "");
}

}  // namespace

void write_trial_table(const Grid& grid, const Selection& selection, const Ledger& ledger,
                       const io::OutputFile& file) {
  file.write_in_pieces([&](const io::OutputFile::Append& append) {
    std::string lines =
        "trial,components,covariance,variance_floor,seed,restart,resample,status,score,iterations,best_"
        "iteration,"
        "converged,log_likelihood,bic,aic,holdout_log_likelihood,auc,accuracy,log_loss,error\n";
    ledger.for_each([&](const TrialRecord& record) {
      lines += trial_line(grid, selection, record);
      if (lines.size() > 1 << 16) append(std::exchange(lines, ""));
    });
    append(lines);
  });
}

void write_selection_page(const TrialSetting& setting, const Selection& selection,
                          const std::string& first_error, const io::OutputFile& file) {
  constexpr std::array titles{"BIC", "AIC", "Hold-out log-likelihood", "AUC"};
  const Grid& grid = setting.grid;
  const engine::Catalog& catalog = setting.data.catalog();
  const std::optional<engine::View>& holdout = setting.data.parts().holdout;
  io::SelectionReport report{.title = setting.data.name(),
                             .version = std::string(version()),
                             .facts = {{"Rows", fmt::to_string(catalog.rows())},
                                       {"Columns", fmt::to_string(catalog.columns())},
                                       {"Starts", fmt::to_string(grid.starts())}},
                             .criterion = titles.at(static_cast<std::size_t>(grid.criterion())),
                             .lower_is_better = grid.merit(1) < 0,
                             .intervals = interval_meaning(grid),
                             .best = selection.best,
                             .fits = selection.fits,
                             .failed_fits = selection.failed_fits,
                             .first_error = first_error};
  if (grid.resamples() > 0) report.facts.push_back({"Resamples", setting.resamples.description()});
  if (holdout) report.facts.push_back({"Held out", counted(holdout->catalog().rows(), "row")});
  if (grid.per_label())
    report.facts.push_back({"Labels", fmt::to_string(setting.resamples.classes().size())});
  for (const Candidate& one : selection.candidates) {
    report.candidates.push_back({one.components, series_name(one), one.score, one.low, one.high, one.judged,
                                 one.failed_fits, one.pruned});
  }
  io::write_report(report, file);
}

std::string describe_candidate(const Candidate& candidate) {
  return fmt::format("{}, {}", counted(candidate.components, "component"), series_name(candidate));
}

}  // namespace mixtide::app
