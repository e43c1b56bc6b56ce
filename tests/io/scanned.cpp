#include "scanned.hpp"

#include <algorithm>

#include <mixtide/engine/random.hpp>

namespace mixtide::testing {

std::unique_ptr<io::Inputs> scan(const io::InputSpec& spec, const RankSetup& setup) {
  std::unique_ptr<io::Inputs> inputs;
  on_ranks(setup, [&](engine::Context& context) {
    auto mine = io::scan_inputs(context, spec);
    const Strings mine_keys = keys(*mine);
    EXPECT_THAT(context.ranks().gather(mine_keys), ::testing::Each(mine_keys));
    if (context.ranks().is_root()) inputs = std::move(mine);
  });
  return inputs;
}

std::vector<double> read_rows(const engine::Source& source, engine::Reader& reader, std::size_t entry,
                              engine::Range rows) {
  const auto read_as = [&](auto zero) {
    std::vector values(rows.size() * source.catalog().columns(), zero);
    reader.read(entry, rows, std::as_writable_bytes(std::span(values)));
    return std::vector<double>(values.begin(), values.end());
  };
  return source.catalog().type() == engine::ElementType::float32 ? read_as(0.0F) : read_as(0.0);
}

std::vector<double> all_values(const engine::Source& source) {
  std::vector<double> all;
  const auto reader = source.open();
  for (std::size_t entry = 0; entry < source.catalog().entries(); ++entry) {
    const auto values = read_rows(source, *reader, entry, {0, source.catalog().entry_rows(entry).size()});
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

Strings keys(const engine::Source& source) {
  Strings all;
  for (std::uint64_t sample = 0; sample < source.catalog().samples(); ++sample)
    all.push_back(source.key(sample));
  return all;
}

StoredArray numbered(const std::vector<std::uint64_t>& shape, std::uint64_t seed) {
  std::size_t size = 1;
  for (const std::uint64_t length : shape) size *= length;
  StoredArray array{shape, std::vector<double>(size)};
  const engine::Random random(seed);
  for (std::size_t i = 0; i < size; ++i) array.values[i] = static_cast<double>(random.below(100, i));
  return array;
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string input_error(const io::InputSpec& spec, const RankSetup& setup) {
  return error_of([&] {
    const auto inputs = scan(spec, setup);
    inputs->require_rows();
    all_values(*inputs);
  });
}

::testing::Matcher<std::string> Says(const Strings& parts) {
  std::vector<::testing::Matcher<std::string>> matchers;
  for (const std::string& part : parts) matchers.emplace_back(::testing::HasSubstr(part));
  return ::testing::AllOfArray(matchers);
}

Strings names_in(const std::filesystem::path& folder) {
  Strings names;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

}  // namespace mixtide::testing
