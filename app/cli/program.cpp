#include "program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <new>
#include <system_error>

#include <mixtide/engine/communicator.hpp>
#include <mixtide/engine/stall.hpp>

#include "class_figures.hpp"
#include "command.hpp"
#include "display.hpp"
#include "submit/submit.hpp"
#include "values.hpp"

namespace mixtide::cli {
namespace {

struct CommandEntry {
  std::string_view name;
  std::string_view usage;
  std::string_view summary;
  std::string_view example;
  std::unique_ptr<Command> (*make)();  ///< Null for submit, which runs no session.
};

constexpr std::array commands{
    CommandEntry{"mock", "DIR", "Write a seeded mock speaker data set", "data --speakers 20",
                 make_mock_command},
    CommandEntry{"scan", "INPUT...", "Describe data from its headers", "data/train.csv --stats",
                 make_scan_command},
    CommandEntry{"features", "INPUT... -o DIR", "Turn audio into cepstral features",
                 "audio/train.csv --sample-rate 8000 -o features", make_features_command},
    CommandEntry{"kmeans", "INPUT... -k K -o MODEL", "Train k-means", "data/train.csv -k 64 -o centroids.h5",
                 make_kmeans_command},
    CommandEntry{"gmm", "INPUT... -k K -o MODEL", "Train a Gaussian mixture",
                 "data/train.csv -k 256 --memory 512M -o ubm.h5", make_gmm_command},
    CommandEntry{"predict", "MODEL INPUT...", "Score data with a model",
                 "ubm.h5 data/probe.csv --posteriors 5 -o scores.h5", make_predict_command},
    CommandEntry{"sample", "MODEL -n N -o OUT.h5", "Draw rows from a mixture", "ubm.h5 -n 1000000 -o rows.h5",
                 make_sample_command},
    CommandEntry{"stats", "MODEL INPUT... -o OUT.h5", "Write each sample's statistics under a mixture",
                 "ubm.h5 data/probe.csv -o probe-stats.h5", make_stats_command},
    CommandEntry{"enroll", "UBM INPUT... -o SPEAKERS.h5", "Adapt one model for each speaker",
                 "ubm.h5 data/enroll.csv -o speakers.h5", make_enroll_command},
    CommandEntry{"score", "UBM SPEAKERS.h5 INPUT... -o SCORES.csv", "Score probes against speakers",
                 "ubm.h5 speakers.h5 data/probe.csv -o scores.csv", make_score_command},
    CommandEntry{"run", "--protocol DIR (--audio ROOT | --features ROOT) -o DIR",
                 "Run a whole speaker experiment",
                 "--recipe gmm-default --protocol data --audio data --set ubm.components=512 -o out",
                 make_run_command},
    CommandEntry{"evaluate", "SCORES.csv", "Measure the error rates of scored trials",
                 "scores-dev.csv --eval scores-eval.csv", make_evaluate_command},
    CommandEntry{"split", "INPUT... --holdout F --train A.h5 --test B.h5",
                 "Write a training part and a hold-out",
                 "rows.h5 --holdout 0.5 --shuffle --train train.h5 --test test.h5", make_split_command},
    CommandEntry{"select", "INPUT... -k 8,16,32 -o DIR", "Search for the best mixture",
                 "data/train.csv -k 8,16,32 --covariance diag,full --criterion bic -o search",
                 make_select_command},
    CommandEntry{"importance", "MODEL INPUT... -o DIR", "Rank features by permutation importance",
                 "ubm.h5 data/probe.csv --repeats 5 -o importance", make_importance_command},
    CommandEntry{"info", "FILE", "Describe a model, speakers or statistics", "ubm.h5", make_info_command},
    CommandEntry{"convert", "INPUT... -o OUT",
                 "Convert models, speakers or statistics to or from Bob's and Kaldi's files",
                 "ubm.h5 --to bob -o bob-ubm.h5", make_convert_command},
    CommandEntry{"submit", "--scheduler sge|slurm [OPTIONS] -- COMMAND", "Run a command as a batch job",
                 "--scheduler slurm --slots 64 --time-limit 24h -- gmm train.csv -k 2048 -o ubm.h5", nullptr},
    CommandEntry{"doctor", "", "Check the CPU, MPI, limits, GPUs and NCCL", "--json", make_doctor_command},
};

std::string overview() {
  std::string text =
      "Train k-means and Gaussian mixtures on data larger than memory, alone or under mpirun.\n\n"
      "Usage: mixtide COMMAND [OPTIONS]\n\n";
  for (const CommandEntry& entry : commands) text += fmt::format("  {:<12}{}\n", entry.name, entry.summary);
  return text +
         "\n'mixtide COMMAND --help' lists a command's options; 'mixtide --version' prints the version.\n\n"
         "Example:\n  mixtide mock data\n  mpirun -np 2 mixtide gmm data/train.csv -k 64 -o ubm.h5\n";
}

const CommandEntry& find_command(const std::string& name) {
  std::vector<std::string> names{"--help", "--version"};
  for (const CommandEntry& entry : commands) {
    if (entry.name == name) return entry;
    names.emplace_back(entry.name);
  }
  throw UsageError(fmt::format("unknown command '{}'.{}", name, suggestion(name, names)));
}

std::string help(const CommandEntry& entry, const Parser& parser) {
  return fmt::format("{0}.\n\nUsage: mixtide {1} {2} [OPTIONS]\n{3}\nExample:\n  mixtide {1} {4}\n",
                     entry.summary, entry.name, entry.usage, parser.help(), entry.example);
}

/// mpirun exits with 1 after bad input and after losing a node. This file tells a job script which it was.
void write_status_file(int status) {
  if (const char* file = std::getenv("MIXTIDE_STATUS_FILE")) std::ofstream(file) << status << '\n';
}

void write_results(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output: " + std::generic_category().message(errno));
  }
}

/// MPI starts before the command line is parsed, and a rank can freeze then too.
double peek_at_stall_timeout(const std::vector<std::string>& arguments) {
  const std::string flag = "--stall-timeout";
  for (auto word = arguments.begin(); word != arguments.end() && *word != "--"; ++word) {
    const bool joined = word->starts_with(flag + "=");
    if (!joined && (*word != flag || word + 1 == arguments.end())) continue;
    try {
      return std::max(parse_duration(flag, joined ? word->substr(flag.size() + 1) : word[1]), 1.0);
    } catch (const UsageError&) {
      break;  // The parser will report it.
    }
  }
  return SessionOptions().stall_timeout;
}

class Program {
 public:
  explicit Program(const std::stop_token& stop) {
    settings_.run.stop = stop;
    settings_.run.observer = &display_;
  }

