#include "features.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>
#include <set>

#include <mixtide/io/importance_files.hpp>

#include "../graph_call.hpp"

namespace mixtide::app {
namespace {

/// "7" or "3-7".
std::optional<engine::Range> columns_in(std::string_view text) {
  const char* end = text.data() + text.size();
  std::uint32_t first = 0;
  std::from_chars_result read = std::from_chars(text.data(), end, first);
  std::uint32_t last = first;
  if (read.ec == std::errc() && read.ptr != end && *read.ptr == '-')
    read = std::from_chars(read.ptr + 1, end, last);
  if (read.ec != std::errc() || read.ptr != end || last < first) return std::nullopt;
  return engine::Range{first, std::uint64_t{last} + 1};
}

/// The columns that are used, by their names and by their numbers without the view.
class ColumnFinder {
 public:
  ColumnFinder(const Data& data, const ImportanceOptions& options) : data_(data) {
    const std::optional<engine::View>& view = data.parts().used;
    const std::size_t used = data.catalog().columns();
    const std::size_t all = view ? view->base().catalog().columns() : used;
    std::vector<std::size_t> numbers(used);
    std::iota(numbers.begin(), numbers.end(), 0);
    if (view) numbers = view->base_columns();

    const bool in_file = !options.names_file.empty();
    std::vector<std::string> given = options.feature_names;
    if (in_file) given = io::read_feature_names(options.names_file, used, all);
    if ((in_file || !given.empty()) && given.size() != used && given.size() != all) {
      throw Error(fmt::format("{} has {}, but {} has {}{}",
                              in_file ? options.names_file.string() : "--feature-names",
                              counted(given.size(), "name"), data.name(), counted(all, "column"),
                              used < all ? fmt::format(", of which --columns takes {}", used) : ""));
    }
    const bool of_all = given.size() == all;
    if (given.empty()) given = data.column_names();
    for (std::size_t column = 0; column < used; ++column) {
      std::string name = given.empty() ? "" : given[of_all ? numbers[column] : column];
      names_.push_back(name.empty() ? std::to_string(numbers[column]) : std::move(name));
      by_name_.emplace(names_.back(), column);
      by_number_.emplace(numbers[column], column);
    }
  }

  const std::vector<std::string>& names() const { return names_; }

  std::vector<std::size_t> members(const FeatureGroup& group) const {
    std::set<std::size_t> found;
    for (const std::size_t number : group.columns) found.insert(numbered(group, number));
    for (const std::string& feature : group.features) {
      const std::size_t matches = by_name_.count(feature);
      const std::optional<engine::Range> range = columns_in(feature);
      if (matches == 1) {
        found.insert(by_name_.find(feature)->second);
      } else if (matches == 0 && range) {
        for (std::size_t number = range->first; number < range->end; ++number)
          found.insert(numbered(group, number));
      } else {
        throw Error(fmt::format("the group '{}' has the feature '{}', but {} of that name; the first is '{}'",
                                group.name, feature, matches == 0 ? "there is none" : "there are several",
                                names_[0]));
      }
    }
    if (found.empty()) throw UsageError(fmt::format("the group '{}' has no features", group.name));
    return {found.begin(), found.end()};
  }

 private:
  std::size_t numbered(const FeatureGroup& group, std::size_t number) const {
    if (by_number_.contains(number)) return by_number_.at(number);
    throw Error(
        fmt::format("the group '{}' has column {}, counted from 0, which is not among the {} used of {}",
                    group.name, number, names_.size(), data_.name()));
  }

  const Data& data_;
  std::vector<std::string> names_;
  std::multimap<std::string, std::size_t> by_name_;
  std::map<std::size_t, std::size_t> by_number_;
};

}  // namespace

PermutedFeatures features_to_permute(const Data& data, const ImportanceOptions& options) {
  const ColumnFinder finder(data, options);
  std::vector<FeatureGroup> groups = options.groups;
  if (!options.groups_file.empty()) {
    for (auto& [name, members] : io::read_feature_groups(options.groups_file))
      groups.push_back({std::move(name), {}, std::move(members)});
  }
  PermutedFeatures features{.grouped = !groups.empty()};
  if (!features.grouped) {
    features.names = finder.names();
    for (std::size_t column = 0; column < features.names.size(); ++column)
      features.columns.push_back({column});
  }
  std::set<std::string> seen;
  for (const FeatureGroup& group : groups) {
    if (!seen.insert(group.name).second)
      throw UsageError(fmt::format("two groups are named '{}'", group.name));
    features.names.push_back(group.name);
    features.columns.push_back(finder.members(group));
  }
  return features;
}

}  // namespace mixtide::app
