#include "shared_options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <sstream>

#include <mixtide/io/inputs.hpp>

#include "../src/starts.hpp"
#include "view_options.hpp"

namespace mixtide::cli {

void declare_input_and_running(Parser& parser, Settings& settings, RowUse use) {
  const bool reads_rows = use != RowUse::none;
  Files& files = settings.files;
  parser.operands("INPUT", files.paths);
  parser.section(
      "Input (a data file, a folder of them, or a list: one path a line, or CSV with a path column)");
  parser.path({"root", "DIR", "A listed file is DIR/path + EXT", "the list's folder"}, files.root);
  parser.text({"extension", "EXT", "Appended to every listed path"}, files.extension);
  parser.text(
      {"dataset", "NAME", "The array inside each file; * matches many", "the only one, 'array' or 'data'"},
      files.dataset);
  parser.add({"feature-axis", "N", "The axis of each array that holds the features, from 0", "the last"},
             [&files](const std::string& flag, const std::string& text) {
               const bool from_end = text.starts_with('-');
               const auto axis = static_cast<int>(parse_count(flag, text.substr(from_end ? 1 : 0), {0, 2}));
               files.feature_axis = from_end ? -axis : axis;
             });
  const std::vector<std::string> formats = io::input_formats();
  parser.add({"format", "NAME", fmt::format("What INPUT is: {}", fmt::join(formats, ", ")),
              "told from its contents"},
             [&files, formats](const std::string& flag, const std::string& text) {
               files.format = formats[parse_word(flag, text, formats)];
             });
  if (reads_rows)
    parser.flag("by-key", "Listed files lie under their keys, as features stores them", files.by_key);
  if (use == RowUse::weighted) {
    parser.path({"row-weights", "FILE", "One weight for each row of INPUT; weight 2 counts as the row twice",
                 "all 1"},
                files.row_weights);
  }
  if (reads_rows) {
    parser.path(
        {"labels", "FILE", "One label for each row or sample of INPUT; FILE:NAME is a column or an array",
         "a list's label column"},
        files.labels);
  }
  declare_on_error(parser, files.on_error);
  if (reads_rows) declare_view(parser, files.view);
  declare_running(parser, settings);
}

void declare_patience(Parser& parser, std::size_t& patience) {
  parser.count(
      {"patience", "N", "Stop after N updates without a better hold-out score, and keep the best model"},
      patience, {1});
}

void declare_running(Parser& parser, Settings& settings) {
  SessionOptions& session = settings.session;
  parser.section("Running");
  parser.add({"memory", "SIZE", "Cap on each rank's peak resident memory, such as 512M", "half of its share"},
             [&session](const std::string& flag, const std::string& text) {
               session.memory = parse_size(flag, text);
             });
  parser.count({"threads", "N", "Per rank", "its share of the cores"}, session.threads, {1, limits::threads});
  parser.choice({"device", "", "Where to compute"}, session.device,
                {{"auto", DeviceChoice::automatic}, {"cpu", DeviceChoice::cpu}, {"gpu", DeviceChoice::gpu}});
  parser.add(
      {"gpu-memory", "SIZE", "Cap on what each rank takes of each of its cards", "its share of what is free"},
      [&session](const std::string& flag, const std::string& text) {
        session.gpu_memory = parse_size(flag, text);
      });
  parser.add({"time-limit", "TIME", "Stop after this long, such as 23h, with status 75", "none"},
             [&settings](const std::string& flag, const std::string& text) {
               settings.run.time_limit = parse_duration(flag, text);
             });
  parser.add({"stall-timeout", "TIME", "Give up on a rank that is silent or hangs for this long", "10m"},
             [&session](const std::string& flag, const std::string& text) {
               session.stall_timeout = parse_duration(flag, text);
             });
  parser.path({"scratch", "DIR", "A local disk for decoded rows, shortlists and large catalogs",
               "catalogs alone, in ~/.cache"},
              settings.run.scratch);
  parser.flag("dry-run", "Show the plan and its memory; read no rows", settings.run.dry_run);
  parser.path({"graph", "FILE.dot", "Write the task graph"}, settings.run.graph);
  parser.path({"trace", "FILE.json", "Write a timeline for Perfetto"}, settings.run.trace);
}

void declare_checkpoints(Parser& parser, CheckpointOptions& options) {
  parser.add({"checkpoint-every", "TIME|iteration|never",
              "Save to MODEL.checkpoint, from which the same command resumes", "60s"},
             [&options](const std::string& flag, const std::string& text) {
               if (text.find_first_of("0123456789") != std::string::npos) {
                 options.seconds = parse_duration(flag, text);
               } else {
                 const bool never = parse_word(flag, text, {"iteration", "never", "a time such as 60s"}) == 1;
                 options.when =
                     never ? CheckpointOptions::When::never : CheckpointOptions::When::each_iteration;
               }
             });
  parser.flag("fresh", "Discard a checkpoint and start from the beginning", options.fresh);
}

void declare_on_error(Parser& parser, OnError& on_error) {
  parser.choice({"on-error", "", "What a bad sample leads to; skip lists such samples and leaves them out"},
                on_error, {{"fail", OnError::fail}, {"skip", OnError::skip}});
}

void declare_update(Parser& parser, Option option, Update& update) {
  parser.add(std::move(option), [&update](const std::string& flag, const std::string& text) {
    update = {.means = false, .variances = false, .weights = false};
    const std::array parts{&update.means, &update.variances, &update.weights};
    std::istringstream words(text + ",");
    for (std::string word; std::getline(words >> std::ws, word, ',');) {
      *parts.at(parse_word(flag, word, {"means", "variances", "weights"})) = true;
    }
  });
}

void declare_mixture(Parser& parser, GmmOptions& options, std::filesystem::path& start) {
  declare_training<GmmOptions, GmmInit>(
      parser, options, start,
      {{"kmeans", GmmInit::kmeans}, {"split", GmmInit::split}, {"random", GmmInit::random}},
      "Stop when the mean log-likelihood gains less");
  parser.count({"kmeans-iterations", "N", "At most this many k-means updates before EM"},
               options.kmeans_iterations);
  parser.choice({"covariance", "", "The form of the covariances", "diag, or that of a mixture in --init"},
                options.covariance, named_choices<Covariance>(forms::covariance_names));
  parser.add({"variance-floor", "V", "The smallest variance", "1e-6 of each column's"},
             [&options](const std::string& flag, const std::string& text) {
               options.variance_floor = parse_number(flag, text);
             });
  parser.number({"regularization", "V", "Added to each variance"}, options.regularization);
  declare_update(parser, {"update", "LIST", "Which parameters EM changes", "means,variances,weights"},
                 options.update);
  parser.choice({"precision", "", "Arithmetic of the kernels; models are always float64"}, options.precision,
                precisions);
  parser.flag("shortlist", "Approximate EM that scores only each row's remembered candidates",
              options.shortlist);
}

void load_mixture_start(Session& session, const std::filesystem::path& start, GmmOptions& options) {
  if (!start.empty())
    std::visit([&](auto given) { options.init = std::move(given); },
               app::load_mixture_start(session, start, options.covariance));
}

void declare_model_output(Parser& parser, RunOptions& run) {
  parser.path({"output,o", "MODEL", "Where to save the model"}, run.output);
  declare_checkpoints(parser, run.checkpoint);
}

void require_output(const Settings& settings, const std::string& what) {
  if (settings.run.output.empty() && !settings.run.dry_run) throw UsageError("-o is missing: give " + what);
}

std::filesystem::path start_file(const std::string& text, const std::vector<std::string>& methods) {
  // The spelling alone decides, because ranks may see different files and must not disagree here.
  if (text.find_first_of("./") == std::string::npos) {
    throw UsageError(fmt::format("--init takes {} or a path with a dot or a slash in it, not '{}'.{}",
                                 fmt::join(methods, ", "), text, suggestion(text, methods)));
  }
  return text;
}

void require_training_options(const Settings& settings, std::size_t components, std::size_t restarts) {
  if (components == 0 && settings.run.model_file.empty()) {
    throw UsageError("-k is missing: give the number of components, or --init FILE");
  }
  if (restarts > 1 && !settings.run.model_file.empty()) {
    throw UsageError("--restarts would repeat the same run, since --init gives the start");
  }
  require_output(settings, "the file to save the model in");
}

}  // namespace mixtide::cli
