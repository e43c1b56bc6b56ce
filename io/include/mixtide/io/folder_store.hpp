#pragma once

#include <filesystem>

#include <mixtide/engine/store.hpp>

namespace mixtide::io {

/// One file an entry, each with a format version and a checksum. The first put() makes the folder.
class FolderStore : public engine::Store {
 public:
  explicit FolderStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void put(const std::string& name, std::span<const std::byte> bytes) override;
  std::optional<engine::Bytes> get(const std::string& name) const override;
  void remove(const std::string& name) override;
  /// Removes what killed writers left half-written, and the folder if that empties it. Nobody may be writing.
  void tidy();

 private:
  std::filesystem::path file_of(const std::string& name) const;

  std::filesystem::path folder_;
};

}  // namespace mixtide::io
