#include "submit.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>
#include <system_error>

#include "job_script.hpp"

namespace mixtide::cli {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr std::uint64_t mib = 1 << 20;
constexpr std::uint64_t most_slots = 1'000'000;

Bounds parse_slots(const std::string& flag, const std::string& text) {
  const std::size_t dash = text.find('-');
  try {
    const std::uint64_t least = parse_count(flag, text.substr(0, dash), {1, most_slots});
    return {least, dash == std::string::npos ? least
                                             : parse_count(flag, text.substr(dash + 1), {least, most_slots})};
  } catch (const UsageError&) {
    throw UsageError(fmt::format("{} takes a number from 1 to {}, or a range such as 32-128, not '{}'", flag,
                                 most_slots, text));
  }
}

bool has_only(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    const char lower = static_cast<char>(letter | 0x20);
    return ('a' <= lower && lower <= 'z') || ('0' <= letter && letter <= '9') ||
           punctuation.find(letter) != std::string_view::npos;
  });
}

/// Schedulers keep these names in line-based files, and read commas and equals signs in some of them.
Parser::Handler name_into(std::string& target, std::string_view punctuation) {
  return [&target, punctuation](const std::string& flag, const std::string& text) {
    if (!has_only(text, punctuation) || text.front() == '-') {
      throw UsageError(
          fmt::format("{} takes a name made of letters, digits and {}, not '{}'", flag, punctuation, text));
    }
    target = text;
  };
}

/// One word of bash on one line, whatever its bytes: qsub reads directives from every line of a script.
std::string word(std::string_view text) {
  if (has_only(text, "_-+=/.,:@%")) return std::string(text);
  std::string quoted = "$'";
  for (const char letter : text) {
    const bool plain = ' ' <= letter && letter <= '~' && letter != '\'' && letter != '\\' && letter != '#';
    quoted += plain ? std::string(1, letter) : fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
  }
  return quoted + "'";
}

std::string array(Words words) {
  for (std::string& one : words) one = word(one);
  return fmt::format("({})", fmt::join(words, " "));
}

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

bool has_option(const Words& words, const std::string& flag) {
  return std::any_of(words.begin(), std::ranges::find(words, "--"),
                     [&](const std::string& one) { return one == flag || one.starts_with(flag + "="); });
}

fs::path find_program(const std::string& name, std::string_view remedy) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path file = fs::absolute(fs::path(folder) / name);
    if (access(file.c_str(), X_OK) == 0 && fs::is_regular_file(file)) return file;
  }
  throw Error(fmt::format("{} is not on the PATH. {}", name, remedy));
}

void check(const Submission& job, const JobCommand& command) {
  if (job.scheduler == Scheduler::unset) throw UsageError("--scheduler is missing: give sge or slurm");
  if (job.wait && job.print) throw UsageError("--wait and --print contradict each other");
  const bool parallel = !job.parallel_environment.empty();
  if (job.scheduler == Scheduler::slurm && parallel) throw UsageError("Slurm has no --parallel-environment");
  if (job.scheduler == Scheduler::grid_engine && job.slots.most > 1 && !parallel) {
    throw UsageError("more than one slot needs --parallel-environment; 'qconf -spl' lists them");
  }
  if (job.slots.least % job.threads != 0 || job.slots.most % job.threads != 0) {
    throw UsageError(
        fmt::format("--slots counts cores, so with --threads {0} it takes multiples of {0}", job.threads));
  }
  if (job.time_limit > 0 && job.time_limit < 10) throw UsageError("--time-limit must be 10s or more");
  if (!job.name.empty() && '0' <= job.name.front() && job.name.front() <= '9') {
    throw UsageError("--name may not start with a digit");
  }
  for (const char* flag : {"--memory", "--threads", "--time-limit"}) {
    if (has_option(command.words, flag)) {
      throw UsageError(fmt::format("give {} to submit, before the --, so that the request matches it", flag));
    }
  }
  if (std::ranges::find(command.words, ":") != command.words.end()) {
    throw UsageError("mpirun takes a lone ':' for the start of another program; write ./: for such a file");
  }
}

/// Mebibytes for each slot. Resident memory must also hold mpirun or its daemon. Address space must hold
/// what MPI, the libraries and each thread map and mostly never touch.
std::uint64_t memory_request(const Submission& job, bool address_space) {
  const std::uint64_t headroom =
      address_space ? job.memory / 8 + (640 + 16 * job.threads) * mib : job.memory / 16 + 128 * mib;
  const std::uint64_t unit = job.threads * mib;
  return (job.memory + headroom + unit - 1) / unit;
}

