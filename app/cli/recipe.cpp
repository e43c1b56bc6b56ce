#include "recipe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <utility>

#include "feature_options.hpp"
#include "measures.hpp"
#include "speaker_options.hpp"

namespace mixtide::cli {
namespace {

namespace fs = std::filesystem;

/// Bob renamed the recipe in 2022.
constexpr std::array<std::string_view, 2> built_in_recipes{"gmm-default", "gmm-voxforge"};
/// What Bob calls some keys.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> bobs_keys{
    {{"number-of-gaussians", "ubm.components"},
     {"gaussians", "ubm.components"},
     {"relevance-factor", "enroll.relevance"},
     {"ubm-training-iterations", "ubm.iterations"},
     {"mean-var-update-threshold", "ubm.variance-floor"}}};
constexpr std::size_t longest_recipe = 1 << 20;

/// As it would be typed after an option; nothing for a table or a date.
std::optional<std::string> option_text(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return fmt::to_string(number->get());
  if (const auto* number = node.as_floating_point()) return fmt::to_string(number->get());
  if (const auto* truth = node.as_boolean()) return truth->get() ? "yes" : "no";
  if (!node.is_array()) return std::nullopt;
  std::vector<std::string> parts;
  for (const toml::node& item : *node.as_array()) parts.push_back(option_text(item).value_or("?"));
  return fmt::to_string(fmt::join(parts, ","));
}

bool is_built_in(const std::string& name) {
  return std::ranges::count(built_in_recipes, lower_case(name)) > 0;
}

bool names_a_file(const std::string& init) { return init.find_first_of("./") != std::string::npos; }

/// The right option in the wrong table or in none, or Bob's name for it, or else the nearest spelling.
std::string nearest_key(const std::string& key, const std::map<std::string, Parser>& tables) {
  const std::string typed = key.substr(key.find('.') + 1);
  std::vector<std::string> keys, namesakes;
  for (const auto& [table, parser] : tables) {
    for (const std::string& option : parser.names()) {
      keys.push_back(table + "." + option);
      if (option == typed) namesakes.push_back(keys.back());
    }
  }
  for (const auto& [theirs, ours] : bobs_keys) {
    if (theirs == typed) namesakes.emplace_back(ours);
  }
  return nearest_word(key, namesakes.empty() ? keys : namesakes);
}

}  // namespace

std::string RecipeLayers::built_in_names() { return fmt::to_string(fmt::join(built_in_recipes, "|")); }

void RecipeLayers::load(const std::string& name_or_file) {
  name_ = fs::path(name_or_file).filename();
  if (is_built_in(name_or_file)) return;
  std::error_code error;
  std::ifstream file(name_or_file, std::ios::binary);
  if (!file || fs::is_directory(name_or_file, error)) {
    throw UsageError(
        fmt::format("--recipe {} is neither built in ({}) nor a file that can be read.{}", name_or_file,
                    fmt::join(built_in_recipes, ", "),
                    suggestion(name_or_file, {built_in_recipes.begin(), built_in_recipes.end()})));
  }
  std::string text(longest_recipe + 1, '\0');
  text.resize(static_cast<std::size_t>(file.read(text.data(), std::ssize(text)).gcount()));
  if (text.size() > longest_recipe) throw UsageError(name_or_file + " is over 1 MiB, so it is no recipe");
  load_toml(text, name_or_file, fs::path(name_or_file).parent_path());
}

void RecipeLayers::load_toml(const std::string& text, const std::string& origin, const fs::path& folder) try {
  const auto take = [&](const std::string& key, const toml::node& node) {
    const std::string place = fmt::format("{}, line {}", origin, node.source().begin.line);
    std::optional<std::string> value = option_text(node);
    if (!value)
      throw UsageError(fmt::format("{}: {} must be a number, a string, true, false or a list", place, key));
    if (lower_case(key) == "ubm.init" && names_a_file(*value)) value = folder / *value;
    put({key, *value, place});
  };
  for (const auto& [name, node] : toml::parse(text)) {
    if (!node.is_table()) {
      take(std::string(name.str()), node);
      continue;
    }
    for (const auto& [option, value] : *node.as_table())
      take(fmt::format("{}.{}", name.str(), option.str()), value);
  }
} catch (const toml::parse_error& error) {
  throw UsageError(
      fmt::format("{}, line {}, is not TOML: {}. Write lines such as components = 512 or norm = \"s\" under "
                  "[ubm] or [score], in UTF-8.",
                  origin, error.source().begin.line, error.description()));
}

void RecipeLayers::set(const std::string& assignment, const std::string& origin) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string::npos)
    throw UsageError(
        fmt::format("{} takes KEY=VALUE, such as ubm.components=512, not '{}'", origin, assignment));
  put({assignment.substr(0, equals), assignment.substr(equals + 1), origin});
}

void RecipeLayers::put(Setting setting) {
  setting.key = lower_case(setting.key);
  std::ranges::replace(setting.key, '_', '-');
  std::erase_if(settings_, [&](const Setting& earlier) { return earlier.key == setting.key; });
  settings_.push_back(std::move(setting));
}

speaker::Recipe RecipeLayers::recipe(fs::path& start) const {
  speaker::Recipe recipe = speaker::gmm_default();
  if (!name_.empty()) recipe.name = name_;
  const std::size_t usual_components = std::exchange(recipe.ubm.components, 0);
  std::map<std::string, Parser> tables;
  declare_front_end(tables["features"], recipe.features);
  declare_mixture(tables["ubm"], recipe.ubm, start);
  declare_enrolment(tables["enroll"], recipe.enroll);
  declare_scoring(tables["score"], recipe.score);
  declare_costs(tables["evaluate"], recipe.evaluate);
  for (const Setting& setting : settings_) try {
      const std::size_t dot = setting.key.find('.');
      const auto table = tables.find(setting.key.substr(0, dot));
      if (dot == std::string::npos || table == tables.end() ||
          !table->second.set(setting.key.substr(dot + 1), setting.key, setting.value))
        throw UsageError(fmt::format("unknown recipe key '{}'. Did you mean {}?", setting.key,
                                     nearest_key(setting.key, tables)));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}: {}", setting.origin, error.what()));
    }
  // A start in a file has its own number of components.
  if (recipe.ubm.components == 0 && start.empty()) recipe.ubm.components = usual_components;
  return recipe;
}

}  // namespace mixtide::cli
