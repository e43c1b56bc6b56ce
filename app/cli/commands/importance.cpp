#include "../command.hpp"

namespace mixtide::cli {

std::unique_ptr<Command> make_importance_command() { throw UsageError("importance is not available yet"); }

}  // namespace mixtide::cli
