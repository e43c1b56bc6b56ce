#include <algorithm>

#include <mixtide/convert.hpp>
#include <mixtide/model_forms.hpp>

#include "../../src/classifiers.hpp"
#include "../class_figures.hpp"
#include "../command.hpp"

namespace mixtide::cli {
namespace {

void add_range(Figures& figures, const std::string& name, const std::vector<double>& values) {
  if (values.empty()) return;
  figures.add("min_" + name, *std::min_element(values.begin(), values.end()));
  figures.add("max_" + name, *std::max_element(values.begin(), values.end()));
}

void add_parameters(Figures& figures, const KMeansModel& model) {
  figures.add("metric", forms::name_of(model.metric));
  add_range(figures, "count", model.counts);
}

void add_parameters(Figures& figures, const GmmModel& model) {
  figures.add("covariance", forms::name_of(model.covariance));
  add_range(figures, "weight", model.weights);
  add_range(figures, "variance", forms::diagonal_part(model).covariances.values);
}

class InfoCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("FILE", settings.run.model_file);
  }

  Figures run(Session& session, Settings& settings) override {
    if (app::holds_classifier(session, settings.run.model_file))
      return describe_classifier(session, settings.run.model_file);
    const Contents contents = read_contents(session, settings.run.model_file);
    const bool is_model = contents.kind == "gmm" || contents.kind == "kmeans";
    Figures figures;
    figures.add("file", settings.run.model_file.string());
    figures.add("kind", contents.kind);
    if (!is_model) figures.add(contents.kind == "speakers" ? "speakers" : "samples", contents.count);
    figures.add("components", contents.components);
    figures.add("columns", contents.columns);
    if (is_model) add_model(figures, session.load_model(settings.run.model_file));
    figures.add("provenance", contents.provenance);
    return figures;
  }

 private:
  static Figures describe_classifier(Session& session, const std::filesystem::path& file) {
    const Classifier model = load_classifier(session, file);
    Figures figures;
    figures.add("file", file.string());
    figures.add("kind", std::string("classifier"));
    add_classifier(figures, model);
    figures.add("columns", model.mixtures.front().means.columns);
    figures.add("covariance", forms::name_of(model.mixtures.front().covariance));
    if (!model.rows.empty()) add_by_label(figures, "label_rows", model.rows);
    figures.add("provenance", model.provenance);
    return figures;
  }

  static void add_model(Figures& figures, const Model& model) {
    std::visit(
        [&](const auto& kind) {
          add_parameters(figures, kind);
          figures.add("iterations", kind.history.size());
          figures.add_detail("history", kind.history);
        },
        model);
  }
};

}  // namespace

std::unique_ptr<Command> make_info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace mixtide::cli
