#include "file_list.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <mixtide/io/names.hpp>
#include <mixtide/limits.hpp>

#include "array_choice.hpp"
#include "format.hpp"
#include "list_file.hpp"
#include "text.hpp"
#include "zarr/store.hpp"

namespace mixtide::io {

namespace fs = std::filesystem;

class FileList::Builder {
 public:
  Builder(FileList& list, engine::Context& context, const InputSpec& spec)
      : list_(list), context_(context), spec_(spec) {}

  void add_input(const fs::path& path) {
    std::error_code error;
    const bool folder = fs::is_directory(path, error);
    notice_system_error(error.value());
    refuse_kaldi_specifier(path);
    if (folder && !is_store(path)) return add_folder(path);
    if (!folder && !is_data(path)) return add_list(path);
    const auto& origins = list_.origins_;
    if (origins.empty() || !origins.back().list.empty() || !origins.back().root.empty()) {
      list_.origins_.push_back({list_.size()});
    }
    add({path.native(), ""});
  }

 private:
  enum class Kind : std::uint8_t { arrays, audio, text };

  static Kind kind_of(const Format& format) {
    return format.like_a_list ? Kind::text : format.name == "audio" ? Kind::audio : Kind::arrays;
  }

  static void refuse_kaldi_specifier(const fs::path& path) {
    const std::string& name = path.native();
    const std::size_t colon = name.find(':');
    std::error_code ignored;
    if (colon == std::string::npos || name.find_first_of(",:") != 3 || fs::exists(path, ignored)) return;
    if (!name.starts_with("ark") && !name.starts_with("scp")) return;
    throw Error(fmt::format("no such file; give its name without Kaldi's {}", name.substr(0, colon + 1)));
  }

  static bool is_store(const fs::path& folder) { return zarr::metadata_in(folder).has_value(); }

  bool is_data(const fs::path& path) const {
    if (is_script(path, spec_)) return false;
    if (!spec_.format.empty()) return format_named(spec_.format) != nullptr;
    if (format_of_extension(path) != nullptr) return true;
    const File file(path);
    const Format* format = format_of_contents(file);
    if (format == nullptr || !format->like_a_list) return format != nullptr;
    return is_table(file, !spec_.extension.empty() || !spec_.default_extension.empty());
  }

  void add(const ListItem& item) {
    if (list_.size() == limits::samples) throw Error(fmt::format("the limit is {} files", limits::samples));
    for (const std::string_view cell : item.cells) list_.cells_.add(cell);
    list_.items_.push_back({list_.names_.add_unless_last(item.path),
                            list_.labels_.add_unless_last(item.label),
                            static_cast<std::uint32_t>(item.line)});
    require_catalog_fits(context_, list_.bytes());
    context_.check_cancelled();
  }

  void add_list(const fs::path& path) {
    const std::size_t before = list_.size();
    const bool script = is_script(path, spec_);
    list_.origins_.push_back(
        {before, path, spec_.root.empty() && !script ? path.parent_path() : spec_.root, spec_.extension});
    list_.origins_.back().script = script;
    list_.origins_.back().first_cell = list_.cells_.size();
    const File file(path);
    refuse_archive(file);
    ArraySurvey keys;
    const ListSummary summary = read_list(file, spec_, [&](const ListItem& item) {
      // As in an archive, --dataset chooses among the keys. In a whole file it names the array.
      if (script && !spec_.dataset.empty() && !item.cells[1].empty()) {
        const std::string key(item.cells[0]);
        if (!matches_dataset(key, spec_.dataset)) return keys.add(key);
      }
      add(item);
    });
    if (list_.size() == before && !keys.empty()) keys.refuse(spec_.dataset);
    list_.origins_.back().has_header = summary.has_header;
    list_.origins_.back().columns = summary.columns;
    if (list_.size() == before) throw Error("the list is empty; it must name one data file a line");
    if (summary.ignored_lines > 0) {
      context_.note(
          fmt::format("{}: lines left out as comments or titles: {}", path.string(), summary.ignored_lines));
    }
  }

