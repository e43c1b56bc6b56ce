#include <mixtide/io/split_files.hpp>

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include <mixtide/engine/tasks.hpp>
#include <mixtide/io/output_file.hpp>
#include <mixtide/io/stack_file.hpp>

#include "array_choice.hpp"
#include "format.hpp"
#include "tile.hpp"

namespace mixtide::io {
namespace {

constexpr std::int64_t split_format_version = 1;

/// An attribute holds 64 KiB, and takes 16 bytes of that for each name.
constexpr std::size_t most_column_names = 4000;

void write_column_names(hid_t root, const std::vector<std::string>& names) {
  if (names.empty() || names.size() > most_column_names) return;
  std::vector<const char*> texts(names.size());
  std::ranges::transform(names, texts.begin(), [](const std::string& name) { return name.c_str(); });
  const hdf5::Handle type = hdf5::text_type(H5T_VARIABLE);
  const hdf5::Handle attribute(H5Acreate_by_name(root, "data", column_name_attributes[0], type,
                                                 hdf5::make_space({names.size()}), H5P_DEFAULT, H5P_DEFAULT,
                                                 H5P_DEFAULT));
  hdf5::check(H5Awrite(attribute, type, texts.data()));
}

SharedFileSpec file_of_part(const Tiling& tiling, std::size_t index) {
  const SplitPart& part = tiling.spec.parts[index];
  const std::vector<std::string>& names = tiling.spec.column_names;
  return {part.path,
          tiling.part_rows(index),
          {{"data", tiling.type.stored, {tiling.view.catalog().columns()}}, {"index", Stored::int64}},
          [&names] {
            std::uint64_t bytes = 1 << 17;
            for (const std::string& name : names) bytes += 2 * name.size() + 64;
            return bytes;
          },
          [&part, &names](hid_t root) {
            write_column_names(root, names);
            hdf5::write_attribute(root, "format_version", split_format_version);
            hdf5::write_attribute(root, "kind", "split");
            for (const auto& [name, text] : part.attributes) hdf5::write_attribute(root, name, text);
          }};
}

/// Opens the file afresh, as its users will.
SplitOffsets find_arrays(const std::string& path, std::uint64_t rows, std::uint64_t columns) {
  const hdf5::Lock lock;
  const hdf5::Handle file = hdf5::open_file(path);
  const hdf5::Handle data(H5Dopen2(file, "data", H5P_DEFAULT));
  const hdf5::Handle index(H5Dopen2(file, "index", H5P_DEFAULT));
  if (hdf5::shape_of(data) != hdf5::Shape{rows, columns} || hdf5::shape_of(index) != hdf5::Shape{rows})
    throw Error(fmt::format("it does not hold the {} rows that were written", rows));
  return {H5Dget_offset(data), H5Dget_offset(index)};
}

class Splitter {
 public:
  Splitter(engine::Context& context, const SplitSpec& spec, std::size_t threads)
      : context_(context),
        tiling_(spec),
        tiles_(threads),
        train_(context, file_of_part(tiling_, 0)),
        test_(context, file_of_part(tiling_, 1)) {}

  std::uint64_t run() {
    for (SharedFile* file : files_) file->open();
    const std::array<std::uint64_t, 2> checksums = deal();
    for (SharedFile* file : files_) file->require_all_items();
    for (std::size_t part = 0; tiling_.spec.shuffle && part < 2; ++part) shuffle(part);
    for (SharedFile* file : files_) file->close();
    for (std::size_t part = 0; part < 2; ++part) verify(part, checksums[part]);
    SharedFile::commit(files_);
    return checksums[0] + checksums[1];
  }

 private:
  std::array<std::uint64_t, 2> deal() {
    const engine::Source& source = tiling_.view.base();
    if (source.local_rows()) throw UsageError("a split needs data that every rank can read");
    std::array<std::atomic<std::uint64_t>, 2> sums{};
    each("split", tiling_.tiles_in(source.catalog().rows()), [&](Tile& tile, std::uint64_t index) {
      const std::array<std::uint64_t, 2> checksums = tile.deal(index, files_);
      for (std::size_t part = 0; part < 2; ++part) sums[part] += checksums[part];
    });
    return {over_ranks(sums[0]), over_ranks(sums[1])};
  }

  void shuffle(std::size_t part) {
    files_[part]->share_writes();
    each("shuffle " + name(part), tiling_.buckets(part),
         [&](Tile& tile, std::uint64_t bucket) { tile.shuffle(part, bucket, *files_[part]); });
  }

