#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// Turns the text of an option into its value. Failures are UsageErrors that name `option`.
namespace mixtide::cli {

struct Bounds {
  std::uint64_t least = 0;
  std::uint64_t most = UINT64_MAX;
};

std::uint64_t parse_count(std::string_view option, std::string_view text, Bounds bounds = {});

/// Finite and not negative.
double parse_number(std::string_view option, std::string_view text);

/// Finite.
double parse_signed_number(std::string_view option, std::string_view text);

/// "512M", "1.5GiB", "2 g", or plain bytes. Units are binary.
std::uint64_t parse_size(std::string_view option, std::string_view text);

/// Seconds, more than 0, from "23h", "1h30m", "0.5 s", "2days", "23:00:00", or plain seconds.
double parse_duration(std::string_view option, std::string_view text);

/// The index of `text` among `words`, in any letter case.
std::size_t parse_word(std::string_view option, std::string_view text, const std::vector<std::string>& words);

/// A switch has no text on the command line, but yes or no in a recipe.
bool parse_switch(std::string_view option, std::string_view text);

std::string lower_case(std::string_view text);

/// The word that the fewest edits make of `text`; empty if that takes more than `most_edits`.
std::string nearest_word(std::string_view text, const std::vector<std::string>& words,
                         std::size_t most_edits = SIZE_MAX - 1);

/// " Did you mean X?" for the word nearest to `text`, or nothing if none is near.
std::string suggestion(std::string_view text, const std::vector<std::string>& words);

}  // namespace mixtide::cli
