#include <algorithm>

#include "../command.hpp"

namespace mixtide::cli {
namespace {

void add_range(Figures& figures, const std::string& name, const std::vector<double>& values) {
  if (values.empty()) return;
  figures.add("min_" + name, *std::min_element(values.begin(), values.end()));
  figures.add("max_" + name, *std::max_element(values.begin(), values.end()));
}

void add_parameters(Figures& figures, const KMeansModel& model) { add_range(figures, "count", model.counts); }

void add_parameters(Figures& figures, const GmmModel& model) {
  figures.add("covariance", std::string("diag"));
  add_range(figures, "weight", model.weights);
  add_range(figures, "variance", model.covariances.values);
}

class InfoCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("MODEL", settings.run.model_file);
  }

  Figures run(Session& session, Settings& settings) override {
    const Model model = session.load_model(settings.run.model_file);
    Figures figures;
    figures.add("file", settings.run.model_file.string());
    figures.add("kind", std::string(std::holds_alternative<GmmModel>(model) ? "gmm" : "kmeans"));
    figures.add("components", centres(model).rows);
    figures.add("columns", centres(model).columns);
    std::visit(
        [&](const auto& kind) {
          add_parameters(figures, kind);
          figures.add("iterations", kind.history.size());
          figures.add_detail("history", kind.history);
          figures.add("provenance", kind.provenance);
        },
        model);
    return figures;
  }
};

}  // namespace

std::unique_ptr<Command> make_info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace mixtide::cli
