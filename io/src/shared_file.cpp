#include "shared_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include <mixtide/engine/stall.hpp>
#include <mixtide/io/stack_file.hpp>

#include "draft.hpp"

namespace mixtide::io {
namespace {

std::uint64_t item_bytes(const SharedArray& array) {
  return size_of(array.item) * (array.type == Stored::int32 || array.type == Stored::float32 ? 4 : 8);
}

hid_t native_type_of(Stored type) {
  if (type == Stored::int32) return H5T_NATIVE_INT32;
  if (type == Stored::int64) return H5T_NATIVE_INT64;
  return type == Stored::float32 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

/// Writes all but the items. One rank does it alone, so that the bytes do not depend on the number of ranks.
void lay_out(Draft& draft, const SharedFileSpec& spec) {
  std::uint64_t bytes = spec.rest_bytes() + (1 << 14);
  for (const SharedArray& array : spec.arrays) bytes += spec.items * item_bytes(array);
  // HDF5 cannot close a file cleanly once the disk is full, so the space is proved first.
  draft.reserve(bytes);
  naming("cannot write " + spec.path.string(), [&] {
    const hdf5::Lock lock;
    hdf5::Handle file = hdf5::create_file(draft.path(), hdf5::file_access());
    for (const SharedArray& array : spec.arrays) {
      hdf5::Shape shape = array.item;
      shape.insert(shape.begin(), spec.items);
      hdf5::create_dataset(file, array.name, native_type_of(array.type), shape);
    }
    spec.write_rest(file);
    file.close();
  });
  draft.reserve(std::filesystem::file_size(draft.path()));
}

/// The laid-out file, open on all ranks. Opening, syncing and closing are collective; each rank writes its
/// items independently.
class ItemWriter {
 public:
  ItemWriter(engine::Communicator& ranks, const SharedFileSpec& spec) : ranks_(ranks), spec_(spec) {}
  ItemWriter(const ItemWriter&) = delete;
  ItemWriter& operator=(const ItemWriter&) = delete;

  /// Closes a file that is given up. The ranks have agreed on the failure, so all are here.
  ~ItemWriter() {
    if (file_ >= 0) with_library([&](int /*group*/) { datasets_.clear(), file_ = hdf5::Handle(); });
  }

  void open(const std::string& path) {
    with_library([&](int group) {
      const hdf5::Handle access = hdf5::file_access();
      if (ranks_.size() > 1) hdf5::check(H5Pset_fapl_mpio(access, MPI_Comm_f2c(group), MPI_INFO_NULL));
      file_ = hdf5::Handle(H5Fopen(path.c_str(), H5F_ACC_RDWR, access));
      for (const SharedArray& array : spec_.arrays)
        datasets_.emplace_back(H5Dopen2(file_, array.name.c_str(), H5P_DEFAULT));
    });
  }

  void write(std::uint64_t first, std::uint64_t count, std::span<const std::span<const std::byte>> values) {
    const engine::Vigil vigil([this] { return "writing " + spec_.path.string(); });
    with_library([&](int /*group*/) {
      for (std::size_t i = 0; i < datasets_.size(); ++i) {
        if (values[i].size() != count * item_bytes(spec_.arrays[i]))
          throw Error(fmt::format("the results from row {} differ in length", first));
        hdf5::write_rows(datasets_[i], native_type_of(spec_.arrays[i].type), first, count, values[i].data());
      }
    });
    written_ += count;
  }

  void sync() {
    with_library([&](int /*group*/) { hdf5::check(H5Fflush(file_, H5F_SCOPE_LOCAL)); });
  }
  void close() {
    with_library([&](int /*group*/) { datasets_.clear(), file_.close(); });
  }
  std::uint64_t written() const { return written_; }

 private:
  void with_library(const std::function<void(int)>& call) const {
    const auto locked = [&](int group) {
      const hdf5::Lock lock;
      naming("cannot write " + spec_.path.string(), [&] { call(group); });
    };
    ranks_.size() > 1 ? ranks_.on_mpi_thread(locked) : locked(0);
  }

  engine::Communicator& ranks_;
  const SharedFileSpec& spec_;
  hdf5::Handle file_;
  std::vector<hdf5::Handle> datasets_;
  std::atomic<std::uint64_t> written_ = 0;
};

}  // namespace

engine::Need shared_writing_need(int ranks) {
  // MPI loads its file layer on first use.
  return {"output file", std::uint64_t{ranks > 1 ? 8U : 2U} << 20};
}

void write_shared_file(engine::Context& context, const SharedFileSpec& spec,
                       const std::function<void(const SharedSink&)>& produce) {
  engine::Communicator& ranks = context.ranks();
  std::optional<Draft> draft;
  std::string path;
  ranks.together([&] {
    if (!ranks.is_root()) return;
    lay_out(draft.emplace(spec.path), spec);
    path = std::filesystem::absolute(draft->path());
  });
  ranks.share(path);
  // Open MPI 4 crashes on a path of some 240 bytes, so the file is named through its open folder.
  const std::filesystem::path place(path);
  const Descriptor folder(::open(place.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  path = fmt::format("/proc/self/fd/{}/{}", folder.get(), place.filename().string());
  ranks.together([&] {
    if (::access(path.c_str(), R_OK | W_OK) == 0) return;
    throw Error(fmt::format("cannot write {} from rank {}: {}; choose a folder that all hosts share",
                            spec.path.string(), ranks.rank(), system_message()));
  });

  ItemWriter writer(ranks, spec);
  ranks.together([&] { writer.open(path); });
  ranks.together([&] {
    produce([&](auto... arguments) { writer.write(arguments...); });
    const auto written = static_cast<std::uint64_t>(ranks.sum(static_cast<std::int64_t>(writer.written())));
    if (written != spec.items) {
      throw Error(fmt::format("cannot write {}: results came for {} of {} rows", spec.path.string(), written,
                              spec.items));
    }
  });
  ranks.together([&] { writer.sync(); });
  ranks.together([&] { writer.close(); });
  ranks.together([&] {
    if (draft) draft->commit();
  });
}

std::size_t longest_text(const engine::Context& context, std::uint64_t count, const TextAt& text) {
  std::size_t longest = 1;
  for (std::uint64_t index = 0; index < count; ++index) {
    context.check_cancelled();
    longest = std::max(longest, text(index).size());
  }
  return longest;
}

void write_texts(hid_t file, const std::string& name, const hdf5::Shape& shape, std::size_t length,
                 const TextAt& text) {
  const hdf5::Handle type = hdf5::text_type(length);
  const hdf5::Handle dataset = hdf5::create_dataset(file, name, type, shape);
  const std::uint64_t width = shape.size() > 1 ? shape[1] : 1;
  const std::uint64_t step = (1 << 18) / (width * length) + 1;
  for (std::uint64_t first = 0; first < shape[0]; first += step) {
    const std::uint64_t count = std::min(step, shape[0] - first);
    std::string texts(count * width * length, '\0');
    for (std::uint64_t i = 0; i < count * width; ++i)
      text(first * width + i).copy(&texts[i * length], length);
    hdf5::write_rows(dataset, type, first, count, texts.data());
  }
}

std::uint64_t size_of(const hdf5::Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies<>());
}

}  // namespace mixtide::io
