#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <mixtide/engine/archive.hpp>
#include <mixtide/model.hpp>

#include "format.hpp"
#include "hdf5.hpp"

/// The parts of models in an open HDF5 file. These need the Lock, and their errors give the cause alone.
namespace mixtide::io {

/// Throws past the limits on components and columns, or for none.
void require_model_shape(std::uint64_t components, std::uint64_t columns);

/// Throws for matrices that are too wide, or have more values than the largest diagonal mixture has.
void require_covariances_size(Covariance form, std::uint64_t components, std::uint64_t columns);

/// From the attributes of a file. They throw for a name that is not known.
std::optional<Covariance> stated_covariance(const Provenance& attributes);
Metric stated_metric(const Provenance& attributes);

hdf5::Handle open_dataset(hid_t file, const std::string& name);
/// K x D.
Matrix read_matrix(hid_t file, const std::string& name);
/// Axes of length 1 do not count.
std::vector<double> read_vector(hid_t file, const std::string& name, std::optional<std::size_t> length = {});
/// Of that shape, but for axes of length 1.
std::vector<double> read_values(hid_t file, const std::string& name, const hdf5::Shape& wanted);
/// With diagonal covariances.
GmmModel read_mixture(hid_t file, const std::string& weights, const std::string& means,
                      const std::string& variances);
/// From /weights, /means and `covariances`. Unless their form is `stated`, it follows from their shape, then
/// from what is `meant`, then from their values.
GmmModel read_any_mixture(hid_t file, const std::string& covariances, std::optional<Covariance> stated,
                          std::optional<Covariance> meant = {});

/// From a file that write_model() wrote.
Model read_own_model(hid_t file);

/// As float64.
void write_values(hid_t file, const std::string& name, const hdf5::Shape& shape,
                  std::span<const double> values);

/// For attributes, and the history of as many iterations as anyone runs.
inline constexpr std::size_t image_spare_bytes = 1 << 20;
/// The bytes of the file that `fill` writes. It is made in memory, because HDF5 cannot close a file cleanly
/// once the disk is full. Takes the Lock.
engine::Bytes file_image(const std::function<void(hid_t)>& fill);

bool is_pickle(const File& file);
/// Throws, with the way out of it, if it is a Python pickle.
void refuse_pickle(const File& file);

/// Calls `read` with the Lock and the open file, which must be HDF5.
template <class Read>
auto with_model_file(const std::filesystem::path& path, const Read& read) {
  const File file(path);
  refuse_pickle(file);
  identify(file, format_named("hdf5"));
  const hdf5::Lock lock;
  return read(hdf5::open_file(path));
}

}  // namespace mixtide::io
