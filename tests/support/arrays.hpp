#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <mixtide/model.hpp>

/// Files for tests, written and read without the code under test. Not thread-safe. Failures throw.
namespace mixtide::testing {

/// Row-major.
struct StoredArray {
  std::vector<std::uint64_t> shape;
  std::vector<double> values;

  static StoredArray of(const Matrix& matrix) { return {{matrix.rows, matrix.columns}, matrix.values}; }
  Matrix matrix() const;
};

struct Hdf5Storage {
  enum class Filter : std::uint8_t { shuffle, gzip, fletcher32, scale_offset, unknown };

  std::string type = "<f8";  ///< As NumPy spells it: < or >, then f4, f8, f16, i1 to i8 or u1 to u8.
  std::vector<std::uint64_t> chunk = {};
  std::vector<Filter> filters = {};
  bool compact = false;
  bool written = true;  ///< If not, the dataset has only its shape.
  std::uint64_t user_block = 0;
};

/// Makes the file and the groups in `name` where they are missing.
void write_hdf5(const std::filesystem::path& file, const std::string& name, const StoredArray& array,
                const Hdf5Storage& storage = {});
/// Sets an attribute of the root.
void write_hdf5_attribute(const std::filesystem::path& file, const std::string& name, std::int64_t value);

StoredArray read_hdf5(const std::filesystem::path& file, const std::string& name);
/// A dataset of fixed-length strings.
std::vector<std::string> read_hdf5_strings(const std::filesystem::path& file, const std::string& name);

/// `type` is as in Hdf5Storage.
void write_npy(const std::filesystem::path& file, const StoredArray& array, const std::string& type = "<f8",
               bool fortran_order = false);

void write_file(const std::filesystem::path& file, const std::string& contents);
std::string read_file(const std::filesystem::path& file);

}  // namespace mixtide::testing
