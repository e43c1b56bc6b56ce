#pragma once

#include <filesystem>
#include <optional>

namespace mixtide::io::zarr {

/// The file of metadata that makes the folder an array or a group, if it is one.
std::optional<std::filesystem::path> metadata_in(const std::filesystem::path& folder);

}  // namespace mixtide::io::zarr
