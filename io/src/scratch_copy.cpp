#include <mixtide/io/scratch_copy.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include <mixtide/engine/block.hpp>

#include "file.hpp"

namespace mixtide::io {
namespace {

/// Row i lies at i times the size of a row. A rank writes only the rows that it reads; the rest are holes.
class ScratchRows final : public ScratchCopy {
 public:
  explicit ScratchRows(const engine::Source& source) : source_(source) {}

  void keep_in(const std::filesystem::path& folder) override {
    folder_ = folder;
    make_folders(folder);
    std::string name = folder / ".mixtide-rows-XXXXXX";
    file_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
    if (file_.get() < 0)
      throw Error(fmt::format("cannot write in --scratch {}: {}", folder.string(), system_message()));
    ::unlink(name.c_str());
  }

  const engine::Catalog& catalog() const override { return source_.catalog(); }
  std::unique_ptr<engine::Reader> open() const override { return std::make_unique<CopyReader>(*this); }
  std::string describe(std::size_t entry) const override { return source_.describe(entry); }
  std::string key(std::uint64_t sample) const override { return source_.key(sample); }
  engine::Needs needs() const override { return source_.needs(); }
  const engine::Source* weights() const override { return source_.weights(); }

  std::string trouble() const override {
    const std::lock_guard lock(mutex_);
    return trouble_;
  }

 private:
  class CopyReader : public engine::Reader {
   public:
    explicit CopyReader(const ScratchRows& copy) : copy_(copy) {}

    void read(std::size_t entry, engine::Range rows, std::span<std::byte> out) override {
      const std::uint64_t start = copy_.catalog().entry_rows(entry).first;
      const engine::Range place{start + rows.first, start + rows.end};
      if (copy_.fetch(place, out)) return;
      if (!original_) original_ = copy_.source_.open();
      original_->read(entry, rows, out);
      copy_.keep(place, out);
    }

   private:
    const ScratchRows& copy_;
    std::unique_ptr<engine::Reader> original_;
  };

  bool fetch(engine::Range rows, std::span<std::byte> out) const {
    {
      const std::lock_guard lock(mutex_);
      if (kept_.first_gap(rows).size() > 0) return false;
    }
    return transfer(::pread, rows, out);
  }

  void keep(engine::Range rows, std::span<const std::byte> bytes) const {
    if (file_.get() < 0 || !trouble().empty() || !transfer(::pwrite, rows, bytes)) return;
    const std::lock_guard lock(mutex_);
    kept_.insert(rows);
  }

  template <class Call, class Byte>
  bool transfer(Call call, engine::Range rows, std::span<Byte> bytes) const {
    const std::uint64_t offset = rows.first * catalog().row_bytes();
    for (std::size_t done = 0; done < bytes.size();) {
      const ssize_t count =
          call(file_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) {
        const std::string cause = count < 0 ? system_message() : "its file was cut short";
        const std::lock_guard lock(mutex_);
        trouble_ = fmt::format("--scratch {}: {}", folder_.string(), cause);
        return false;
      }
      done += static_cast<std::size_t>(count);
    }
    return true;
  }

  const engine::Source& source_;
  std::filesystem::path folder_;
  Descriptor file_;
  mutable std::mutex mutex_;
  mutable engine::BlockSet kept_;  ///< Of rows.
  mutable std::string trouble_;
};

}  // namespace

std::unique_ptr<ScratchCopy> make_scratch_copy(const engine::Source& source) {
  return std::make_unique<ScratchRows>(source);
}

}  // namespace mixtide::io
