#pragma once

#include <memory>

#include <mixtide/mixtide.hpp>

#include "figures.hpp"
#include "parser.hpp"

namespace mixtide::cli {

/// What commands have in common. The parser fills in the parts that a command declares.
struct Settings {
  SessionOptions session{.memory_scope = MemoryScope::process};
  RunOptions run;
  Files files;
};

/// To add a command, write one of these in a file of its own and list it in the table in program.cpp.
class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Parser& parser, Settings& settings) = 0;
  /// Throws UsageError for options that do not go together. Reads no files.
  virtual void check(const Settings& /*settings*/) const {}
  /// Whether it has a use for --labels beyond a view.
  virtual bool uses_labels() const { return false; }
  /// On every rank. Anything that could fail on one rank alone must go through the session.
  virtual Figures run(Session& session, Settings& settings) = 0;
};

std::unique_ptr<Command> make_mock_command();
std::unique_ptr<Command> make_scan_command();
std::unique_ptr<Command> make_features_command();
std::unique_ptr<Command> make_kmeans_command();
std::unique_ptr<Command> make_gmm_command();
std::unique_ptr<Command> make_predict_command();
std::unique_ptr<Command> make_sample_command();
std::unique_ptr<Command> make_stats_command();
std::unique_ptr<Command> make_enroll_command();
std::unique_ptr<Command> make_score_command();
std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_evaluate_command();
std::unique_ptr<Command> make_split_command();
std::unique_ptr<Command> make_select_command();
std::unique_ptr<Command> make_importance_command();
std::unique_ptr<Command> make_info_command();
std::unique_ptr<Command> make_convert_command();
std::unique_ptr<Command> make_doctor_command();

}  // namespace mixtide::cli
