#pragma once

#include <mixtide/io/recordings.hpp>

namespace mixtide::io {

/// It and its members throw BadRecording. A `rate` of 0 keeps the file's own.
std::unique_ptr<Recording> open_recording(const std::filesystem::path& path, std::size_t channel,
                                          std::size_t rate);

}  // namespace mixtide::io
