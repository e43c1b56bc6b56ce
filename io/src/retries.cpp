#include "retries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

namespace mixtide::io {
namespace {

constexpr std::array passing_errors = {
    EIO,     ESTALE,      ETIMEDOUT,    EAGAIN,    EINTR,    EBUSY,      EREMOTEIO,    ECOMM,
    ENOLINK, ENOTCONN,    ESHUTDOWN,    EHOSTDOWN, ENETDOWN, ENETRESET,  ECONNABORTED, ECONNREFUSED,
    ENOBUFS, ENETUNREACH, EHOSTUNREACH, ENOMEM,    ENFILE,   ECONNRESET, EMFILE};

constexpr std::array pause_milliseconds = {50, 200, 800, 3200};

thread_local int noticed = 0;

}  // namespace

void notice_system_error(int code) {
  if (std::ranges::count(passing_errors, code) > 0) noticed = code;
}

void Retries::run(const std::function<std::string()>& name, const std::function<void(bool again)>& work) {
  std::string cause;
  for (std::size_t failures = 0;; ++failures) {
    noticed = 0;
    try {
      work(failures > 0);
    } catch (const Stopped&) {
      throw;
    } catch (const Error&) {
      if (noticed == 0) throw;
    }
    if (noticed == 0) break;
    cause = std::generic_category().message(noticed);
    if (failures == pause_milliseconds.size()) {
      throw StorageError(fmt::format("cannot read it in {} tries: {}; check its file system, then run again",
                                     failures + 1, cause));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_milliseconds[failures]));
  }
  if (cause.empty()) return;
  const std::lock_guard lock(mutex_);
  if (tally_.count++ == 0) tally_.first = fmt::format("{}: {}", name(), cause);
}

void Retries::warn(engine::Context& context) {
  Tally mine;
  {
    const std::lock_guard lock(mutex_);
    std::swap(mine, tally_);
  }
  const std::int64_t count = context.ranks().sum(static_cast<std::int64_t>(mine.count));
  if (count == 0) return;
  const std::vector<Tally> all = context.ranks().gather(mine);
  const auto first = std::ranges::find_if(all, [](const Tally& tally) { return tally.count > 0; });
  context.warn(fmt::format("{}{}; the read succeeded when it was tried again{}", first->first,
                           all.size() > 1 ? fmt::format(" on rank {}", first - all.begin()) : "",
                           count > 1 ? fmt::format(", as did {} more", count - 1) : ""));
}

}  // namespace mixtide::io
