#pragma once

#include <stop_token>
#include <string>
#include <vector>

namespace mixtide::cli {

enum Status : int { done = 0, failed = 1, wrong_usage = 2, stopped = 75 };

/// Runs a command line, without the program's name, on this rank. Only the first rank prints, and it has done
/// so by the time any rank gets the exit status, which is the same on all.
int run_program(const std::vector<std::string>& arguments, const std::stop_token& stop);

}  // namespace mixtide::cli
