#include "hdf5.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <cstring>
#include <memory>

#include <mixtide/io/hdf5_setup.hpp>

#include "retries.hpp"

void mixtide::io::skip_hdf5_shutdown() {
  H5dont_atexit();
  H5open();  // It ties its shutdown to MPI only if that is running now.
}

namespace mixtide::io::hdf5 {
namespace {

std::recursive_mutex& library_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

std::vector<hsize_t> sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }

void write_scalar(hid_t object, const std::string& name, hid_t type, const void* value) {
  const Handle attribute(H5Acreate2(object, name.c_str(), type, make_space({}), H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(attribute, type, value));
}

bool is_single(hid_t attribute) { return H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) == 1; }

std::vector<std::string> read_texts(hid_t attribute, hid_t type, std::size_t count) {
  std::vector<std::string> texts(count);
  if (check(H5Tis_variable_str(type)) > 0) {
    std::vector<char*> pointers(count);
    check(H5Aread(attribute, type, static_cast<void*>(pointers.data())));
    for (std::size_t i = 0; i < count; ++i) {
      if (pointers[i] != nullptr) texts[i] = pointers[i];
      H5free_memory(pointers[i]);
    }
    return texts;
  }
  const std::size_t size = H5Tget_size(type);
  std::string all(count * size, '\0');
  check(H5Aread(attribute, type, all.data()));
  for (std::size_t i = 0; i < count; ++i) texts[i].assign(&all[i * size], ::strnlen(&all[i * size], size));
  return texts;
}

/// Runs after every call that fails. The library gives errno only within its messages.
herr_t notice_system_errors(hid_t stack, void* /*data*/) {
  const auto notice = [](unsigned /*depth*/, const H5E_error2_t* error, void* /*data*/) {
    constexpr std::string_view mark = ", errno = ";
    const std::string_view text = error->desc != nullptr ? error->desc : "";
    const std::size_t place = text.rfind(mark);
    int code = 0;
    if (place != std::string_view::npos) {
      std::from_chars(text.data() + place + mark.size(), text.data() + text.size(), code);
    }
    notice_system_error(code);
    return 0;
  };
  return H5Ewalk2(stack, H5E_WALK_UPWARD, notice, nullptr);
}

}  // namespace

Lock::Lock() : guard_(library_mutex()) { H5Eset_auto2(H5E_DEFAULT, notice_system_errors, nullptr); }

void fail() {
  std::string reason;
  const auto keep_deepest = [](unsigned /*depth*/, const H5E_error2_t* error, void* data) {
    std::string& kept = *static_cast<std::string*>(data);
    if (kept.empty() && error->desc != nullptr && error->maj_num != H5E_PLUGIN) kept = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_deepest, &reason);
  std::erase(reason, '\n');
  if (reason.starts_with("truncated file"))
    throw Error("it is truncated; copy it again (HDF5: " + reason + ")");
  throw Error("HDF5 reports: " + reason);
}

Handle::~Handle() {
  if (id_ < 0) return;
  const Lock lock;
  H5Idec_ref(id_);
}

void Handle::close() {
  if (id_ >= 0) check(H5Idec_ref(std::exchange(id_, H5I_INVALID_HID)));
}

Handle file_access() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_file_locking(access, false, true));
  check(H5Pset_sieve_buf_size(access, 0));
  // The metadata cache counts bytes as stored, and takes some 20 times as many in memory. It may grow only
  // for a single large entry, such as the names in a large group.
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  check(H5Pget_mdc_config(access, &cache));
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = 1 << 17;
  cache.incr_mode = H5C_incr__off;
  cache.decr_mode = H5C_decr__off;
  check(H5Pset_mdc_config(access, &cache));
  return access;
}

Handle open_file(const std::filesystem::path& path) {
  const Handle access = file_access();
  check(H5Pset_fapl_sec2(access));
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
  // The library notices a truncation only if the superblock, which holds the file's size, is whole.
  constexpr std::uintmax_t superblock_bytes = 96;
  std::error_code ignored;
  if (file < 0 && std::filesystem::file_size(path, ignored) < superblock_bytes)
    throw Error("it is truncated; copy it again");
  return Handle(file);
}

