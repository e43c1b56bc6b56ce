#include "support/scratch.hpp"

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace mixtide::testing {

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "mixtide-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path reference_data() {
  const char* folder = std::getenv("MIXTIDE_REFERENCE_DATA");
  return folder != nullptr && std::filesystem::is_directory(folder) ? folder : "";
}

}  // namespace mixtide::testing