  void add_folder(const fs::path& folder) {
    const std::size_t before = list_.size();
    list_.origins_.push_back({before, "", folder});
    // The folder stands for the first kind that it has. Features may lie beside their audio, and lists and
    // notes beside either.
    for (const Kind kind : {Kind::arrays, Kind::audio, Kind::text}) {
      if (spec_.audio && kind != Kind::audio) continue;
      kind_ = kind;
      others_ = 0;
      walk(folder, "", {});
      if (list_.size() > before || !spec_.extension.empty()) break;
    }
    std::vector<std::string_view> endings;
    for (const Format* format : data_formats()) {
      if (wants(format) && (list_.size() == before || kind_of(*format) == kind_))
        endings.insert(endings.end(), format->extensions.begin(), format->extensions.end());
    }
    if (!spec_.extension.empty()) endings = {spec_.extension};
    if (list_.size() == before) {
      throw Error(
          fmt::format("no file in this folder ends in {}; choose the files with --extension or a list",
                      fmt::join(endings, ", ")));
    }
    if (others_ > 0 && spec_.extension.empty()) {
      context_.note(fmt::format("{}: files left out because they do not end in {}: {}", folder.string(),
                                fmt::join(endings, ", "), others_));
    }
  }

  bool wants(const Format* format) const {
    return format != nullptr && (!spec_.audio || kind_of(*format) == Kind::audio) &&
           (format_named(spec_.format) == nullptr || format->name == spec_.format);
  }

  bool wants(const std::string& name) const {
    if (!spec_.extension.empty()) return lower_case(name).ends_with(lower_case(spec_.extension));
    const Format* format = kind_ == Kind::text ? format_named("table") : format_of_extension(name);
    return wants(format) && kind_of(*format) == kind_ && (kind_ != Kind::text || format->has_extension(name));
  }

  void walk(const fs::path& top, const fs::path& inner, std::vector<fs::path> above) {
    const fs::path folder = top / inner;
    std::error_code error;
    // A link back to a folder above would repeat its files.
    if (std::ranges::any_of(above, [&](const fs::path& one) { return fs::equivalent(one, folder, error); }))
      return;
    above.push_back(folder);

    StringTable names;
    std::vector<std::pair<std::uint32_t, bool>> children;
    for (fs::directory_iterator next(folder, error); !error && next != fs::end(next); next.increment(error)) {
      const std::string name = next->path().filename();
      if (name.starts_with('.')) continue;
      std::error_code unknown;
      const bool is_folder = next->is_directory(unknown);
      notice_system_error(unknown.value());
      const bool store = is_folder && is_store(next->path());
      if (store ? wants(spec_.extension.empty() ? std::string("store.zarr") : name)
                : is_folder || wants(name)) {
        children.emplace_back(names.add(name), is_folder && !store);
      } else {
        ++others_;
      }
    }
    notice_system_error(error.value());
    if (error) throw Error(fmt::format("cannot read the folder {}: {}", folder.string(), error.message()));
    std::ranges::sort(children, {}, [&](const auto& child) { return names[child.first]; });
    for (const auto& [name, is_folder] : children) {
      const fs::path child = inner / names[name];
      if (is_folder) {
        walk(top, child, above);
      } else {
        add({child.native(), ""});
      }
    }
  }

