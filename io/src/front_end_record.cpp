#include "front_end_record.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <array>
#include <map>

#include <mixtide/io/inputs.hpp>

#include "file.hpp"

namespace mixtide::io {
namespace {

std::string front_end_settings(hid_t file) {
  if (hdf5::check(H5Aexists(file, front_end_attribute)) == 0) return "";
  return hdf5::text_attributes(file)[front_end_attribute];
}

}  // namespace

std::uint32_t front_end_hash(hid_t file) {
  const std::string settings = front_end_settings(file);
  return settings.empty() ? 0 : XXH32(settings.data(), settings.size(), 0) | 1;
}

void FrontEndRecord::add(std::uint32_t hash, const std::filesystem::path& file) {
  const std::string settings = naming(file, [&] {
    const hdf5::Lock lock;
    return front_end_settings(hdf5::open_file(file));
  });
  if (settings_.empty()) {
    settings_ = settings;
    first_file_ = file;
  }
  if (const std::string changes = front_end_differences(settings, settings_); !changes.empty()) {
    throw Error(
        fmt::format("{} was made by another front end than {}: {}. Make all features with the same "
                    "settings.",
                    file.string(), first_file_.string(), changes));
  }
  hashes_.insert(hash);
}

std::string front_end_differences(std::string_view ours, std::string_view theirs) {
  if (ours.empty() || theirs.empty()) return "";
  std::map<std::string_view, std::array<std::string_view, 2>> values;
  for (const std::size_t side : {0, 1}) {
    for (std::string_view rest = side == 0 ? ours : theirs; !rest.empty();) {
      const std::string_view setting = rest.substr(0, rest.find(' '));
      rest.remove_prefix(std::min(setting.size() + 1, rest.size()));
      const std::string_view name = setting.substr(0, setting.find('='));
      values[name][side] = setting.substr(std::min(name.size() + 1, setting.size()));
    }
  }
  const auto shown = [](std::string_view value) { return value.empty() ? "unset" : value; };
  std::vector<std::string> changes;
  for (const auto& [name, both] : values) {
    if (both[0] != both[1])
      changes.push_back(fmt::format("{} is {} instead of {}", name, shown(both[0]), shown(both[1])));
  }
  return fmt::to_string(fmt::join(changes, ", "));
}

}  // namespace mixtide::io
