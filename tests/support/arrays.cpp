#include "arrays.hpp"

#include <hdf5.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace mixtide::testing {
namespace {

namespace fs = std::filesystem;

hid_t check(hid_t status) {
  if (status >= 0) return status;
  H5Eprint2(H5E_DEFAULT, stderr);
  throw std::runtime_error("an HDF5 call of the test failed");
}

class Id {
 public:
  explicit Id(hid_t id) : id_(check(id)) {}
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  ~Id() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

std::vector<hsize_t> sizes(const std::vector<std::uint64_t>& shape) { return {shape.begin(), shape.end()}; }

hid_t make_type(const std::string& code) {
  const std::size_t bytes = std::stoul(code.substr(2));
  const bool real = code[1] == 'f';
  const hid_t floating = bytes == 4 ? H5T_NATIVE_FLOAT : bytes == 8 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_LDOUBLE;
  const hid_t type = H5Tcopy(real ? floating : code[1] == 'i' ? H5T_STD_I64LE : H5T_STD_U64LE);
  if (!real) check(H5Tset_size(type, bytes));
  check(H5Tset_order(type, code[0] == '>' ? H5T_ORDER_BE : H5T_ORDER_LE));
  return type;
}

void add_filter(hid_t creation, Hdf5Storage::Filter filter) {
  using enum Hdf5Storage::Filter;
  if (filter == shuffle) check(H5Pset_shuffle(creation));
  if (filter == gzip) check(H5Pset_deflate(creation, 1));
  if (filter == fletcher32) check(H5Pset_fletcher32(creation));
  if (filter == scale_offset) check(H5Pset_scaleoffset(creation, H5Z_SO_INT, H5Z_SO_INT_MINBITS_DEFAULT));
  // HDF5 keeps the numbers 256 to 511 for testing.
  if (filter == unknown) check(H5Pset_filter(creation, 333, H5Z_FLAG_OPTIONAL, 0, nullptr));
}

void make_folder_of(const fs::path& file) { fs::create_directories(fs::absolute(file).parent_path()); }

hid_t open_or_create(const fs::path& file, std::uint64_t user_block) {
  if (fs::exists(file)) return H5Fopen(file.c_str(), H5F_ACC_RDWR, H5P_DEFAULT);
  make_folder_of(file);
  const Id creation(H5Pcreate(H5P_FILE_CREATE));
  check(H5Pset_userblock(creation, user_block));
  return H5Fcreate(file.c_str(), H5F_ACC_EXCL, creation, H5P_DEFAULT);
}

std::vector<double> column_major(const StoredArray& array) {
  std::vector<double> values(array.values.size());
  for (std::size_t place = 0; place < values.size(); ++place) {
    std::size_t rest = place;
    std::size_t index = 0;
    for (const std::uint64_t length : array.shape) {
      index = index * length + rest % length;
      rest /= length;
    }
    values[place] = array.values[index];
  }
  return values;
}

}  // namespace

Matrix StoredArray::matrix() const {
  if (shape.size() != 2) throw std::runtime_error("the array is not a matrix");
  Matrix result(shape[0], shape[1]);
  result.values = values;
  return result;
}

void write_hdf5(const fs::path& file, const std::string& name, const StoredArray& array,
                const Hdf5Storage& storage) {
  const auto axes = static_cast<int>(array.shape.size());
  const Id handle(open_or_create(file, storage.user_block));
  const Id links(H5Pcreate(H5P_LINK_CREATE));
  check(H5Pset_create_intermediate_group(links, 1));
  const Id creation(H5Pcreate(H5P_DATASET_CREATE));
  if (storage.compact) check(H5Pset_layout(creation, H5D_COMPACT));
  if (!storage.chunk.empty()) check(H5Pset_chunk(creation, axes, sizes(storage.chunk).data()));
  for (const auto filter : storage.filters) add_filter(creation, filter);
  const Id space(H5Screate_simple(axes, sizes(array.shape).data(), nullptr));
  const Id dataset(
      H5Dcreate2(handle, name.c_str(), Id(make_type(storage.type)), space, links, creation, H5P_DEFAULT));
  if (!storage.written || array.values.empty()) return;
  check(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.values.data()));
}

void write_hdf5_attribute(const fs::path& file, const std::string& name, std::int64_t value) {
  const Id handle(open_or_create(file, 0));
  if (H5Aexists(handle, name.c_str()) > 0) check(H5Adelete(handle, name.c_str()));
  const Id attribute(
      H5Acreate2(handle, name.c_str(), H5T_STD_I64LE, Id(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(attribute, H5T_NATIVE_INT64, &value));
}

StoredArray read_hdf5(const fs::path& file, const std::string& name) {
  const Id handle(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  const Id dataset(H5Dopen2(handle, name.c_str(), H5P_DEFAULT));
  const Id space(H5Dget_space(dataset));
  std::vector<hsize_t> shape(check(H5Sget_simple_extent_ndims(space)));
  check(H5Sget_simple_extent_dims(space, shape.data(), nullptr));
  StoredArray array{{shape.begin(), shape.end()}, std::vector<double>(H5Sget_simple_extent_npoints(space))};
  if (array.values.empty()) return array;
  check(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.values.data()));
  return array;
}

std::vector<std::string> read_hdf5_strings(const fs::path& file, const std::string& name) {
  const Id handle(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  const Id dataset(H5Dopen2(handle, name.c_str(), H5P_DEFAULT));
  const Id type(H5Dget_type(dataset));
  if (H5Tis_variable_str(type) != 0) throw std::runtime_error(name + " has no fixed length");
  const std::size_t length = H5Tget_size(type);
  std::string all(length * H5Sget_simple_extent_npoints(Id(H5Dget_space(dataset))), '\0');
  check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, all.data()));
  std::vector<std::string> texts;
  for (std::size_t start = 0; start < all.size(); start += length) {
    texts.emplace_back(&all[start], ::strnlen(&all[start], length));
  }
  return texts;
}

void write_npy(const fs::path& file, const StoredArray& array, const std::string& type, bool fortran_order) {
  std::string header =
      "{'descr': '" + type + "', 'fortran_order': " + (fortran_order ? "True" : "False") + ", 'shape': (";
  for (const std::uint64_t length : array.shape) header.append(std::to_string(length)).append(", ");
  header += "), }";
  constexpr std::size_t header_bytes = 246;
  header.resize(header_bytes - 1, ' ');

  std::vector<double> values = fortran_order ? column_major(array) : array.values;
  const std::size_t count = values.size();
  values.resize(2 * count + 1);  // Room for the widest type.
  const Id stored(make_type(type));
  check(H5Tconvert(H5T_NATIVE_DOUBLE, stored, count, values.data(), nullptr, H5P_DEFAULT));
  const std::string start{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, static_cast<char>(header_bytes), 0};
  write_file(file,
             start + header + '\n' +
                 std::string(reinterpret_cast<const char*>(values.data()), count * H5Tget_size(stored)));
}

void write_file(const fs::path& file, const std::string& contents) {
  make_folder_of(file);
  if (!(std::ofstream(file, std::ios::binary) << contents << std::flush))
    throw std::runtime_error("cannot write " + file.string());
}

std::string read_file(const fs::path& file) {
  const std::ifstream in(file, std::ios::binary);
  if (!in) throw std::runtime_error("cannot read " + file.string());
  std::ostringstream contents;
  contents << in.rdbuf();
  return contents.str();
}

}  // namespace mixtide::testing
