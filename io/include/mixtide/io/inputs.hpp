#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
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
  bool keep_columns = false;         ///< Whether to keep every cell of a CSV list.
  /// Whether a listed file is where `mixtide features` or Bob would put its features: at the root, under its
  /// key or else its path, as a safe_name(). A data file's path without key or extension to add stays as it
  /// is.
  bool by_checkpoint_name = false;
  /// Stands in for an empty `extension` on listed names that do not end as a data file does. Audio does not.
  std::string default_extension = {};
  int feature_axis = -1;   ///< The axis of each array that holds the columns; negative from the end.
  bool audio = false;      ///< Whether a folder stands for its audio alone.
  bool reads_rows = true;  ///< If not, Source::needs() leaves out what decoding them takes.
  /// Unless empty, only these will be used. A table may then have anything in the others, and gives zeros.
  std::vector<std::size_t> columns = {};
};

/// The root attribute of a feature file, and the entry of a model's provenance, that holds the settings of
/// the front end as `name=value name=value ...`.
inline constexpr const char* front_end_attribute = "front_end";

/// Such as "filters is 20 instead of 24". Empty if the settings agree, or if either side has none.
std::string front_end_differences(std::string_view ours, std::string_view theirs);

/// What InputSpec::format accepts: the data formats, then "list", "csv-list" and "scp".
std::vector<std::string> input_formats();

struct SkippedSamples {
  std::string name;
  std::string reason;
};

/// Rows in files. The catalog has no columns only if no sample has a width.
class Inputs : public engine::Source {
 public:
  /// Samples by the type in which they are stored, such as "float64" or "int16".
  virtual std::map<std::string, std::uint64_t> stored_types() const = 0;
  /// Samples by format, such as "hdf5".
  virtual std::map<std::string, std::uint64_t> formats() const = 0;
  /// Of the first array that names its columns; empty if none does.
  virtual std::vector<std::string> column_names() const = 0;
  /// From the label column of a CSV list; empty without one.
  virtual std::string label(std::uint64_t sample) const = 0;
  /// The names in the headers of the CSV lists, in order: "Subject ID" is subject_id. Needs
  /// InputSpec::keep_columns.
  virtual std::vector<std::string> list_columns() const = 0;
  /// Empty if the sample's list has no such column.
  virtual std::string cell(std::uint64_t sample, std::string_view column) const = 0;
  /// The settings that the files were made with; empty if none says. Files that disagree fail the scan.
  virtual const std::string& front_end() const = 0;
  /// Whether `file`, under any name, is one of the data files or lists.
  virtual bool includes(const std::filesystem::path& file) const = 0;
  /// Throws an Error that says where rows were looked for, if there are none.
  virtual void require_rows() const = 0;
  /// A hash of what is read, in order: each file's name without its folder, its size and when it was written,
  /// and each array's name and shape. The same on every rank and host. Takes a moment for many files.
  virtual std::uint64_t fingerprint() const = 0;
  /// The samples that were left out. A file without a usable header counts as one.
  virtual std::uint64_t skipped() const = 0;
  /// Up to a thousand of those, on the first rank.
  virtual const std::vector<SkippedSamples>& first_skipped() const = 0;
  /// Whether some rows are compressed, text, or otherwise not stored as plain rows.
  virtual bool needs_decoding() const = 0;
  /// Collective. Warns of the reads that have needed several tries since the last call.
  virtual void warn_of_retries(engine::Context& context) const = 0;
};

/// Collective. Reads the lists and the files' headers, shared out over the ranks, and reports progress in
/// files. Throws, on all ranks, an Error about the first bad file, or if no file is named at all. Samples
/// that it skips instead are listed to the observer, and the rest are as if they had never been named.
/// The budget must outlive the result.
std::unique_ptr<Inputs> scan_inputs(engine::Context& context, const InputSpec& spec);

}  // namespace mixtide::io
