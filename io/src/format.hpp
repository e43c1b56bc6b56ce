#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <mixtide/engine/archive.hpp>

#include "elements.hpp"
#include "file.hpp"

/// To add a data format, define a Format in a file of its own and name it in the table in format.cpp.
namespace mixtide::io {

/// All columns of whole samples, or of some rows of one sample: consecutive rows in either case.
struct Window {
  engine::Range samples;
  engine::Range rows;
  std::uint64_t part = 0;  ///< Which of Decoder::parts() is to be decoded.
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
  std::uint64_t position = 0;  ///< Where Format::open finds it, if its name does not tell.

  std::uint64_t tile_samples = 1;
  std::uint64_t tile_rows = 1;
  std::uint64_t window_samples = 1;
  std::uint64_t window_rows = 1;
  std::uint64_t decoder_bytes = 0;  ///< What a Decoder holds besides the window.
  std::uint64_t repeats = 1;        ///< How often one pass decodes each value.

  /// Throws for a shape that is not rows of features, or is past the limits.
  static ArrayHeader of(std::span<const std::uint64_t> shape, Element element);

  /// Chooses windows for values stored in tiles that span so many samples and rows. A window holds whole
  /// tiles, unless that takes more than both 32 MiB and `tile_bytes`.
  void plan_windows(std::uint64_t samples_in_tile, std::uint64_t rows_in_tile, std::uint64_t tile_bytes);
  /// Chooses them anew, to hold at most so many bytes.
  void limit_windows(std::uint64_t most);
  Window window_of(std::uint64_t row) const;
  engine::Range rows_of(const Window& window) const;

  std::uint64_t rows() const { return samples * length; }
  std::uint64_t row_bytes() const { return columns * element.bytes(); }
  std::uint64_t window_bytes() const { return window_samples * window_rows * row_bytes(); }
  /// Of the smallest window that holds whole tiles.
  std::uint64_t band_bytes() const {
    return (tile_samples > 1 ? tile_samples * length : tile_rows) * row_bytes();
  }
  /// What a reader holds to decode it.
  std::uint64_t decoding_bytes() const { return offset == encoded ? window_bytes() + decoder_bytes : 0; }
};

/// What some formats know of an array besides its header.
struct Annex {
  std::vector<std::string> column_names = {};
  std::string remark = {};   ///< For the user, on how the array is read.
  engine::Bytes index = {};  ///< Comes back as ArrayPlace::index. Only for a file's only array.
  std::string doubt = {};    ///< A warning that it may not be read as its maker meant.

  bool empty() const { return column_names.empty() && remark.empty() && index.empty() && doubt.empty(); }
  void transfer(engine::Archive& archive) { archive(column_names, remark, index, doubt); }
};

struct Description {
  Description(const ArrayHeader& array, Annex more = {}) : header(array), annex(std::move(more)) {}
  ArrayHeader header;
  Annex annex;
};

/// What is wanted of a file.
struct Selection {
  std::string dataset = {};
  int feature_axis = -1;
  std::string part = {};                      ///< What follows its path in a Kaldi .scp.
  std::span<const std::size_t> columns = {};  ///< See InputSpec::columns.
  /// A scan calls this between its steps, to show that it does not hang. It throws if the scan must end.
  std::function<void()> heartbeat = [] {};

  /// For formats whose rows cannot be read as columns.
  void require_rows_as_stored() const;
};

struct Format;

/// An array as a scan found it.
struct ArrayPlace {
  std::filesystem::path file;
  std::uint32_t stamp = 0;
  const Format* format = nullptr;
  std::string name;
  ArrayHeader header;  ///< It need not have its windows.
  Selection selection = {};
  engine::Bytes index = {};
};

/// An open array that is not stored as plain rows. Used by one thread at a time.
class Decoder {
 public:
  virtual ~Decoder() = default;
  virtual const ArrayHeader& header() const = 0;
  /// Into how many parts the work on a window falls, which decoders may share.
  virtual std::uint64_t parts(const Window& /*window*/) const { return 1; }
  /// Writes the values of the window's part, as stored but row-major, over the zeros in `out`.
  virtual void decode(const Window& window, std::span<std::byte> out) = 0;
};

/// Its functions throw Errors that give the cause alone; the caller adds which file it is.
struct Format {
  /// Throws if that one array is bad, which need not end the scan of its file.
  using ReadHeader = std::function<Description()>;
  using Found = std::function<void(const std::string& name, const ReadHeader&)>;

  std::string_view name;
  std::string_view title;  ///< Completes "it is not ...".
  std::span<const std::string_view> extensions;
  bool (*recognises)(const File& file);
  /// Reports the selected arrays, reading as little of their values as it can.
  void (*scan)(const File& file, const Selection& selection, const Found& found);
  /// The file outlives the decoder.
  std::unique_ptr<Decoder> (*open)(const File& file, const ArrayPlace& place);
  bool keyed = false;        ///< The name of an array is the key of its sample.
  bool like_a_list = false;  ///< It is text, and lists have the same extensions.
  /// Whether an array that is ArrayHeader::linked needs this other file.
  bool (*needs_file)(const ArrayPlace& place, const std::filesystem::path& file) = nullptr;

  bool has_extension(const std::filesystem::path& file) const;
};

std::span<const Format* const> data_formats();

/// These three give null if there is none. The second gives none that is like a list.
const Format* format_named(std::string_view name);
const Format* format_of_extension(const std::filesystem::path& file);
const Format* format_of_contents(const File& file);

/// The file; for a folder that is a Zarr store, its metadata.
File open_data(const std::filesystem::path& path);

/// Throws if it is a zip or gzip archive.
void refuse_archive(const File& file);

/// The format of a file that must be data, and must be in `required` unless that is null.
const Format& identify(const File& file, const Format* required = nullptr);

}  // namespace mixtide::io
