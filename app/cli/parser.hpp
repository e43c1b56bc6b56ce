#pragma once

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "values.hpp"

namespace mixtide::cli {

struct Option {
  std::string name;   ///< Without dashes; "components,k" adds a short form.
  std::string value;  ///< What the help calls its value; empty for a switch.
  std::string help;
  std::string by_default = {};  ///< For the help. The typed members of Parser fill it in from their target.
  bool repeats = false;         ///< Whether it may be given more than once.
};

/// Splits at spaces outside quotes, and expands nothing. Throws a UsageError that names `option`.
std::vector<std::string> split_words(const std::string& option, const std::string& text);

/// The options of one command. Each is bound to a target, which must outlive parse().
class Parser {
 public:
  using Handler = std::function<void(const std::string& flag, const std::string& text)>;

  /// Later options are listed under this heading.
  void section(std::string title) { sections_.push_back({std::move(title), {}}); }

  void add(Option option, Handler handler);
  void flag(const std::string& name, const std::string& help, bool& target);
  void yes_or_no(const std::string& name, const std::string& help, bool& target);
  void text(Option option, std::string& target);
  /// Refuses an empty one, which is what an unset shell variable gives.
  void path(Option option, std::filesystem::path& target);
  void number(Option option, double& target);

  /// A target outside the bounds has no default to show.
  template <std::unsigned_integral Count>
  void count(Option option, Count& target, Bounds bounds = {}) {
    if (target >= bounds.least) option.by_default = std::to_string(target);
    add(std::move(option), [&target, bounds](const std::string& flag, const std::string& text) {
      target = parse_count(flag, text, bounds);
    });
  }

  template <class Target, class Value = Target>
  void choice(Option option, Target& target, const std::vector<std::pair<std::string, Value>>& choices) {
    std::vector<std::string> words;
    for (const auto& [word, value] : choices) {
      option.value += (words.empty() ? "" : "|") + word;
      if (target == value) option.by_default = word;
      words.push_back(word);
    }
    add(std::move(option), [&target, words, choices](const std::string& flag, const std::string& text) {
      target = choices[parse_word(flag, text, words)].second;
    });
  }

  /// The next argument that is not an option; required.
  void operand(std::string name, std::filesystem::path& target);
  /// All the remaining ones; at least one.
  void operands(std::string name, std::vector<std::filesystem::path>& target);

  /// Throws UsageError. Returns false, having set nothing, if the arguments ask for help.
  bool parse(const std::vector<std::string>& arguments) const;
  std::string help() const;
  bool takes(const std::string& name) const;
  /// The long names of its options.
  std::vector<std::string> names() const;
  /// Gives one option a value, calling it `flag` in messages. False if there is no such option.
  bool set(const std::string& name, const std::string& flag, const std::string& text) const;

 private:
  struct Entry {
    Option option;
    Handler handler;
  };
  struct Section {
    std::string title;
    std::vector<Entry> entries;
  };
  struct Operand {
    std::string name;
    std::function<void(const std::filesystem::path&)> take;
    bool repeats = false;
  };
  struct Description;

  void take_operands(const std::vector<std::string>& given) const;

  std::vector<Section> sections_;
  std::vector<Operand> operands_;
};

}  // namespace mixtide::cli
