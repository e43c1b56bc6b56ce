#include <mixtide/io/scratch_spill.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "file.hpp"

namespace mixtide::io {
namespace {

class ScratchSpill final : public engine::Spill {
 public:
  explicit ScratchSpill(const std::filesystem::path& folder) : folder_(folder) {
    make_folders(folder);
    std::string name = folder / ".mixtide-spill-XXXXXX";
    file_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
    if (file_.get() < 0)
      throw Error(fmt::format("cannot write in --scratch {}: {}", folder.string(), system_message()));
    ::unlink(name.c_str());
  }

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    transfer(::pwrite, offset, bytes);
  }
  void read(std::uint64_t offset, std::span<std::byte> bytes) override { transfer(::pread, offset, bytes); }

 private:
  template <class Call, class Byte>
  void transfer(Call call, std::uint64_t offset, std::span<Byte> bytes) const {
    for (std::size_t done = 0; done < bytes.size();) {
      const ssize_t count =
          call(file_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) {
        const std::string cause = count < 0 ? system_message() : "its file was cut short";
        throw Error(fmt::format("--scratch {}: {}", folder_.string(), cause));
      }
      done += static_cast<std::size_t>(count);
    }
  }

  std::filesystem::path folder_;
  Descriptor file_;
};

}  // namespace

std::unique_ptr<engine::Spill> make_scratch_spill(const std::filesystem::path& folder) {
  return std::make_unique<ScratchSpill>(folder);
}

}  // namespace mixtide::io
