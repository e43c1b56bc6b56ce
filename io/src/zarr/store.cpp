#include "store.hpp"

#include <algorithm>

#include "array.hpp"
#include "array_choice.hpp"
#include "retries.hpp"

namespace mixtide::io {
namespace zarr {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 1> store_extensions = {".zarr"};

/// An array by its name within the store, which is empty if the store is that array.
File metadata_of(const fs::path& store, const std::string& name) {
  const std::optional<fs::path> file = metadata_in(store.string() + name);
  if (!file) throw Error("it has no Zarr metadata");
  return File(*file);
}

/// Nothing if there is no such member.
std::optional<Node> member(const fs::path& store, const std::string& name) {
  const std::optional<fs::path> file = metadata_in(store.string() + name);
  if (!file) return std::nullopt;
  try {
    return node_of(File(*file));
  } catch (const Error&) {
    return Node::numbers;  // Reading it as an array names the fault.
  }
}

/// Visits the arrays of numbers in sorted order.
void walk_group(const fs::path& store, const std::string& group, const Selection& selection,
                const std::function<void(const std::string&)>& visit, std::vector<fs::path> above = {}) {
  const fs::path folder = store.string() + group;
  std::error_code error;
  // A link back to a group above would repeat its arrays.
  if (std::ranges::any_of(above, [&](const fs::path& one) { return fs::equivalent(one, folder, error); }))
    return;
  above.push_back(folder);
  std::vector<std::string> names;
  for (fs::directory_iterator next(folder, error); !error && next != fs::end(next); next.increment(error)) {
    names.push_back(group + "/" + next->path().filename().string());
  }
  notice_system_error(error.value());
  if (error) throw Error("cannot read the folder " + folder.string() + ": " + error.message());
  std::ranges::sort(names);
  for (const std::string& name : names) {
    selection.heartbeat();
    const std::optional<Node> node = member(store, name);
    if (node == Node::group) walk_group(store, name, selection, visit, above);
    if (node == Node::numbers) visit(name);
  }
}

fs::path store_of(const File& file) {
  return file.path().has_parent_path() ? file.path().parent_path() : ".";
}

void scan_store(const File& file, const Selection& selection, const Format::Found& found) {
  const fs::path store = store_of(file);
  bool any = false;
  const auto report = [&](const std::string& name) {
    const auto describe = [&]() -> Description {
      Array array(metadata_of(store, name), selection.feature_axis);
      array.header.linked_stamp = array.stamp();
      return {array.header, {.column_names = array.metadata.column_names, .doubt = array.metadata.doubt}};
    };
    found(name, [&] { return name.empty() ? describe() : naming("array " + name, describe); });
    any = true;
  };
  const auto survey = [&] {
    ArraySurvey arrays;
    walk_group(store, "", selection, [&](const std::string& name) { arrays.add(name); });
    return arrays;
  };
  const auto is_array = [&](const std::string& name) {
    return member(store, name).value_or(Node::group) != Node::group;
  };

  if (node_of(file) != Node::group) return report("");
  if (selection.dataset.empty()) {
    for (const std::string_view usual : usual_array_names) {
      if (is_array(std::string(usual))) return report(std::string(usual));
    }
    return report(survey().choice());
  }
  if (is_pattern(selection.dataset)) {
    walk_group(store, "", selection, [&](const std::string& name) {
      if (matches_dataset(name, selection.dataset)) report(name);
    });
  } else if (is_array(rooted_name(selection.dataset))) {
    report(rooted_name(selection.dataset));
  }
  if (!any) survey().refuse(selection.dataset);
}

std::unique_ptr<Decoder> open_in_store(const File& file, const ArrayPlace& place) {
  Array array(metadata_of(store_of(file), place.name), place.selection.feature_axis);
  array.header.linked_stamp = place.header.linked_stamp;  // Too dear to find again for each reader.
  return open_decoder(std::move(array));
}

/// Metadata and chunks. Other files may be kept in a store.
bool is_part_of_store(const ArrayPlace& place, const fs::path& file) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(file, error);
  const std::string name = real.filename();
  if (name != "zarr.json" && !name.starts_with(".z") &&
      name.find_first_not_of("c.0123456789") != std::string::npos)
    return false;
  const fs::path store = store_of(open_data(place.file));
  for (fs::path folder = real.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::equivalent(folder, store, error)) return true;
  }
  return false;
}

}  // namespace

std::optional<fs::path> metadata_in(const fs::path& folder) {
  for (const std::string_view name : metadata_names) {
    std::error_code error;
    if (fs::exists(folder / name, error)) return folder / name;
    notice_system_error(error.value());
  }
  return std::nullopt;
}

}  // namespace zarr

extern const Format zarr_format = {.name = "zarr",
                                   .title = "a Zarr store",
                                   .extensions = zarr::store_extensions,
                                   .recognises =
                                       [](const File& file) {
                                         return std::ranges::count(zarr::metadata_names,
                                                                   file.path().filename().native()) > 0;
                                       },
                                   .scan = zarr::scan_store,
                                   .open = zarr::open_in_store,
                                   .needs_file = zarr::is_part_of_store};

}  // namespace mixtide::io
