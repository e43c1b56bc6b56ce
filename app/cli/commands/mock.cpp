#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class MockCommand : public Command {
 public:
  void declare(Parser& parser, Settings& /*settings*/) override {
    parser.operand("DIR", folder_);
    parser.count({"speakers", "N", "Speakers in train.csv"}, options_.speakers, {1, limits::samples});
    parser.count({"utterances", "N", "Files for each of those speakers"}, options_.utterances,
                 {1, limits::samples});
    parser.count({"rows", "N", "Rows in each file; with --audio, hundredths of a second"}, options_.rows,
                 {1, limits::rows});
    parser.count({"columns", "D", "Values in each row"}, options_.columns, {1, limits::columns});
    parser.choice({"dtype", "", "How values are stored"}, options_.type,
                  {{"float32", ValueType::float32}, {"float64", ValueType::float64}});
    parser.count({"seed", "N", "For all random choices"}, options_.seed);
    parser.flag("audio", "Write WAV files of synthetic voices instead of features", options_.audio);
  }

  Figures run(Session& session, Settings& settings) override {
    const MockFiles files = session.mock(folder_, options_, settings.run);
    Figures figures;
    figures.add("folder", folder_.string());
    figures.add("samples", files.train);
    if (options_.audio) {
      figures.add("audio_seconds", static_cast<double>(files.train * options_.rows) / 100);
    } else {
      figures.add("rows", files.train * options_.rows);
      figures.add("columns", options_.columns);
    }
    figures.add("enroll_samples", files.enroll);
    figures.add("probe_samples", files.probe);
    figures.add("data_bytes", Figures::Bytes{files.bytes});
    return figures;
  }

 private:
  std::filesystem::path folder_;
  MockOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_mock_command() { return std::make_unique<MockCommand>(); }

}  // namespace mixtide::cli
