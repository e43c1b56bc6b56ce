#include "parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/program_options.hpp>
#include <map>
#include <set>
#include <sstream>

#include <mixtide/error.hpp>

namespace mixtide::cli {
namespace po = boost::program_options;
namespace {

constexpr unsigned help_width = 100;

std::string long_name(const Option& option) { return option.name.substr(0, option.name.find(',')); }

std::filesystem::path parse_path(const std::string& name, const std::string& text) {
  if (text.empty()) throw UsageError(name + " is empty; give a path");
  return text;
}

}  // namespace

/// The options as Boost knows them: all values are text, so that one set of rules converts them.
struct Parser::Description {
  explicit Description(const std::vector<Section>& sections) {
    for (const Section& section : sections) {
      po::options_description group(section.title, help_width);
      for (const Entry& entry : section.entries) add(group, entry);
      if (&section == &sections.back()) group.add_options()("help,h", "Show this help");
      all.add(group);
    }
  }

  void add(po::options_description& group, const Entry& entry) {
    const Option& option = entry.option;
    const std::string help = option.by_default.empty()
                                 ? option.help
                                 : fmt::format("{} (default: {})", option.help, option.by_default);
    if (option.value.empty()) {
      group.add_options()(option.name.c_str(), help.c_str());
    } else {
      group.add_options()(option.name.c_str(), po::value<std::string>()->value_name(option.value),
                          help.c_str());
    }
    handlers[long_name(option)] = &entry.handler;
    flags.push_back("--" + long_name(option));
    if (option.repeats) repeating.insert(flags.back());
  }

  std::vector<po::option> split(const std::vector<std::string>& arguments) const {
    namespace style = po::command_line_style;
    try {
      return po::command_line_parser(arguments)
          .options(all)
          .style(style::unix_style ^ style::allow_guessing)
          .run()
          .options;
    } catch (const po::unknown_option& error) {
      const std::string flag = error.get_option_name().substr(0, error.get_option_name().find('='));
      throw UsageError(fmt::format("unknown option {}.{}", flag, suggestion(flag, flags)));
    } catch (const po::error& error) {
      throw UsageError(error.what());
    }
  }

  po::options_description all{help_width};
  std::map<std::string, const Handler*> handlers;
  std::vector<std::string> flags{"--help"};
  std::set<std::string> repeating;
};

void Parser::add(Option option, Handler handler) {
  if (sections_.empty()) section("Options");
  sections_.back().entries.push_back({std::move(option), std::move(handler)});
}

void Parser::flag(const std::string& name, const std::string& help, bool& target) {
  add({name, "", help}, [&target](const std::string&, const std::string&) { target = true; });
}

void Parser::yes_or_no(const std::string& name, const std::string& help, bool& target) {
  add({name, "yes|no", help, target ? "yes" : "no"},
      [&target](const std::string& flag, const std::string& text) {
        target = parse_word(flag, text, {"yes", "no", "true", "false"}) % 2 == 0;
      });
}

void Parser::text(Option option, std::string& target) {
  add(std::move(option), [&target](const std::string&, const std::string& text) { target = text; });
}

void Parser::path(Option option, std::filesystem::path& target) {
  add(std::move(option),
      [&target](const std::string& flag, const std::string& text) { target = parse_path(flag, text); });
}

void Parser::number(Option option, double& target) {
  option.by_default = fmt::format("{}", target);
  add(std::move(option),
      [&target](const std::string& flag, const std::string& text) { target = parse_number(flag, text); });
}

void Parser::operand(std::string name, std::filesystem::path& target) {
  operands_.push_back({std::move(name), [&target](const std::filesystem::path& path) { target = path; }});
}

void Parser::operands(std::string name, std::vector<std::filesystem::path>& target) {
  operands_.push_back(
      {std::move(name), [&target](const std::filesystem::path& path) { target.push_back(path); }, true});
}

bool Parser::parse(const std::vector<std::string>& arguments) const {
  const Description description(sections_);
  const std::vector<po::option> given = description.split(arguments);
  if (std::any_of(given.begin(), given.end(),
                  [](const po::option& one) { return one.string_key == "help"; })) {
    return false;
  }
  std::vector<std::string> positional;
  std::set<std::string> seen;
  for (const po::option& one : given) {
    const std::string text = one.value.empty() ? "" : one.value.front();
    const std::string flag = "--" + one.string_key;
    if (one.string_key.empty()) {
      positional.push_back(text);
      continue;
    }
    if (!seen.insert(flag).second && !description.repeating.contains(flag))
      throw UsageError(flag + " is given more than once");
    const auto& flags = description.flags;
    if (std::find(flags.begin(), flags.end(), text) != flags.end()) {
      throw UsageError(fmt::format("{} needs a value, but {} follows it", flag, text));
    }
    (*description.handlers.at(one.string_key))(flag, text);
  }
  take_operands(positional);
  return true;
}

void Parser::take_operands(const std::vector<std::string>& given) const {
  std::size_t next = 0;
  for (const Operand& operand : operands_) {
    if (next == given.size()) throw UsageError(operand.name + " is missing");
    do {
      operand.take(parse_path(operand.name, given[next++]));
    } while (operand.repeats && next < given.size());
  }
  if (next < given.size()) throw UsageError(fmt::format("unexpected argument '{}'", given[next]));
}

bool Parser::takes(const std::string& name) const { return Description(sections_).handlers.contains(name); }

std::vector<std::string> Parser::names() const {
  std::vector<std::string> all;
  for (const auto& handler : Description(sections_).handlers) all.push_back(handler.first);
  return all;
}

bool Parser::set(const std::string& name, const std::string& flag, const std::string& text) const {
  const Description description(sections_);
  const auto found = description.handlers.find(name);
  if (found != description.handlers.end()) (*found->second)(flag, text);
  return found != description.handlers.end();
}

std::vector<std::string> split_words(const std::string& option, const std::string& text) {
  try {
    return po::split_unix(text);
  } catch (const std::runtime_error& error) {
    throw UsageError(fmt::format("{} has a stray backslash: {}", option, error.what()));
  }
}

std::string Parser::help() const {
  std::ostringstream text;
  text << Description(sections_).all;
  return text.str();
}

}  // namespace mixtide::cli
