#include "catalog_cache.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <chrono>

#include "array_choice.hpp"

namespace mixtide::io {
namespace {

namespace fs = std::filesystem;

/// Part of each entry's name, so that releases can share a folder.
constexpr int catalog_format_version = 4;
constexpr std::string_view entry_prefix = "catalog-v";

/// Less than either of these is scanned and checked in a moment.
constexpr std::uint64_t many_files = 1000;
constexpr std::uint64_t many_checked_bytes = 64 << 20;

constexpr std::uint64_t folder_limit = 1 << 30;
constexpr std::chrono::days unused_limit{60};

std::uint64_t hash_of(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

void trim(const fs::path& folder) {
  struct Stored {
    fs::file_time_type used;
    std::uint64_t bytes = 0;
    fs::path path;
  };
  std::vector<Stored> entries;
  const auto now = fs::file_time_type::clock::now();
  std::error_code error, ignored;
  for (fs::directory_iterator next(folder, error); !error && next != fs::end(next); next.increment(error)) {
    const std::string name = next->path().filename();
    const Stored file{next->last_write_time(ignored), next->file_size(ignored), next->path()};
    if (ignored) continue;  // Another job has removed it.
    if (name.starts_with(entry_prefix)) entries.push_back(file);
    const bool abandoned_draft = name.starts_with(".mixtide-") && file.used < now - std::chrono::days(1);
    if (abandoned_draft) fs::remove(file.path, ignored);
  }
  std::ranges::sort(entries, std::greater(), &Stored::used);
  std::uint64_t bytes = 0;
  for (const Stored& entry : entries) {
    bytes += entry.bytes;
    if (bytes > folder_limit || entry.used < now - unused_limit) fs::remove(entry.path, ignored);
  }
}

}  // namespace

CatalogCache::CatalogCache(engine::Context& context, const InputSpec& spec, const FileList& files)
    : context_(context),
      spec_(spec),
      files_(files),
      store_(spec.cache),
      readable_(context.ranks().is_root() && !spec.cache.empty() &&
                (files.size() >= many_files || spec.bad_samples == BadSamples::skip)),
      writable_(readable_) {}

CatalogCache::~CatalogCache() {
  if (grown_) trim(spec_.cache);
}

std::uint64_t CatalogCache::shard_end(std::uint64_t first_file) const {
  // A shard's findings are held in memory. With a pattern each file may have many arrays, an archive has
  // thousands, and a table has names and an index.
  const auto begins_with = [&](std::string_view format) {
    return files_.part(first_file).empty() && format_named(format)->has_extension(files_.path(first_file));
  };
  const std::uint64_t most = begins_with("kaldi")                                ? 16
                             : is_pattern(spec_.dataset) || begins_with("table") ? 256
                                                                                 : 4096;
  const std::uint64_t limit = std::min<std::uint64_t>(first_file + most, files_.size());
  // A name that recurs, as features.h5 may in every folder, must not end a shard each time.
  for (std::uint64_t file = first_file + most / 16; file < limit; ++file) {
    if (hash_of(files_.name(file).append(files_.part(file))) % (most / 2) == 0) return file;
  }
  return limit;
}

std::string CatalogCache::entry_name(std::uint64_t first_file) const {
  std::error_code ignored;
  const fs::path first = fs::weakly_canonical(fs::absolute(files_.path(first_file), ignored), ignored);
  const Format* required = format_named(spec_.format);
  const std::string key = fmt::format(
      "{}{}\n{}\n{}\n{}\n{}\n{}", first.string(), files_.part(first_file), spec_.dataset, spec_.feature_axis,
      required != nullptr ? required->name : "", sizeof(Findings::Array), fmt::join(spec_.columns, ","));
  return fmt::format("{}{}-{:016x}", entry_prefix, catalog_format_version, hash_of(key));
}

std::uint64_t CatalogCache::largest_entry() const { return context_.budget().capacity() / 16; }

Findings CatalogCache::load(std::uint64_t first_file) {
  if (!readable_) return {};
  const std::string name = entry_name(first_file);
  std::error_code error;
  const std::uint64_t size = fs::file_size(spec_.cache / name, error);
  if (error || size > largest_entry()) return {};
  try {
    Findings findings;
    if (const auto bytes = store_.get(name)) engine::from_bytes(*bytes, findings);
    fs::last_write_time(spec_.cache / name, fs::file_time_type::clock::now(), error);
    return findings;
  } catch (const Error& damage) {
    context_.detail(fmt::format("An entry of the catalog cache is ignored: {}", damage.what()));
    return {};
  }
}

void CatalogCache::save(std::uint64_t first_file, Findings& findings) {
  if (!writable_) return;
  bool news = false;
  std::uint64_t checked_bytes = 0;
  for (const Findings::Array& array : findings.arrays) {
    news = news || (array.identity != 0 && !array.cached);
    checked_bytes += array.checked_rows * array.header.row_bytes();
  }
  if (files_.size() < many_files && checked_bytes < many_checked_bytes) return;
  const engine::Bytes bytes = engine::to_bytes(findings);
  if (bytes.size() > largest_entry()) return;
  // A catalog that outgrows the folder keeps its beginning, and does not push that out with its end.
  if (std::exchange(shard_, first_file) != first_file) used_bytes_ += shard_bytes_;
  shard_bytes_ = bytes.size();
  if (!news || used_bytes_ + shard_bytes_ > folder_limit) return;
  try {
    store_.put(entry_name(first_file), bytes);
    grown_ = true;
  } catch (const Error& error) {
    writable_ = false;
    context_.warn(
        fmt::format("the catalog is not cached, so the next job will open every file again: {}; "
                    "--scratch names another folder",
                    error.what()));
  }
}

}  // namespace mixtide::io
