#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>

#include <mixtide/engine/block.hpp>
#include <mixtide/engine/context.hpp>
#include <mixtide/model.hpp>

namespace mixtide::io {

inline constexpr int drawn_format_version = 1;

/// A file of rows that were drawn from a mixture.
struct DrawnSpec {
  std::filesystem::path path;
  std::uint64_t rows = 0;
  std::size_t columns = 0;
  engine::ElementType type = engine::ElementType::float64;
  Provenance provenance = {};
};

/// Takes consecutive rows, of DrawnSpec::type, and their components: each row once, on any rank and thread.
using DrawnSink = std::function<void(std::uint64_t first, std::span<const std::byte> values,
                                     std::span<const std::int32_t> components)>;

/// As write_predictions().
void write_drawn_rows(engine::Context& context, const DrawnSpec& spec,
                      const std::function<void(const DrawnSink&)>& draw);

}  // namespace mixtide::io