std::string clock_time(double seconds) {
  const auto whole = static_cast<std::uint64_t>(seconds);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

Words grid_engine_request(const Submission& job, const std::string& log) {
  Words words{"-N", job.name, "-S", "/bin/bash", "-V", "-cwd", "-j", "y", "-o", log, "-notify", "-r", "n"};
  if (!job.parallel_environment.empty()) {
    append(words, {"-pe", job.parallel_environment, fmt::format("{}-{}", job.slots.least, job.slots.most)});
  }
  if (!job.queue.empty()) append(words, {"-q", job.queue});
  if (job.time_limit > 0) append(words, {"-l", "h_rt=" + clock_time(job.time_limit)});
  // CUDA maps tens of gigabytes that it never uses, so it cannot start under h_vmem.
  const bool capped = job.gpus == 0;
  if (job.memory > 0) {
    append(words, {"-l", fmt::format("{}={}M", capped ? "h_vmem" : "mem_free", memory_request(job, capped))});
  }
  if (job.gpus > 0) append(words, {"-l", fmt::format("{}={}", job.gpu_resource, job.gpus)});
  return words;
}

Words slurm_request(const Submission& job, const std::string& log) {
  Words words{"--job-name=" + job.name, "--output=" + log, "--open-mode=append",
              "--export=ALL",           "--requeue",       fmt::format("--cpus-per-task={}", job.threads)};
  const Bounds ranks{job.slots.least / job.threads, job.slots.most / job.threads};
  if (ranks.least == ranks.most) {
    words.push_back(fmt::format("--ntasks={}", ranks.most));
  } else {
    // Slurm has ranges of nodes, but none of tasks. Given --ntasks-per-node, it grants the fewest nodes.
    words.push_back(fmt::format("--nodes={}-{}", ranks.least, ranks.most));
  }
  if (!job.queue.empty()) words.push_back("--partition=" + job.queue);
  // Without a limit of its own, the job must be warned of the partition's.
  words.push_back(job.time_limit > 0 ? "--time=" + clock_time(job.time_limit) : "--signal=B:USR1@120");
  if (job.memory > 0) words.push_back(fmt::format("--mem-per-cpu={}M", memory_request(job, false)));
  if (job.gpus > 0) words.push_back(fmt::format("--gres={}:{}", job.gpu_resource, job.gpus));
  return words;
}

/// The part of the time limit that is kept for starting, saving and queueing a follow-up.
double reserve(double time_limit) {
  return std::min(time_limit / 2, std::clamp(time_limit / 20, 60.0, 600.0));
}

Words job_arguments(const Submission& job, const JobCommand& command) {
  Words words{command.words.front()};
  if (command.computes) {
    append(words, {"--threads", std::to_string(job.threads)});
    if (job.memory > 0) append(words, {"--memory", std::to_string(job.memory)});
    if (job.time_limit > 0) {
      append(words, {"--time-limit", fmt::format("{:.0f}s", job.time_limit - reserve(job.time_limit))});
    }
    if (job.gpus > 0 && !has_option(command.words, "--device")) append(words, {"--device", "gpu"});
    // Cards that the scheduler did not grant may be someone else's.
    if (job.gpus == 0 && !has_option(command.words, "--device")) append(words, {"--device", "cpu"});
  }
  const auto operands = std::ranges::find(command.words, "--");
  std::remove_copy(command.words.begin() + 1, operands, std::back_inserter(words), "--fresh");
  words.insert(words.end(), operands, command.words.end());
  return words;
}

std::string script(Submission job, const JobCommand& command, const std::string& folder) {
  if (job.name.empty()) job.name = "mixtide-" + command.words.front();
  const bool slurm = job.scheduler == Scheduler::slurm;
  const std::string directory = fs::current_path();
  // Schedulers expand $, %, commas and colons in paths. The script writes the log in any case; the scheduler
  // is told of it, for its own messages, only if it will find it.
  const bool plain = has_only(directory, "_-+/.");
  const std::string log = plain ? folder + "/log" : "/dev/null";
  Words request = slurm ? slurm_request(job, log) : grid_engine_request(job, log);
  append(request, job.scheduler_options);
  const fs::path mpirun = find_program("mpirun", "Load the MPI that mixtide was built with.");

  std::string text = fmt::format("#!/bin/bash\n# A batch job written by mixtide {}.\n", version());
  const auto set = [&text](std::string_view name, const auto& value) {
    text += fmt::format("{}={}\n", name, value);
  };
  set("scheduler", slurm ? "slurm" : "sge");
  set("request", array(request));
  set("directory", word(directory));
  set("submit_from", plain ? directory : "/");
  set("folder", folder);
  // Open MPI would pin every job on a host to the same first cores. The scheduler's own binding still holds.
  set("launcher", array({mpirun, "--bind-to", "none"}));
  set("program", word(fs::read_symlink("/proc/self/exe").string()));
  set("command", array(job_arguments(job, command)));
  set("first_only", has_option(command.words, "--fresh") ? "(--fresh)" : "()");
  set("threads", job.threads);
  set("resumes", command.resumes ? 1 : 0);
  set("follow_ups", job.follow_ups);
  set("retry_delay", std::lround(job.retry_delay));
  set("deadline", std::lround(job.time_limit - reserve(job.time_limit) / 3));
  return text + "\n" + job_script;
}

[[noreturn]] void become_script(const fs::path& file, const char* action) {
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  execlp("bash", "bash", file.c_str(), action, nullptr);
  throw Error("cannot run bash: " + std::generic_category().message(errno));
}

}  // namespace

