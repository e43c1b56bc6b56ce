#pragma once

#include <mixtide/engine/source.hpp>

namespace mixtide::engine {

/// Reader::read() under a Vigil. Throws an Error that names the place of any value that a Block may not hold.
void read_checked(const Source& source, Reader& reader, std::size_t entry, Range rows,
                  std::span<std::byte> out);

}  // namespace mixtide::engine
