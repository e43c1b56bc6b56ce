#include <dlfcn.h>
#include <fmt/format.h>

#include <limits>
#include <vector>

#include <mixtide/error.hpp>

#include "runtime.hpp"

namespace mixtide::gpu {
namespace {

// The part of nccl.h that is used, as it has been since 2.14, so that building needs no NCCL.
constexpr int oldest_version = 21400;  // The first whose calls need not block.
constexpr int success = 0;
constexpr int in_progress = 7;
constexpr int int64_type = 4;
constexpr int uint64_type = 5;
constexpr int sum_operation = 0;
constexpr int max_operation = 2;

using Handle = void*;

struct Config {
  std::size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = oldest_version;
  int blocking = 0;
  int undefined =
      std::numeric_limits<int>::min();  ///< Later versions have a field where this one has padding.
};

struct Functions {
  int (*get_version)(int*) = nullptr;
  int (*get_unique_id)(Nccl::Id*) = nullptr;
  int (*init_rank)(Handle*, int, Nccl::Id, int, Config*) = nullptr;
  int (*get_state)(Handle, int*) = nullptr;
  int (*abort)(Handle) = nullptr;
  int (*group_start)() = nullptr;
  int (*group_end)() = nullptr;
  int (*all_reduce)(const void*, void*, std::size_t, int, int, Handle, cudaStream_t) = nullptr;
  const char* (*error_text)(int) = nullptr;

  void check(int status) const {
    if (status == success || status == in_progress) return;
    throw Error(fmt::format("NCCL failed: {}. NCCL_DEBUG=WARN shows why; MIXTIDE_NCCL=off does without it",
                            error_text(status)));
  }

  /// The calls of one thread for several cards must form a group, and a group must always be closed.
  template <class Call>
  void for_each_card(std::size_t cards, Call call) const {
    check(group_start());
    try {
      for (std::size_t i = 0; i < cards; ++i) check(call(i));
    } catch (...) {
      group_end();
      throw;
    }
    check(group_end());
  }
};

class NcclClique : public Clique {
 public:
  NcclClique(const Functions& nccl, std::size_t cards) : nccl_(nccl), handles_(cards) {}
  ~NcclClique() override {
    for (Handle handle : handles_) {
      if (handle != nullptr) nccl_.abort(handle);
    }
  }

  void connect(const Nccl::Id& id, std::span<const int> cards, int first, int members) {
    nccl_.for_each_card(cards.size(), [&](std::size_t i) {
      Config config;
      select_card(cards[i]);
      return nccl_.init_rank(&handles_[i], members, id, first + static_cast<int>(i), &config);
    });
  }

  bool ready() override {
    bool all = true;
    for (Handle handle : handles_) {
      int state = success;
      nccl_.check(nccl_.get_state(handle, &state));
      nccl_.check(state);
      all = all && state == success;
    }
    return all;
  }

  void all_reduce(std::span<const Part> parts, std::size_t words, engine::Reduction reduction) override {
    const bool sum = reduction == engine::Reduction::sum;
    nccl_.for_each_card(parts.size(), [&](std::size_t i) {
      return nccl_.all_reduce(parts[i].from, parts[i].to, words, sum ? int64_type : uint64_type,
                              sum ? sum_operation : max_operation, handles_[i],
                              native_handle(*parts[i].stream));
    });
  }

 private:
  Functions nccl_;
  std::vector<Handle> handles_;
};

/// It is never unloaded, because its threads may outlive a communicator.
class NcclLibrary : public Nccl {
 public:
  explicit NcclLibrary(const std::string& path)
      : path_(path), library_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr)
      throw Error(fmt::format("NCCL was not loaded ({}); MIXTIDE_NCCL can name its file", dlerror()));
    find(nccl_.get_version, "ncclGetVersion");
    find(nccl_.error_text, "ncclGetErrorString");
    nccl_.check(nccl_.get_version(&version_));
    if (version_ < oldest_version) throw Error(fmt::format("{} is older than NCCL 2.14", path));
    find(nccl_.get_unique_id, "ncclGetUniqueId");
    find(nccl_.init_rank, "ncclCommInitRankConfig");
    find(nccl_.get_state, "ncclCommGetAsyncError");
    find(nccl_.abort, "ncclCommAbort");
    find(nccl_.group_start, "ncclGroupStart");
    find(nccl_.group_end, "ncclGroupEnd");
    find(nccl_.all_reduce, "ncclAllReduce");
  }

  int version() const override { return version_; }

  Id make_id() override {
    Id id{};
    nccl_.check(nccl_.get_unique_id(&id));
    return id;
  }

  std::unique_ptr<Clique> connect(const Id& id, std::span<const int> cards, int first, int members) override {
    auto clique = std::make_unique<NcclClique>(nccl_, cards.size());
    clique->connect(id, cards, first, members);
    return clique;
  }

 private:
  template <class Function>
  void find(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library_, name));
    if (function == nullptr) throw Error(fmt::format("{} is not NCCL: it has no {}", path_, name));
  }

  std::string path_;
  void* library_;
  Functions nccl_;
  int version_ = 0;
};

}  // namespace

std::unique_ptr<Nccl> load_nccl_library(const std::string& path) {
  return std::make_unique<NcclLibrary>(path);
}

}  // namespace mixtide::gpu
