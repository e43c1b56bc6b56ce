#pragma once

#include <filesystem>
#include <memory>

#include <mixtide/engine/block_notes.hpp>

namespace mixtide::io {

/// A file without a name, so it goes with the process, however that ends. Throws if none can be made in the
/// folder.
std::unique_ptr<engine::Spill> make_scratch_spill(const std::filesystem::path& folder);

}  // namespace mixtide::io
