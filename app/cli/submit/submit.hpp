#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "../command.hpp"

/// `mixtide submit` writes a bash script, settings followed by job.sh, and leaves the rest to that.
namespace mixtide::cli {

enum class Scheduler { unset, grid_engine, slurm };

struct Submission {
  Scheduler scheduler = Scheduler::unset;
  Bounds slots{1, 1};
  std::size_t threads = 1;   ///< Slots for each rank.
  std::uint64_t memory = 0;  ///< The cap for each rank; 0 leaves it to the cluster.
  double time_limit = 0;     ///< What the scheduler is asked for; 0 leaves it to the queue.
  std::size_t gpus = 0;
  std::string gpu_resource = "gpu";
  std::string queue;
  std::string parallel_environment;
  std::string name;
  std::vector<std::string> scheduler_options;
  std::size_t follow_ups = 10;
  double retry_delay = 360;  ///< Both schedulers take five minutes by default to notice a lost node.
  bool wait = false;
  bool print = false;
};

void declare_submission(Parser& parser, Submission& submission);

/// The command line that the job runs, and what parsing it gave.
struct JobCommand {
  std::vector<std::string> words;  ///< From the command's name on.
  bool computes = false;           ///< It takes --threads, --memory and the like.
  bool resumes = false;            ///< It keeps a checkpoint.
};

/// Returns the script if it is only to be printed. Otherwise this process becomes the script, which queues
/// itself. Throws UsageError.
std::string submit(const Submission& submission, const JobCommand& command);

}  // namespace mixtide::cli
