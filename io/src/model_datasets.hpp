#pragma once

#include <optional>
#include <string>
#include <vector>

#include <mixtide/model.hpp>

#include "hdf5.hpp"

/// The parts of models in an open HDF5 file. These need the Lock, and their errors give the cause alone.
namespace mixtide::io {

/// Throws past the limits on components and columns, or for none.
void require_model_shape(std::uint64_t components, std::uint64_t columns);

/// K x D.
Matrix read_matrix(hid_t file, const std::string& name);
/// Axes of length 1 do not count.
std::vector<double> read_vector(hid_t file, const std::string& name, std::optional<std::size_t> length = {});
GmmModel read_mixture(hid_t file, const std::string& weights, const std::string& means,
                      const std::string& variances);

/// From a file that write_model() wrote.
Model read_own_model(hid_t file);

}  // namespace mixtide::io
