#include <array>

#include <mixtide/engine/random.hpp>

#include "fuzz/targets.hpp"
#include "scanned.hpp"

namespace mixtide::testing {
namespace {

std::string mutated(std::string input, const engine::Random& random) {
  constexpr std::array<std::string_view, 10> extremes = {
      "0", "-1", "4294967296", "99999999999999999999", "\xff\xff\xff\x7f", "\"", "\n", " ", ",", "[]"};
  std::uint64_t draws = 0;
  const auto below = [&](std::uint64_t end) { return random.below(end, draws++); };
  for (std::uint64_t changes = 1 + below(3); changes > 0 && !input.empty(); --changes) {
    const std::size_t place = below(input.size());
    const std::string_view extreme = extremes[below(extremes.size())];
    const std::size_t length = 1 + below(8);
    switch (below(6)) {
      case 0:
        input[place] = static_cast<char>(input[place] ^ 1 << below(8));
        break;
      case 1:
        input.replace(place, extreme.size(), extreme);
        break;
      case 2:
        input.insert(place, extreme);
        break;
      case 3:
        input.erase(place, length);
        break;
      case 4:
        input.insert(place, input.substr(below(input.size()), length));
        break;
      default:
        input.resize(place);
    }
  }
  return input;
}

/// The sanitizers judge the rest.
TEST(Parsers, AcceptOrRefuseMutatedInput) {
  for (const fuzz::Target& target : fuzz::targets()) {
    SCOPED_TRACE(target.name);
    const ScratchFolder folder;
    const std::vector<std::string> seeds = target.seeds();
    for (const std::string& seed : seeds) {
      EXPECT_EQ(error_of([&] { target.parse(seed, folder.path()); }), "no error") << seed;
    }
    std::array<int, 2> verdicts{};
    for (std::uint64_t round = 0; round < 400; ++round) {
      const std::string input = mutated(seeds[round % seeds.size()], engine::Random(round));
      EXPECT_NO_THROW(++verdicts[target.accepts(input, folder.path()) ? 1 : 0]) << "round " << round;
    }
    EXPECT_THAT(verdicts, ::testing::Each(::testing::Gt(0)));
  }
}

}  // namespace
}  // namespace mixtide::testing
