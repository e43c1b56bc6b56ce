#include "emulator/fiber.hpp"

#include <boost/context/detail/fcontext.hpp>

#ifdef MIXTIDE_ANNOUNCE_FIBERS
#include <sanitizer/asan_interface.h>
#define MIXTIDE_ANNOUNCE(call) call
#else
#define MIXTIDE_ANNOUNCE(call)
#endif

namespace mixtide::gpu::emulator {
namespace {

namespace context = boost::context::detail;

constexpr std::size_t stack_bytes = std::size_t{64} << 10;

}  // namespace

struct Fiber::Start {
  static void enter(context::transfer_t from) {
    auto* fiber = static_cast<Fiber*>(from.data);
    fiber->other_ = from.fctx;
    MIXTIDE_ANNOUNCE(__sanitizer_finish_switch_fiber(nullptr, &fiber->caller_stack_, &fiber->caller_bytes_));
    fiber->body_();
  }
};

Fiber::Fiber(void (*body)(), std::size_t colour)
    : body_(body), stack_(std::make_unique_for_overwrite<std::byte[]>(stack_bytes)) {
  const std::size_t bytes = stack_bytes - colour % 32 * 320;
  other_ = context::make_fcontext(stack_.get() + bytes, bytes, Start::enter);
}

Fiber::~Fiber() {  // NOLINT(modernize-use-equals-default)
  MIXTIDE_ANNOUNCE(__asan_unpoison_memory_region(stack_.get(), stack_bytes));
}

void Fiber::resume() {
  [[maybe_unused]] void* frames = nullptr;
  MIXTIDE_ANNOUNCE(__sanitizer_start_switch_fiber(&frames, stack_.get(), stack_bytes));
  other_ = context::jump_fcontext(other_, this).fctx;
  MIXTIDE_ANNOUNCE(__sanitizer_finish_switch_fiber(frames, nullptr, nullptr));
}

void Fiber::suspend() {
  [[maybe_unused]] void* frames = nullptr;
  MIXTIDE_ANNOUNCE(__sanitizer_start_switch_fiber(&frames, caller_stack_, caller_bytes_));
  other_ = context::jump_fcontext(other_, this).fctx;
  MIXTIDE_ANNOUNCE(__sanitizer_finish_switch_fiber(frames, &caller_stack_, &caller_bytes_));
}

}  // namespace mixtide::gpu::emulator
