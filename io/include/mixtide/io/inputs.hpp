#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <mixtide/engine/context.hpp>
#include <mixtide/engine/source.hpp>

namespace mixtide::io {

enum class BadSamples : std::uint8_t {
  fail,
  skip,            ///< The scan reads all rows to find them.
  skip_by_headers  ///< Leaves out only those that show without reading rows.
};

struct InputSpec {
  std::vector<std::filesystem::path> paths;  ///< Data files, folders and lists, in the order of their rows.
  std::filesystem::path root = {};  ///< What listed paths are relative to; empty for the list's folder.
  std::string extension = {};       ///< Appended to listed paths; in a folder, only such files count.
  std::string dataset = {};         ///< The array inside a file; `*` matches many.
  std::string format = {};          ///< One of input_formats(); empty to tell from the contents.
  BadSamples bad_samples = BadSamples::fail;
  std::filesystem::path cache = {};  ///< A folder that keeps large catalogs between jobs; empty for none.
};

/// What InputSpec::format accepts: the data formats, then "list" and "csv-list".
std::vector<std::string> input_formats();

/// Rows in files. The catalog has no columns only if no sample has a width.
class Inputs : public engine::Source {
 public:
  /// Samples by the type in which they are stored, such as "float64" or "int16".
  virtual std::map<std::string, std::uint64_t> stored_types() const = 0;
  /// Samples by format, such as "hdf5".
  virtual std::map<std::string, std::uint64_t> formats() const = 0;
  /// From the label column of a CSV list; empty without one.
  virtual std::string label(std::uint64_t sample) const = 0;
  /// Whether `file`, under any name, is one of the data files or lists.
  virtual bool includes(const std::filesystem::path& file) const = 0;
  /// Throws an Error that says where rows were looked for, if there are none.
  virtual void require_rows() const = 0;
  /// A hash of what is read, in order: each file's name without its folder, its size and when it was written,
  /// and each array's name and shape. The same on every rank and host. Takes a moment for many files.
  virtual std::uint64_t fingerprint() const = 0;
  /// The samples that were left out. A file without a usable header counts as one.
  virtual std::uint64_t skipped() const = 0;
  /// Collective. Warns of the reads that have needed several tries since the last call.
  virtual void warn_of_retries(engine::Context& context) const = 0;
};

/// Collective. Reads the lists and the files' headers, shared out over the ranks, and reports progress in
/// files. Throws, on all ranks, an Error about the first bad file, or if no file is named at all. Samples
/// that it skips instead are listed to the observer, and the rest are as if they had never been named.
std::unique_ptr<Inputs> scan_inputs(engine::Context& context, const InputSpec& spec);

}  // namespace mixtide::io
