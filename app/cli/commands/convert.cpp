#include <mixtide/convert.hpp>

#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

const Choices<FileFormat> file_formats{{"mixtide", FileFormat::mixtide},
                                       {"bob", FileFormat::bob},
                                       {"kaldi", FileFormat::kaldi},
                                       {"kaldi-text", FileFormat::kaldi_text}};

class ConvertCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operands("INPUT", settings.files.paths);
    parser.section(
        "Conversion (INPUT is a model, speakers or statistics; or a folder or list of Bob's files)");
    parser.path({"output,o", "OUT", "The file to write; a folder for many of Bob's files"},
                settings.run.output);
    parser.choice({"to", "", "The format to write", "mixtide"}, to_, file_formats);
    parser.path({"subjects", "LIST", "The enrolment list that says whose Bob's references are"},
                options_.subjects);
    parser.path({"root", "DIR", "A listed file is DIR/path + EXT", "the list's folder"}, settings.files.root);
    parser.text({"extension", "EXT", "Appended to every listed path", ".h5 where there is none"},
                settings.files.extension);
    declare_running(parser, settings);
  }

  void check(const Settings& settings) const override {
    if (settings.run.output.empty()) throw UsageError("-o is missing: give the file or folder to write");
    const std::string extension = lower_case(settings.run.output.extension().string());
    if (!to_ && (extension == ".dubm" || extension == ".ubm" || extension == ".mdl")) {
      throw UsageError(settings.run.output.string() +
                       " is named like a model of Kaldi's. Give --to kaldi, or --to mixtide for HDF5.");
    }
  }

  Figures run(Session& session, Settings& settings) override {
    options_.to = to_.value_or(options_.to);
    const Conversion done = convert(session, settings.files, options_, settings.run);
    Figures figures;
    figures.add("kind", done.contents.kind);
    if (done.contents.kind == "speakers") figures.add("speakers", done.contents.count);
    if (done.contents.kind == "statistics") figures.add("samples", done.contents.count);
    figures.add("components", done.contents.components);
    figures.add("columns", done.contents.columns);
    if (settings.run.dry_run) {
      figures.add("memory_bytes", Figures::Bytes{done.report.memory});
      figures.add("reservations", done.report.reservations);
    } else {
      figures.add("output", settings.run.output.string());
      figures.add_detail("peak_memory_bytes", Figures::Bytes{done.report.peak_memory_bytes});
    }
    return figures;
  }

 private:
  ConvertOptions options_;
  std::optional<FileFormat> to_;
};

}  // namespace

std::unique_ptr<Command> make_convert_command() { return std::make_unique<ConvertCommand>(); }

}  // namespace mixtide::cli