  int run(const std::vector<std::string>& arguments) {
    int status = done;
    try {
      world_.duplicate().together([&] {
        const std::string results = dispatch(arguments);
        display_.clear();
        if (world_.is_root()) write_results(results);
      });
    } catch (const Stopped& error) {
      status = complain(stopped, error.what());
    } catch (const UsageError& error) {
      status = complain(wrong_usage, fmt::format("{}\nSee '{} --help'.", error.what(), invoked_));
    } catch (const std::bad_alloc&) {
      status =
          complain(failed,
                   "the system refused more memory. Set --memory below what is free, use fewer --threads, "
                   "or raise the process's limit (ulimit -v, h_vmem).");
    } catch (const std::exception& error) {
      status = complain(failed, error.what());
    }
    // A launcher kills the other ranks once one fails, so none may leave before the first has printed.
    status = static_cast<int>(world_.max(status));
    if (world_.is_root()) write_status_file(status);
    return status;
  }

 private:
  /// Returns what belongs on standard output.
  std::string dispatch(const std::vector<std::string>& arguments) {
    if (arguments.empty()) throw UsageError("a command is missing");
    const std::string& first = arguments.front();
    if (first == "--version") return fmt::format("mixtide {}\n", version());
    if (first == "help" && arguments.size() > 1) return run_command(find_command(arguments[1]), {"--help"});
    if (first == "--help" || first == "-h" || first == "help") return overview();
    return run_command(find_command(first), {arguments.begin() + 1, arguments.end()});
  }

