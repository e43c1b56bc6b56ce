#pragma once

#include <algorithm>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <mixtide/model_forms.hpp>

#include "command.hpp"

/// Groups of options that several commands take.
namespace mixtide::cli {

template <class Value>
using Choices = std::vector<std::pair<std::string, Value>>;

/// For an enumeration with these names.
template <class Value>
Choices<Value> named_choices(std::span<const char* const> names) {
  Choices<Value> choices;
  for (const char* name : names) choices.emplace_back(name, static_cast<Value>(choices.size()));
  return choices;
}

/// What a command does with rows of features.
enum class RowUse { none, plain, weighted };

/// Memory, threads, device, and ways to see the plan.
void declare_running(Parser& parser, Settings& settings);
/// INPUT... and how to read it; then its view, if the command reads rows, and declare_running().
void declare_input_and_running(Parser& parser, Settings& settings, RowUse use = RowUse::plain);
void declare_patience(Parser& parser, std::size_t& patience);

void declare_on_error(Parser& parser, OnError& on_error);
void declare_update(Parser& parser, Option option, Update& update);
void declare_checkpoints(Parser& parser, CheckpointOptions& options);

inline const Choices<Precision> precisions{{"single", Precision::float32}, {"double", Precision::float64}};

/// Throws a UsageError that lists `methods` unless `text` could be a file.
std::filesystem::path start_file(const std::string& text, const std::vector<std::string>& methods);

/// Declares what k-means and mixtures share. The first of `methods` is the default start; if --init names a
/// file instead, that becomes `start`.
template <class Options, class Method>
void declare_training(Parser& parser, Options& options, std::filesystem::path& start,
                      const Choices<Method>& methods, const std::string& tolerance_help) {
  std::vector<std::string> names;
  std::string listed;
  for (const auto& method : methods) listed += names.emplace_back(method.first) + "|";

  parser.section("Training");
  parser.count({"components,k", "K", "How many; optional when --init is a file"}, options.components,
               {1, limits::components});
  parser.add({"init", listed + "FILE", "How to start; FILE is a model or a K x D array", names.front()},
             [&start, &options, methods, names](const std::string& /*flag*/, const std::string& text) {
               const auto name = std::find(names.begin(), names.end(), lower_case(text));
               if (name == names.end()) {
                 start = start_file(text, names);
               } else {
                 start.clear();
                 options.init = methods[name - names.begin()].second;
               }
             });
  parser.count({"iterations", "N", "At most this many updates"}, options.iterations);
  parser.number({"tolerance", "T", tolerance_help + "; 0 runs all iterations"}, options.tolerance);
  Choices<Starved> remedies{{"reseed", Starved::reseed}, {"keep", Starved::keep}};
  if (std::is_same_v<Options, KMeansOptions>) remedies.emplace_back("farthest", Starved::farthest);
  parser.choice({"starved", "", "What becomes of a component without rows"}, options.starved, remedies);
  parser.add({"no-relocate", "", "After seeding, do not move the least useful components to better places"},
             [&options](const std::string& flag, const std::string& text) {
               options.relocate = !parse_switch(flag, text);
             });
  parser.count({"batch-rows", "N", "Train online: update after each batch of N rows", "after each pass"},
               options.batch_rows, {1, limits::rows});
  parser.count({"restarts", "N", "Train from this many starts and keep the best"}, options.restarts,
               {1, limits::restarts});
  parser.count({"seed", "N", "For all random choices"}, options.seed);
}

/// All options that decide a mixture.
void declare_mixture(Parser& parser, GmmOptions& options, std::filesystem::path& start);
/// Unless `start` is empty.
void load_mixture_start(Session& session, const std::filesystem::path& start, GmmOptions& options);
/// -o and the checkpoints beside it.
void declare_model_output(Parser& parser, RunOptions& run);

/// Throws UsageError unless there is an output or a dry run. `what` completes "give ...".
void require_output(const Settings& settings, const std::string& what);

/// Throws UsageError if a training command lacks its output, or both -k and a start file, or restarts from a
/// file.
void require_training_options(const Settings& settings, std::size_t components, std::size_t restarts);

}  // namespace mixtide::cli
