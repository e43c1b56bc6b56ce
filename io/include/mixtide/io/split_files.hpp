#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <mixtide/engine/context.hpp>
#include <mixtide/engine/view.hpp>
#include <mixtide/model.hpp>

namespace mixtide::io {

struct SplitPart {
  std::filesystem::path path;
  const engine::View* rows = nullptr;
  Provenance attributes;
};

struct SplitSpec {
  std::array<SplitPart, 2> parts;  ///< Views of one source, with the same columns and no row in common.
  std::string type;                ///< From split_type().
  std::optional<engine::Random> shuffle = {};
  std::vector<std::string> column_names = {};
};

/// The type in which samples are stored, if they agree and it can be written; else that of their `rows`.
std::string split_type(const std::vector<std::string>& stored_types, engine::ElementType rows);

/// Besides the needs of one view.
engine::Needs split_needs(const SplitSpec& spec, int ranks);

/// Throws a UsageError if the name is that of another format's files.
void require_hdf5_name(const std::string& option, const std::filesystem::path& path);

/// Throws an Error that gives both figures if the files would not fit on their disks.
void require_disk_space(const SplitSpec& spec);

/// Collective, for an exclusive stage. Reads the source once, and writes each part's rows as /data and their
/// numbers in the source as /index. Then reads both files back, and puts them in place only if their shapes
/// and checksums are right. Returns the sum of those. The bytes depend on neither ranks nor threads.
std::uint64_t write_split(engine::Context& context, const SplitSpec& spec, std::size_t threads);

}  // namespace mixtide::io
