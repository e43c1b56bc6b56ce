#pragma once

#include <gmock/gmock.h>

#include <mixtide/io/inputs.hpp>

#include "support/arrays.hpp"
#include "support/scratch.hpp"
#include "support/thread_ranks.hpp"

namespace mixtide::testing {

using Strings = std::vector<std::string>;

/// The first rank's result.
std::unique_ptr<io::Inputs> scan(const io::InputSpec& spec, const RankSetup& setup = {});

std::vector<double> read_rows(const engine::Source& source, engine::Reader& reader, std::size_t entry,
                              engine::Range rows);
std::vector<double> all_values(const engine::Source& source);
Strings keys(const engine::Source& source);

/// Seeded whole numbers from 0 to 99, which every stored type holds exactly.
StoredArray numbered(const std::vector<std::uint64_t>& shape, std::uint64_t seed = 0);

/// The message of the Error that `work` throws, or "no error".
std::string error_of(const std::function<void()>& work);
/// The same for scanning and reading all rows.
std::string input_error(const io::InputSpec& spec, const RankSetup& setup = {});
/// Matches text that holds all these parts.
::testing::Matcher<std::string> Says(const Strings& parts);

/// Hidden ones too, sorted.
Strings names_in(const std::filesystem::path& folder);

struct Messages : Observer {
  std::string text;
  void message(Severity /*severity*/, std::string_view line) override { text += line; }
};

}  // namespace mixtide::testing