  FileList& list_;
  engine::Context& context_;
  const InputSpec& spec_;
  Kind kind_ = Kind::arrays;
  std::uint64_t others_ = 0;
};

FileList::FileList(engine::Context& context, const InputSpec& spec, Retries& retries)
    : dataset_(spec.dataset),
      feature_axis_(spec.feature_axis),
      used_columns_(spec.columns),
      by_checkpoint_name_(spec.by_checkpoint_name),
      default_extension_(spec.default_extension) {
  engine::Communicator& ranks = context.ranks();
  ranks.together([&] {
    if (!ranks.is_root()) return;
    Builder builder(*this, context, spec);
    for (const fs::path& path : spec.paths) {
      if (path.empty()) throw UsageError("the name of an input is empty");
      const std::size_t origins = origins_.size();
      const std::size_t files = size();
      const std::size_t names = names_.size();
      const std::size_t cells = cells_.size();
      const auto add = [&](bool /*again*/) {
        origins_.resize(origins);
        names_.truncate(names);
        cells_.truncate(cells);
        items_.resize(files);
        builder.add_input(path);
      };
      naming(path, [&] { retries.run([&] { return path.string(); }, add); });
    }
  });
  ranks.share(origins_);
  ranks.share(names_);
  ranks.share(labels_);
  ranks.share(cells_);
  ranks.share(items_);
}

const FileList::Origin& FileList::origin_of(std::size_t file) const {
  return *(std::ranges::upper_bound(origins_, file, {}, &Origin::first_file) - 1);
}

fs::path FileList::path(std::size_t file) const {
  const Origin& origin = origin_of(file);
  const auto located = [&](const std::string& name) { return fs::path(origin.root) / name; };
  std::string name(listed_name(file));
  if (origin.list.empty() || origin.script || (!by_checkpoint_name_ && default_extension_.empty()))
    return located(name + origin.extension);
  const auto complete = [&] {
    const Format* format = format_of_extension(name);
    return origin.extension.empty() && format != nullptr && format->name != "audio";
  };
  if (by_checkpoint_name_ && !(complete() && cell(file, "key").empty())) name = checkpoint_name(file);
  if (complete()) return located(name);
  return located(name + (origin.extension.empty() ? default_extension_ : origin.extension));
}

std::string_view FileList::cell(std::size_t file, std::string_view column) const {
  const Origin& origin = origin_of(file);
  const std::size_t index = std::ranges::find(origin.columns, column) - origin.columns.begin();
  if (index == origin.columns.size()) return {};
  return cells_[origin.first_cell + (file - origin.first_file) * origin.columns.size() + index];
}

std::vector<std::string> FileList::columns() const {
  std::vector<std::string> all;
  for (const Origin& origin : origins_) {
    for (const std::string& column : origin.columns) {
      if (std::ranges::count(all, column) == 0) all.push_back(column);
    }
  }
  return all;
}

std::string FileList::checkpoint_name(std::size_t file) const {
  const Origin& origin = origin_of(file);
  if (origin.list.empty() && origin.root.empty()) return safe_name(name(file));
  const std::string_view key = cell(file, "key");
  return safe_name(key.empty() ? listed_name(file) : key);
}

std::string FileList::key(std::size_t file) const {
  if (origin_of(file).script) return std::string(cell(file, "key"));
  return origin_of(file).list.empty() ? path(file).string() : std::string(listed_name(file));
}

std::string FileList::provenance(std::size_t file) const {
  const Origin& origin = origin_of(file);
  if (origin.list.empty()) return "";
  std::string text = fmt::format(" (line {} of {})", items_[file].line, origin.list);
  std::error_code ignored;
  if (fs::exists(path(file), ignored)) return text;
  if (origin.script) return text + "; paths in an .scp are relative to the working folder, or to --root";
  if (const std::size_t blank = listed_name(file).find_first_of(" \t"); blank != std::string_view::npos) {
    const std::string rest(trimmed(listed_name(file).substr(blank)));
    if (rest.starts_with('/') || rest.find(".ark:") != std::string::npos ||
        fs::exists(fs::path(origin.root) / (rest + origin.extension), ignored)) {
      return text +
             "; the line seems to hold a key before the path, so give --format scp, remove the keys or add "
             "the header " +
             "\"label path\"";
    }
  }
  if (!origin.has_header && listed_name(file).find_first_of(",;\t|") != std::string_view::npos) {
    return text +
           "; a list with several columns needs a header, with one of them named path, and a table with few "
           "numbers needs --format table";
  }
  if (listed_name(file).find('\\') != std::string_view::npos)
    return text + "; write paths with / instead of \\";
  if (!origin.extension.empty() && origin.extension.find('.') == std::string::npos) {
    return fmt::format("{}; --extension is added as it is, so write .{} for a dot", text, origin.extension);
  }
  return text +
         "; --root sets the folder of listed paths (for run, --audio or --features), and --extension is "
         "added to them";
}

std::uint64_t FileList::bytes() const {
  return 2 * (names_.bytes() + labels_.bytes() + cells_.bytes() + items_.size() * sizeof(Item) +
              origins_.size() * sizeof(Origin));
}

void require_catalog_fits(const engine::Context& context, std::uint64_t bytes) {
  if (bytes <= std::max<std::uint64_t>(context.budget().capacity(), 64 << 20)) return;
  throw Error(
      fmt::format("the catalog of the samples alone takes more than {}; give a larger --memory, or join "
                  "samples into fewer arrays",
                  engine::format_bytes(bytes)));
}

}  // namespace mixtide::io
