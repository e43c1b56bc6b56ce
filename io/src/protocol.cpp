#include <mixtide/io/protocol.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "text.hpp"

namespace mixtide::io {
namespace {

namespace fs = std::filesystem;

/// In the names of a group's lists, {} stands for the group.
struct ProtocolLayout {
  std::string_view train, enroll, probe, trials, z_cohort, t_cohort;
};

constexpr std::array<ProtocolLayout, 3> protocol_layouts{{
    {"train/for_background_model.csv", "{}/for_enrolling.csv", "{}/for_probing.csv", "{}/for_matching.csv",
     "train/for_znorm.csv", "train/for_tnorm.csv"},
    {"norm/train_world.csv", "{}/for_models.csv", "{}/for_probes.csv", "", "norm/for_znorm.csv",
     "norm/for_tnorm.csv"},
    {"train.csv", "enroll.csv", "probe.csv", "trials.csv", "znorm.csv", "tnorm.csv"},
}};

std::string in_group(std::string_view name, std::string_view group = "dev") {
  return fmt::format(fmt::runtime(name), group);
}

std::array<std::string, 3> required_lists(const ProtocolLayout& layout) {
  return {std::string(layout.train), in_group(layout.enroll), in_group(layout.probe)};
}

class ProtocolFolder {
 public:
  explicit ProtocolFolder(fs::path top) : top_(std::move(top)) {}

  /// `name` is in lower case. Empty if there is no such file.
  fs::path find(const fs::path& name) {
    fs::path found = name.empty() ? "" : top_;
    for (auto part = name.begin(); part != name.end() && !found.empty(); ++part) found = child(found, *part);
    return found;
  }

  std::size_t lists_found(const ProtocolLayout& layout) {
    return std::ranges::count_if(required_lists(layout),
                                 [&](const auto& name) { return !find(name).empty(); });
  }
  bool has_lists() {
    return std::ranges::any_of(protocol_layouts, [&](const auto& layout) { return lists_found(layout) > 0; });
  }

  Protocol read() {
    std::array<ProtocolLayout, 3> layouts = protocol_layouts;
    std::ranges::stable_sort(layouts, std::greater(), [&](const auto& one) { return lists_found(one); });
    const ProtocolLayout& layout = layouts[0];
    if (lists_found(layouts[1]) == 3) {
      throw Error(fmt::format("it holds two protocols, one with {} and one with {}; move one elsewhere",
                              layout.train, layouts[1].train));
    }
    const std::string all =
        fmt::format("a protocol in this layout has {}", fmt::join(required_lists(layout), ", "));
    const auto group = [&](const std::string& name, const std::string& remedy) {
      return Protocol::Group{name, require(in_group(layout.enroll, name), remedy),
                             require(in_group(layout.probe, name), remedy),
                             find(in_group(layout.trials, name))};
    };
    Protocol protocol{require(std::string(layout.train), all),
                      {group("dev", all)},
                      find(layout.z_cohort),
                      find(layout.t_cohort)};
    const auto in_eval = [&](std::string_view name) {
      return name.starts_with('{') && !find(in_group(name, "eval")).empty();
    };
    if (in_eval(layout.enroll) || in_eval(layout.probe) || in_eval(layout.trials))
      protocol.groups.push_back(group("eval", "add it, or remove the other lists of eval"));
    return protocol;
  }

 private:
  fs::path require(const std::string& name, const std::string& remedy) {
    fs::path found = find(name);
    if (found.empty()) throw Error(fmt::format("{} is missing; {}", name, remedy));
    return found;
  }

  fs::path child(const fs::path& folder, const std::string& name) {
    std::error_code error;
    if (fs::exists(fs::symlink_status(folder / name, error))) return folder / name;
    const auto [listing, is_new] = capitalised_.try_emplace(folder);
    if (is_new) {
      for (fs::directory_iterator next(folder, error); !error && next != fs::end(next);
           next.increment(error)) {
        const std::string spelt = next->path().filename();
        const std::string plain = lower_case(spelt);
        // The folder may also hold any number of recordings.
        if (plain != spelt && (plain.size() <= 5 || plain.ends_with(".csv") || plain.ends_with(".lst")))
          listing->second.emplace(plain, next->path());
      }
    }
    const auto [first, end] = listing->second.equal_range(name);
    if (std::distance(first, end) > 1) {
      throw Error(fmt::format("{} and {} differ only in letter case; keep one", first->second.string(),
                              std::next(first)->second.string()));
    }
    return first == end ? "" : first->second;
  }

  fs::path top_;
  std::map<fs::path, std::multimap<std::string, fs::path>> capitalised_;
};

void require_protocol_folder(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator readable(folder, error);
  if (!error) return;
  if (!fs::is_regular_file(folder, error)) throw Error(error ? error.message() : "it is no readable folder");
  const std::string name = lower_case(folder.filename());
  if (name.find(".tar") != std::string::npos || name.ends_with(".tgz"))
    throw Error("it is an archive; unpack it with `tar xf`, and name the folder of one protocol in it");
  throw Error("it is a file; a protocol is the folder that holds the lists");
}

/// Bob keeps the protocols of a database side by side.
std::vector<std::string> protocols_within(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error, ignored;
  for (fs::directory_iterator next(folder, error); !error && next != fs::end(next); next.increment(error)) {
    if (next->is_directory(ignored) && ProtocolFolder(next->path()).has_lists())
      names.push_back(next->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

Protocol find_protocol(const fs::path& folder) {
  if (folder.empty()) throw UsageError("the name of the protocol's folder is empty");
  return naming("protocol " + folder.string(), [&] {
    require_protocol_folder(folder);
    ProtocolFolder top(folder);
    if (top.has_lists()) return top.read();
    if (!top.find("norm/train_world.lst").empty() || !top.find("dev/for_models.lst").empty()) {
      throw Error(
          "its lists are in Bob's old .lst form; save each as .csv with a header: path,subject_id for "
          "train_world and for_probes, and path,reference_id,subject_id for for_models");
    }
    if (!top.find("for_enrolling.csv").empty() || !top.find("for_models.csv").empty())
      throw Error("it is one group of a protocol; name the folder above it");
    if (std::vector<std::string> names = protocols_within(folder); !names.empty()) {
      const std::size_t count = names.size();
      names.resize(std::min<std::size_t>(count, 20));
      throw Error(fmt::format("it is a folder of protocols ({}{}); name one, such as {}",
                              fmt::join(names, ", "), count > names.size() ? ", ..." : "",
                              (folder / names[0]).string()));
    }
    throw Error(fmt::format("it holds no lists; a protocol has {}; or, in Bob's layout, {}",
                            fmt::join(required_lists(protocol_layouts[2]), ", "),
                            fmt::join(required_lists(protocol_layouts[0]), ", ")));
  });
}

}  // namespace mixtide::io
