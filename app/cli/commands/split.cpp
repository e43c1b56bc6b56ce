#include <fmt/format.h>

#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class SplitCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.section("Splitting");
    parser.path({"train", "A.h5", "Where to write the training part"}, options_.train);
    parser.path({"test", "B.h5", "Where to write the hold-out"}, options_.test);
    parser.flag("shuffle", "Write the rows in a random order, which --split-seed decides", options_.shuffle);
    declare_input_and_running(parser, settings);
  }

  Figures run(Session& session, Settings& settings) override {
    const Split split = session.split({settings.files}, options_, settings.run);
    if (settings.run.dry_run) return plan_figures(split.report);
    Figures figures = shape_figures(split.report);
    figures.add("type", split.stored_type);
    figures.add("checksum", fmt::format("{:016x}", split.checksum));
    add_costs(figures, split.report);
    return figures;
  }

 private:
  SplitOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_split_command() { return std::make_unique<SplitCommand>(); }

}  // namespace mixtide::cli