void renew_descriptor(hid_t file, int descriptor) {
  void* handle = nullptr;
  check(H5Fget_vfd_handle(file, H5P_DEFAULT, &handle));
  const int theirs = *static_cast<int*>(handle);
  // The library may rely on the position at which it left off.
  ::lseek(descriptor, ::lseek(theirs, 0, SEEK_CUR), SEEK_SET);
  if (::dup3(descriptor, theirs, O_CLOEXEC) < 0) notice_system_error(errno);
}

Handle create_file(const std::filesystem::path& path, hid_t access) {
  const Handle creation(H5Pcreate(H5P_FILE_CREATE));
  check(H5Pset_obj_track_times(creation, false));
  return Handle(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation, access));
}

bool exists(hid_t file, const std::string& name) { return H5Lexists(file, name.c_str(), H5P_DEFAULT) > 0; }

Shape shape_of(hid_t dataset) {
  const Handle space(H5Dget_space(dataset));
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> extent(static_cast<std::size_t>(check(H5Sget_simple_extent_ndims(space))));
  check(H5Sget_simple_extent_dims(space, extent.data(), nullptr));
  return {extent.begin(), extent.end()};
}

Handle make_space(const Shape& shape) {
  if (shape.empty()) return Handle(H5Screate(H5S_SCALAR));
  return Handle(H5Screate_simple(static_cast<int>(shape.size()), sizes(shape).data(), nullptr));
}

void select(hid_t space, const Shape& start, const Shape& count) {
  check(
      H5Sselect_hyperslab(space, H5S_SELECT_SET, sizes(start).data(), nullptr, sizes(count).data(), nullptr));
}

Handle create_dataset(hid_t file, const std::string& name, hid_t type, const Shape& shape) {
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_obj_track_times(creation, false));
  check(H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY));
  check(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
  return Handle(H5Dcreate2(file, name.c_str(), type, make_space(shape), H5P_DEFAULT, creation, H5P_DEFAULT));
}

void write_rows(hid_t dataset, hid_t memory_type, std::uint64_t first, std::uint64_t count,
                const void* values) {
  if (count == 0) return;
  Shape part = shape_of(dataset);
  Shape start(part.size());
  start[0] = first;
  part[0] = count;
  const Handle space(H5Dget_space(dataset));
  select(space, start, part);
  check(H5Dwrite(dataset, memory_type, make_space(part), space, H5P_DEFAULT, values));
}

Handle text_type(std::size_t bytes) {
  Handle type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, bytes));
  check(H5Tset_cset(type, H5T_CSET_UTF8));
  if (bytes != H5T_VARIABLE) check(H5Tset_strpad(type, H5T_STR_NULLPAD));
  return type;
}

void write_attribute(hid_t object, const std::string& name, const std::string& text) {
  const char* characters = text.c_str();
  write_scalar(object, name, text_type(H5T_VARIABLE), static_cast<const void*>(&characters));
}

void write_attribute(hid_t object, const std::string& name, std::int64_t number) {
  write_scalar(object, name, H5T_NATIVE_INT64, &number);
}

std::map<std::string, std::string> text_attributes(hid_t object) {
  std::vector<std::string> names;
  const auto collect = [](hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* data) {
    static_cast<std::vector<std::string>*>(data)->emplace_back(name);
    return 0;
  };
  check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &names));
  std::map<std::string, std::string> texts;
  for (const std::string& name : names) {
    const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
    const Handle type(H5Aget_type(attribute));
    if (H5Tget_class(type) == H5T_STRING && is_single(attribute))
      texts[name] = read_texts(attribute, type, 1)[0];
  }
  return texts;
}

std::vector<std::string> text_list_attribute(hid_t object, const std::string& name, std::size_t most) {
  if (check(H5Aexists(object, name.c_str())) == 0) return {};
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  const auto count =
      static_cast<std::size_t>(check(H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute)))));
  if (H5Tget_class(type) != H5T_STRING || count == 0 || count > most) return {};
  return read_texts(attribute, type, count);
}

std::optional<std::int64_t> integer_attribute(hid_t object, const std::string& name) {
  if (check(H5Aexists(object, name.c_str())) == 0) return std::nullopt;
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  std::int64_t number = 0;
  if (!is_single(attribute) || H5Aread(attribute, H5T_NATIVE_INT64, &number) < 0) return std::nullopt;
  return number;
}

}  // namespace mixtide::io::hdf5
