#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <mixtide/io/inputs.hpp>
#include <mixtide/io/stack_file.hpp>
#include <mixtide/statistics.hpp>

/// Bob keeps each mixture, and the statistics of each sample, in a file of its own. read_model() reads one
/// mixture.
namespace mixtide::io {

/// Whether it holds a GMMStats, in the current or the legacy format. False if it cannot be read.
bool is_bob_statistics(const std::filesystem::path& file);
Statistics read_bob_statistics(const std::filesystem::path& file);

enum class BobTrainer : bool { ml, map };

/// In the current format. Of the provenance, the front end and the UBM's identity are kept as attributes,
/// which Bob ignores.
void write_bob_model(const GmmModel& model, BobTrainer trainer, const std::filesystem::path& file);
void write_bob_statistics(const Statistics& statistics, const Provenance& provenance,
                          const std::filesystem::path& file);

/// Where Bob looks for a speaker's model, within its folder of references. A safe_name().
std::string bob_reference_name(std::string_view speaker);

/// Files of Bob's that are all mixtures or all statistics, seen as one stack. Thread-safe.
class BobFiles {
 public:
  /// Collective. Reads the lists and the first file. With `subjects`, the enrolment list of a protocol, the
  /// input is a folder of references, and that list chooses, orders and labels them.
  BobFiles(engine::Context& context, InputSpec spec, const std::filesystem::path& subjects);
  ~BobFiles();

  bool hold_statistics() const;
  const StackHeader& header() const;
  std::filesystem::path path(std::uint64_t item) const;
  Caption caption(std::uint64_t item) const;
  /// These throw if the file differs from the first in shape, front end or UBM.
  Statistics statistics(std::uint64_t item) const;
  GmmModel model(std::uint64_t item) const;
  /// What it holds in memory.
  std::uint64_t bytes() const;

 private:
  struct Listed;
  std::unique_ptr<Listed> listed_;
};

}  // namespace mixtide::io