void declare_submission(Parser& parser, Submission& job) {
  parser.section("What to ask for");
  parser.choice({"scheduler", "", "Grid Engine or Slurm"}, job.scheduler,
                {{"sge", Scheduler::grid_engine}, {"slurm", Scheduler::slurm}});
  parser.add(
      {"slots", "N|MIN-MAX", "Cores in all; the job uses what it gets", "1"},
      [&job](const std::string& flag, const std::string& text) { job.slots = parse_slots(flag, text); });
  parser.count({"threads", "N", "Slots for each rank"}, job.threads, {1, limits::threads});
  parser.add(
      {"memory", "SIZE", "Cap for each rank; the request adds headroom", "the cluster's"},
      [&job](const std::string& flag, const std::string& text) { job.memory = parse_size(flag, text); });
  parser.add({"time-limit", "TIME", "For each job, which stops and saves a little earlier", "the queue's"},
             [&job](const std::string& flag, const std::string& text) {
               job.time_limit = parse_duration(flag, text);
             });
  parser.add({"queue", "NAME", "Queue or partition", "the cluster's"}, name_into(job.queue, "_-.,@*"));
  parser.add({"parallel-environment", "NAME", "Grid Engine needs one for more than one slot"},
             name_into(job.parallel_environment, "_-.*"));
  parser.count({"gpus", "N", "Cards on each node; Grid Engine may count them for each slot"}, job.gpus,
               {1, 1024});
  parser.add({"gpu-resource", "NAME", "What the cluster calls a card", job.gpu_resource},
             name_into(job.gpu_resource, "_-.:"));
  parser.add({"name", "NAME", "Of the jobs", "mixtide-COMMAND"}, name_into(job.name, "_-."));
  parser.add({"scheduler-options", "TEXT", "More for qsub or sbatch, such as \"-P speech -l arch=lx-amd64\""},
             [&job](const std::string& flag, const std::string& text) {
               job.scheduler_options = split_words(flag, text);
             });
  parser.section("Following up");
  parser.count({"follow-ups", "N", "At most this many more runs after a time limit or a lost node"},
               job.follow_ups, {0, 1000});
  parser.add(
      {"retry-delay", "TIME", "Before the follow-up to a lost node, for the scheduler to notice", "6m"},
      [&job](const std::string& flag, const std::string& text) {
        job.retry_delay = parse_duration(flag, text);
      });
  parser.flag("wait", "Show the log until the last job ends, and exit with the command's status", job.wait);
  parser.flag("print", "Show the job script; submit nothing", job.print);
}

std::string submit(const Submission& job, const JobCommand& command) {
  check(job, command);
  const std::string folder = fmt::format("mixtide-job-{:%Y%m%d-%H%M%S}-{:04x}",
                                         fmt::gmtime(std::time(nullptr)), std::random_device()() & 0xffff);
  std::string text = script(job, command, folder);
  if (job.print) return text;

  find_program(job.scheduler == Scheduler::slurm ? "sbatch" : "qsub",
               "Submit from a login node of the cluster, or use --print.");
  const fs::path file = fs::path(folder) / "job.sh";
  std::error_code ignored;
  const bool made = fs::create_directory(folder, ignored);
  if (!made || !(std::ofstream(file) << text << std::flush)) {
    const std::string reason = std::generic_category().message(errno);
    if (made) fs::remove_all(folder, ignored);
    throw Error(fmt::format("cannot write {}: {}. Submit from a folder that you and the nodes can write.",
                            file.string(), reason));
  }
  become_script(file, job.wait ? "submit-and-wait" : "submit");
}

}  // namespace mixtide::cli
