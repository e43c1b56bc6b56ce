#include "shared_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include <mixtide/engine/stall.hpp>
#include <mixtide/io/stack_file.hpp>

namespace mixtide::io {
namespace {

/// IEEE 754's binary16, for which HDF5 has no name before 1.14.4.
hid_t half_type() {
  static const hid_t type = [] {
    const hid_t half = hdf5::check(H5Tcopy(H5T_NATIVE_FLOAT));
    hdf5::check(H5Tset_fields(half, 15, 10, 5, 0, 10));
    hdf5::check(H5Tset_size(half, 2));
    hdf5::check(H5Tset_ebias(half, 15));
    hdf5::check(H5Tlock(half));
    return half;
  }();
  return type;
}

/// Needs the Lock.
hid_t native_type_of(Stored type) {
  const std::array types{H5T_NATIVE_INT8,  H5T_NATIVE_INT16,  H5T_NATIVE_INT32,  H5T_NATIVE_INT64,
                         H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64,
                         half_type(),      H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE};
  return types.at(static_cast<std::size_t>(type));
}

std::uint64_t item_bytes(const SharedArray& array) {
  constexpr std::array<std::uint64_t, 11> bytes{1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8};
  return size_of(array.item) * bytes.at(static_cast<std::size_t>(array.type));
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

}  // namespace

engine::Need shared_writing_need(int ranks) {
  // MPI loads its file layer on first use.
  return {"output file", std::uint64_t{ranks > 1 ? 8U : 2U} << 20};
}

SharedFile::SharedFile(engine::Context& context, SharedFileSpec spec)
    : ranks_(context.ranks()), spec_(std::move(spec)) {
  ranks_.together([&] {
    if (!ranks_.is_root()) return;
    lay_out(draft_.emplace(spec_.path), spec_);
    path_ = std::filesystem::absolute(draft_->path());
  });
  ranks_.share(path_);
  // Open MPI 4 crashes on a path of some 240 bytes, so the file is named through its open folder.
  const std::filesystem::path place(path_);
  folder_ = Descriptor(::open(place.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  path_ = fmt::format("/proc/self/fd/{}/{}", folder_.get(), place.filename().string());
  ranks_.together([&] {
    descriptor_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CLOEXEC));
    if (descriptor_.get() >= 0) return;
    throw Error(fmt::format("cannot write {} from rank {}: {}; choose a folder that all hosts share",
                            spec_.path.string(), ranks_.rank(), system_message()));
  });
}

SharedFile::~SharedFile() {
  if (file_ >= 0) with_library([&](int /*group*/) { datasets_.clear(), file_ = hdf5::Handle(); });
}

void SharedFile::with_library(const std::function<void(int)>& call) const {
  const auto locked = [&](int group) {
    const hdf5::Lock lock;
    naming("cannot write " + spec_.path.string(), [&] { call(group); });
  };
  ranks_.size() > 1 ? ranks_.on_mpi_thread(locked) : locked(0);
}

void SharedFile::open() {
  const auto open_arrays = [&](int group) {
    const hdf5::Handle access = hdf5::file_access();
    if (ranks_.size() > 1) hdf5::check(H5Pset_fapl_mpio(access, MPI_Comm_f2c(group), MPI_INFO_NULL));
    file_ = hdf5::Handle(H5Fopen(path_.c_str(), H5F_ACC_RDWR, access));
    for (const SharedArray& array : spec_.arrays)
      datasets_.emplace_back(H5Dopen2(file_, array.name.c_str(), H5P_DEFAULT));
  };
  ranks_.together([&] { with_library(open_arrays); });
}

void SharedFile::write(std::uint64_t first, std::uint64_t count,
                       std::span<const std::span<const std::byte>> values) {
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

void SharedFile::read(std::uint64_t first, std::uint64_t count,
                      std::span<const std::span<std::byte>> values) {
  const engine::Vigil vigil([this] { return "reading back " + spec_.path.string(); });
  with_library([&](int /*group*/) {
    for (std::size_t i = 0; i < datasets_.size(); ++i) {
      hdf5::Shape part = spec_.arrays[i].item;
      part.insert(part.begin(), count);
      hdf5::Shape start(part.size());
      start[0] = first;
      const hdf5::Handle space(H5Dget_space(datasets_[i]));
      hdf5::select(space, start, part);
      hdf5::check(H5Dread(datasets_[i], native_type_of(spec_.arrays[i].type), hdf5::make_space(part), space,
                          H5P_DEFAULT, values[i].data()));
    }
  });
}

void SharedFile::send_to_disk(std::uint64_t count) {
  constexpr std::uint64_t least_bytes = 16 << 20;
  const std::lock_guard lock(sending_mutex_);
  for (const SharedArray& array : spec_.arrays) unsent_bytes_ += count * item_bytes(array);
  if (unsent_bytes_ < least_bytes) return;
  if (sending_.valid() && sending_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  unsent_bytes_ = 0;
  // Linux reports a failure to every descriptor, so the last sync will see it too.
  sending_ = std::async(std::launch::async, [this] { ::fdatasync(descriptor_.get()); });
}

void SharedFile::require_all_items() {
  const auto written = static_cast<std::uint64_t>(ranks_.sum(static_cast<std::int64_t>(written_)));
  if (written == spec_.items) return;
  throw Error(fmt::format("cannot write {}: results came for {} of {} rows", spec_.path.string(), written,
                          spec_.items));
}

void SharedFile::flush() {
  ranks_.together(
      [&] { with_library([&](int /*group*/) { hdf5::check(H5Fflush(file_, H5F_SCOPE_LOCAL)); }); });
}

/// MPI-IO promises this after a sync, a barrier and another sync.
void SharedFile::share_writes() {
  flush();
  flush();
}

void SharedFile::close() {
  flush();
  ranks_.together([&] { with_library([&](int /*group*/) { datasets_.clear(), file_.close(); }); });
}

void SharedFile::commit(std::span<SharedFile* const> files) {
  files[0]->ranks_.together([&] {
    std::vector<Draft*> drafts;
    for (SharedFile* file : files) {
      if (file->draft_) drafts.push_back(&*file->draft_);
    }
    drafts.size() == 1 ? drafts[0]->commit() : Draft::commit_together(drafts);
  });
}

void write_shared_file(engine::Context& context, const SharedFileSpec& spec,
                       const std::function<void(const SharedSink&)>& produce) {
  SharedFile file(context, spec);
  file.open();
  context.ranks().together([&] {
    produce([&](auto... arguments) { file.write(arguments...); });
    file.require_all_items();
  });
  file.close();
  SharedFile::commit(std::array{&file});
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
