#include "../command.hpp"

namespace mixtide::cli {

std::unique_ptr<Command> make_select_command() { throw UsageError("select is not available yet"); }

}  // namespace mixtide::cli
