#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <mixtide/experiment.hpp>

namespace mixtide::cli {

/// The recipe of `run`, in layers: a built-in one, then a TOML file, then --set. Its keys are the commands'
/// long options, so each has one name, one meaning and one check. Faults are UsageErrors that say where a key
/// was set.
class RecipeLayers {
 public:
  /// A built-in recipe's name, or a file.
  void load(const std::string& name_or_file);
  /// "table.key=value".
  void set(const std::string& assignment, const std::string& origin);

  /// `start` becomes the file that ubm.init names, if any.
  speaker::Recipe recipe(std::filesystem::path& start) const;

  /// For the help: the names of the built-in recipes.
  static std::string built_in_names();

 private:
  struct Setting {
    std::string key;  ///< "table.option".
    std::string value;
    std::string origin;
  };
  void put(Setting setting);
  void load_toml(const std::string& text, const std::string& origin, const std::filesystem::path& folder);

  std::string name_;
  std::vector<Setting> settings_;
};

}  // namespace mixtide::cli
