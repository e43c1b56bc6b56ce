#include <mixtide/io/folder_store.hpp>

#include <fmt/format.h>
#include <xxhash.h>

#include <array>
#include <cstdint>

#include "draft.hpp"
#include "file.hpp"

namespace mixtide::io {
namespace {

constexpr std::array<char, 8> entry_signature = {'M', 'I', 'X', 'S', 'T', 'O', 'R', 'E'};
constexpr std::uint64_t store_format_version = 1;

/// Precedes the entry's bytes.
struct Header {
  std::array<char, 8> mark = entry_signature;
  std::uint64_t version = store_format_version;
  std::uint64_t checksum = 0;
};

}  // namespace

std::filesystem::path FolderStore::file_of(const std::string& name) const {
  if (name.empty() || name.front() == '.' || name.find('/') != std::string::npos) {
    throw Error(fmt::format("'{}' cannot name an entry of {}", name, folder_.string()));
  }
  return folder_ / name;
}

void FolderStore::put(const std::string& name, std::span<const std::byte> bytes) {
  const std::filesystem::path path = file_of(name);
  make_folders(folder_);
  const Header header{.checksum = XXH3_64bits(bytes.data(), bytes.size())};
  Draft draft(path);
  draft.append(std::as_bytes(std::span(&header, 1)));
  draft.append(bytes);
  draft.commit();
}

std::optional<engine::Bytes> FolderStore::get(const std::string& name) const {
  const std::filesystem::path path = file_of(name);
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) return std::nullopt;
  return naming(path.string(), [&] {
    const File file(path);
    Header header;
    if (file.size() >= sizeof header) file.read(0, std::as_writable_bytes(std::span(&header, 1)));
    if (file.size() < sizeof header || header.mark != entry_signature)
      throw Error("it is damaged; remove it");
    require_known_version(static_cast<std::int64_t>(header.version), store_format_version);
    engine::Bytes bytes(file.size() - sizeof header);
    file.read(sizeof header, bytes);
    if (XXH3_64bits(bytes.data(), bytes.size()) != header.checksum) {
      throw Error("it is damaged (wrong checksum); remove it");
    }
    return bytes;
  });
}

void FolderStore::remove(const std::string& name) {
  const std::filesystem::path path = file_of(name);
  std::error_code error;
  std::filesystem::remove(path, error);
  if (error) throw Error(fmt::format("cannot remove {}: {}", path.string(), error.message()));
}

void FolderStore::tidy() {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    if (Draft::is_draft(entry.path())) std::filesystem::remove(entry.path(), ignored);
  }
  if (!std::filesystem::is_symlink(folder_, ignored)) std::filesystem::remove(folder_, ignored);
}

}  // namespace mixtide::io