  void verify(std::size_t part, std::uint64_t expected) {
    const std::uint64_t rows = tiling_.part_rows(part);
    const std::string doing = "cannot verify " + name(part);
    std::optional<File> file;
    SplitOffsets offsets;
    context_.ranks().together([&] {
      naming(doing, [&] {
        offsets = find_arrays(files_[part]->draft_path(), rows, tiling_.view.catalog().columns());
        file.emplace(files_[part]->draft_path());
      });
    });
    std::atomic<std::uint64_t> sum = 0;
    each("verify " + name(part), tiling_.tiles_in(rows), [&](Tile& tile, std::uint64_t index) {
      sum += naming(doing, [&] { return tile.checksum(*file, offsets, tiling_.tile(index, rows)); });
    });
    if (over_ranks(sum) == expected) return;
    throw Error(
        fmt::format("{}: the rows read back differ from those written, so neither output is kept. Check "
                    "the disk, or choose another folder.",
                    name(part)));
  }

  void each(const std::string& label, std::uint64_t count,
            const std::function<void(Tile&, std::uint64_t)>& work) {
    engine::run_tasks(context_, {label, "pieces", count, tiles_.size()},
                      [&](std::size_t worker, std::uint64_t task) {
                        if (!tiles_[worker]) tiles_[worker] = std::make_unique<Tile>(tiling_);
                        work(*tiles_[worker], task);
                      });
  }

  /// Collective. Modulo 2^64.
  std::uint64_t over_ranks(std::uint64_t mine) const {
    const std::vector<std::uint64_t> all = context_.ranks().gather(mine);
    return std::reduce(all.begin(), all.end());
  }

  std::string name(std::size_t part) const { return tiling_.spec.parts[part].path.string(); }

  engine::Context& context_;
  Tiling tiling_;
  std::vector<std::unique_ptr<Tile>> tiles_;
  SharedFile train_;
  SharedFile test_;
  std::array<SharedFile*, 2> files_{&train_, &test_};
};

}  // namespace

std::string split_type(const std::vector<std::string>& stored_types, engine::ElementType rows) {
  if (stored_types.size() == 1 && StoredType::named(stored_types[0]) != nullptr) return stored_types[0];
  return rows == engine::ElementType::float32 ? "float32" : "float64";
}

engine::Needs split_needs(const SplitSpec& spec, int ranks) {
  engine::Need files = shared_writing_need(ranks);
  files.bytes += shared_writing_need(1).bytes;
  return {files, {spec.shuffle ? "rows being shuffled" : "rows being split", 0, Tiling(spec).bytes()}};
}

void require_hdf5_name(const std::string& option, const std::filesystem::path& path) {
  for (const Format* format : data_formats()) {
    if (format->name == "hdf5" || !format->has_extension(path)) continue;
    throw UsageError(
        fmt::format("{} {}: the output is HDF5, so give a name that ends in .h5", option, path.string()));
  }
}

void require_disk_space(const SplitSpec& spec) {
  const Tiling tiling(spec);
  std::map<dev_t, std::uint64_t> needed;
  for (std::size_t part = 0; part < 2; ++part) {
    const Draft draft(spec.parts[part].path);  // It lies where the bytes would.
    struct stat status = {};
    std::error_code error;
    const std::uintmax_t free = std::filesystem::space(draft.path(), error).available;
    if (error || ::stat(draft.path().c_str(), &status) != 0) continue;  // Reserving the space will tell.
    const bool both = needed.contains(status.st_dev);
    const std::uint64_t bytes = needed[status.st_dev] +=
        tiling.part_rows(part) * (tiling.row_bytes + sizeof(std::uint64_t));
    if (bytes <= free) continue;
    throw Error(
        fmt::format("{}{} would take {}, but the disk has {} free. Choose another disk, or train with "
                    "--holdout, which needs no copy. A split that was killed leaves files named "
                    ".mixtide-*.tmp, which are safe to delete.",
                    both ? spec.parts[0].path.string() + " and " : "", spec.parts[part].path.string(),
                    engine::format_bytes(bytes), engine::format_bytes(free)));
  }
}

std::uint64_t write_split(engine::Context& context, const SplitSpec& spec, std::size_t threads) {
  Splitter splitter(context, spec, threads);
  std::uint64_t checksum = 0;
  // All ranks must know of a failure before any closes a file.
  context.ranks().together([&] { checksum = splitter.run(); });
  return checksum;
}

}  // namespace mixtide::io
