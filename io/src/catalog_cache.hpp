#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <mixtide/io/folder_store.hpp>

#include "file_list.hpp"
#include "findings.hpp"

namespace mixtide::io {

/// Keeps Findings between jobs, one entry for each shard of a file list. Any number of jobs may share its
/// folder. It never fails: what cannot be loaded is scanned again, and what cannot be saved earns a warning.
class CatalogCache {
 public:
  /// Does nothing if InputSpec::cache is empty, and on all ranks but the first.
  CatalogCache(engine::Context& context, const InputSpec& spec, const FileList& files);
  CatalogCache(const CatalogCache&) = delete;
  CatalogCache& operator=(const CatalogCache&) = delete;
  /// Removes the entries that were used longest ago, if the folder has outgrown its limit.
  ~CatalogCache();

  /// The end of the shard that begins with this file. The files' names decide where shards end, so a file
  /// that is added or removed disturbs only its own.
  std::uint64_t shard_end(std::uint64_t first_file) const;

  /// What was known of the shard's files, which may have changed since.
  Findings load(std::uint64_t first_file);
  /// Does nothing unless there is news that took long enough to find.
  void save(std::uint64_t first_file, Findings& findings);

 private:
  std::string entry_name(std::uint64_t first_file) const;
  std::uint64_t largest_entry() const;

  engine::Context& context_;
  const InputSpec& spec_;
  const FileList& files_;
  FolderStore store_;
  bool readable_;
  bool writable_;
  bool grown_ = false;
  std::uint64_t used_bytes_ = 0;  ///< Of this job's entries before the latest.
  std::uint64_t shard_ = 0;       ///< The first file of the latest, which may be saved again.
  std::uint64_t shard_bytes_ = 0;
};

}  // namespace mixtide::io