  /// Returns false if the arguments ask for help.
  bool parse(Command& command, Parser& parser, const std::vector<std::string>& arguments) {
    command.declare(parser, settings_);
    parser.section("Output");
    parser.flag("json", "Print the results as one JSON object", json_);
    parser.flag("quiet", "Show no progress; only warnings and errors", quiet_);
    parser.flag("verbose", "Show more detail", verbose_);
    if (!parser.parse(arguments)) return false;
    if (quiet_ && verbose_) throw UsageError("--quiet and --verbose contradict each other");
    command.check(settings_);
    if (!command.uses_labels() && has_idle_labels(settings_.files))
      throw UsageError("--labels would be ignored here, except with --stratify or --holdout-by label");
    return true;
  }

  std::string run_command(const CommandEntry& entry, const std::vector<std::string>& arguments) {
    invoked_ = fmt::format("mixtide {}", entry.name);
    if (entry.make == nullptr) return run_submit(entry, arguments);
    const std::unique_ptr<Command> command = entry.make();
    Parser parser;
    if (!parse(*command, parser, arguments)) return help(entry, parser);
    if (quiet_ || verbose_) display_.show_from(quiet_ ? Severity::warning : Severity::detail);

    Session session(settings_.session);
    const Figures figures = command->run(session, settings_);
    return json_ ? figures.json() : figures.text();
  }

  std::string run_submit(const CommandEntry& entry, const std::vector<std::string>& arguments) {
    Submission submission;
    Parser own;
    declare_submission(own, submission);
    const auto dashes = std::ranges::find(arguments, "--");
    const auto help_flag = [](const std::string& word) { return word == "--help" || word == "-h"; };
    if (std::any_of(arguments.begin(), dashes, help_flag)) return help(entry, own);
    std::vector<std::string> words(dashes + (dashes == arguments.end() ? 0 : 1), arguments.end());
    if (!words.empty() && std::filesystem::path(words.front()).filename() == "mixtide")
      words.erase(words.begin());
    if (words.empty()) throw UsageError("the command to run is missing: put it after --");
    own.parse({arguments.begin(), dashes});
    if (world_.size() > 1) throw UsageError("run submit without mpirun; the job starts its own ranks");

    const CommandEntry& inner = find_command(words.front());
    if (inner.make == nullptr) throw UsageError("a job cannot be another submit");
    const std::unique_ptr<Command> command = inner.make();
    Parser parser;
    invoked_ = fmt::format("mixtide {}", inner.name);
    if (!parse(*command, parser, {words.begin() + 1, words.end()})) return help(inner, parser);
    invoked_ = "mixtide submit";
    // No error, since an earlier job may yet write it.
    for (const std::filesystem::path& input : settings_.files.paths) {
      if (std::error_code ignored; !std::filesystem::exists(input, ignored)) {
        display_.message(Severity::warning, fmt::format("{} does not exist here and now", input.string()));
      }
    }
    const bool resumes =
        inner.name == "features" ||
        (parser.takes("checkpoint-every") && settings_.run.checkpoint.when != CheckpointOptions::When::never);
    return submit(submission, {std::move(words), parser.takes("threads"), resumes});
  }

  Status complain(Status status, std::string_view message) {
    display_.clear();
    screen_.write(fmt::format("mixtide: {}{}\n", status == stopped ? "" : "error: ", message));
    return status;
  }

  engine::Communicator world_ = engine::Communicator::world();
  Screen screen_ = world_.is_root() ? standard_error() : Screen();
  Display display_{screen_};
  Settings settings_;
  std::string invoked_ = "mixtide";
  bool json_ = false;
  bool quiet_ = false;
  bool verbose_ = false;
};

}  // namespace

int run_program(const std::vector<std::string>& arguments, const std::stop_token& stop) {
  // Static, and made before MPI starts, so that it lasts until MPI has ended.
  static const engine::StallWatch watch(peek_at_stall_timeout(arguments));
  return Program(stop).run(arguments);
}

}  // namespace mixtide::cli
