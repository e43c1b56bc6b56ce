#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "elements.hpp"
#include "file.hpp"

/// To add a data format, define a Format in a file of its own and name it in the table in format.cpp.
namespace mixtide::io {

/// All columns of whole samples, or of some rows of one sample: consecutive rows in either case.
struct Window {
  engine::Range samples;
  engine::Range rows;
};

/// One stored array, seen as samples x length x columns.
struct ArrayHeader {
  static constexpr std::uint64_t encoded = std::numeric_limits<std::uint64_t>::max();

  std::uint64_t samples = 1;
  std::uint64_t length = 0;
  std::uint64_t columns = 0;
  Element element;
  bool stacked = false;            ///< It has an axis of samples.
  bool linked = false;             ///< It depends on other files.
  std::uint32_t linked_stamp = 0;  ///< A hash of the File::stamp() of each of those.
  std::uint32_t front_end = 0;     ///< A hash of the settings that its file records; 0 for none.
  /// Where its values lie in the file in row-major order, if they do. Otherwise a Decoder reads them.
  std::uint64_t offset = encoded;

  std::uint64_t window_samples = 1;
  std::uint64_t window_rows = 1;
  std::uint64_t decoder_bytes = 0;  ///< What a Decoder holds besides the window.
  std::uint64_t repeats = 1;        ///< How often one pass decodes each value.

  /// Throws for a shape that is not rows of features, or is past the limits.
  static ArrayHeader of(std::span<const std::uint64_t> shape, Element element);

  /// Chooses windows for values stored in tiles that span so many samples and rows. A window holds whole
  /// tiles, unless that takes more than both 32 MiB and `tile_bytes`.
  void plan_windows(std::uint64_t tile_samples, std::uint64_t tile_rows, std::uint64_t tile_bytes);
  Window window_of(std::uint64_t row) const;

  std::uint64_t rows() const { return samples * length; }
  std::uint64_t row_bytes() const { return columns * element.bytes(); }
  std::uint64_t window_bytes() const { return window_samples * window_rows * row_bytes(); }
  /// What a reader holds to decode it.
  std::uint64_t decoding_bytes() const { return offset == encoded ? window_bytes() + decoder_bytes : 0; }
};

/// An open array that is not stored as plain rows. Used by one thread at a time.
class Decoder {
 public:
  virtual ~Decoder() = default;
  virtual const ArrayHeader& header() const = 0;
  /// Writes the window's values, as stored but row-major, over the zeros in `out`.
  virtual void decode(const Window& window, std::span<std::byte> out) = 0;
};

/// Its functions throw Errors that give the cause alone; the caller adds which file it is.
struct Format {
  /// Throws if that one array is bad, which need not end the scan of its file.
  using ReadHeader = std::function<ArrayHeader()>;
  using Found = std::function<void(const std::string& name, const ReadHeader&)>;

  std::string_view name;
  std::string_view title;  ///< Completes "it is not ...".
  std::span<const std::string_view> extensions;
  bool (*recognises)(const File& file);
  /// Reports the arrays that InputSpec::dataset selects, without reading their values.
  void (*scan)(const File& file, const std::string& dataset, const Found& found);
  std::unique_ptr<Decoder> (*open)(const File& file, const std::string& name);
};

std::span<const Format* const> data_formats();

/// These three give null if there is none.
const Format* format_named(std::string_view name);
const Format* format_of_extension(const std::filesystem::path& file);
const Format* format_of_contents(const File& file);

/// Throws if it is a zip archive.
void refuse_archive(const File& file);

/// The format of a file that must be data, and must be in `required` unless that is null.
const Format& identify(const File& file, const Format* required = nullptr);

}  // namespace mixtide::io
