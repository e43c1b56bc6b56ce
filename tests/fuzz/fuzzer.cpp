// `fuzzer` names the targets. `fuzzer TARGET FOLDER [libFuzzer's arguments]` runs one, with its files in
// FOLDER and its seeds in FOLDER/corpus.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "targets.hpp"

namespace {

const mixtide::fuzz::Target* target = nullptr;
std::filesystem::path work_folder;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const auto all = mixtide::fuzz::targets();
  char** words = *arguments;
  const auto found = std::ranges::find(all, *count > 2 ? words[1] : "", &mixtide::fuzz::Target::name);
  if (found == all.end()) {
    for (const auto& one : all) std::cout << one.name << '\n';
    std::exit(*count > 1 ? 2 : 0);
  }
  target = &*found;
  const std::filesystem::path folder = words[2];
  work_folder = folder / "work";
  std::filesystem::create_directories(folder / "corpus");
  int number = 0;
  for (const std::string& seed : target->seeds()) {
    std::ofstream(folder / "corpus" / ("seed-" + std::to_string(number++)), std::ios::binary) << seed;
  }
  words[2] = words[0];
  *arguments += 2;
  *count -= 2;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  target->accepts({reinterpret_cast<const char*>(data), size}, work_folder);
  return 0;
}
