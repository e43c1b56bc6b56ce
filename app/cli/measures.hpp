#pragma once

#include <mixtide/evaluation.hpp>

#include "figures.hpp"
#include "parser.hpp"

namespace mixtide::cli {

/// --p-target, --cost-miss and --cost-false-alarm.
void declare_costs(Parser& parser, speaker::EvaluateOptions& options);

/// Fractions for scripts and percentages for people. Keys of the evaluation file begin with "eval_". Of a
/// file without both kinds of trial, just the counts.
void add_measures(Figures& figures, const speaker::Evaluation& evaluation);

}  // namespace mixtide::cli
