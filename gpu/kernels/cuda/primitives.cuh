#pragma once

#include <cuda_fp16.h>

#include "device/primitives.hpp"

namespace mixtide::gpu::kernels {

constexpr unsigned all_lanes = 0xffffffff;

MIXTIDE_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

MIXTIDE_PRIMITIVE int thread_index() {
  __builtin_assume(threadIdx.x < 1024);
  return static_cast<int>(threadIdx.x);
}
MIXTIDE_PRIMITIVE int grid_index() { return static_cast<int>(blockIdx.x); }

// Unlike __syncthreads(), this form need not be the same instruction for all threads.
MIXTIDE_PRIMITIVE void barrier(const char*, int) { asm volatile("barrier.sync 0;" ::: "memory"); }

MIXTIDE_PRIMITIVE std::uint32_t exchange_word(std::uint32_t value, int mask) {
  return __shfl_xor_sync(all_lanes, value, mask);
}
MIXTIDE_PRIMITIVE std::uint32_t ballot(bool vote) { return __ballot_sync(all_lanes, vote); }

MIXTIDE_PRIMITIVE void atomic_max(int* target, int value) { atomicMax(target, value); }
MIXTIDE_PRIMITIVE void atomic_max(std::uint64_t* target, std::uint64_t value) {
  atomicMax(reinterpret_cast<unsigned long long*>(target), value);
}
MIXTIDE_PRIMITIVE int count_bits(std::uint32_t bits) { return __popc(bits); }
MIXTIDE_PRIMITIVE int lowest_bit(std::uint32_t bits) { return __ffs(static_cast<int>(bits)) - 1; }

MIXTIDE_PRIMITIVE float power_of_two(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

MIXTIDE_PRIMITIVE std::uint32_t pack_halves(float first, float second) {
  const __half2 pair = __floats2half2_rn(first, second);
  return reinterpret_cast<const std::uint32_t&>(pair);
}
MIXTIDE_PRIMITIVE float unpack_half(std::uint32_t pair, int which) {
  const auto& halves = reinterpret_cast<const __half2&>(pair);
  return which == 0 ? __low2float(halves) : __high2float(halves);
}

MIXTIDE_PRIMITIVE void start_copy(void* shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)), "l"(global)
               : "memory");
}
MIXTIDE_PRIMITIVE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
MIXTIDE_PRIMITIVE void await_earlier_copies() { asm volatile("cp.async.wait_group 1;" ::: "memory"); }

#define MIXTIDE_LDMATRIX(transpose)                                                         \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" transpose ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])                     \
               : "r"(shared_address(shared_row))                                            \
               : "memory")

template <bool Transposed>
MIXTIDE_PRIMITIVE void load_matrices(std::uint32_t (&out)[4], const void* shared_row) {
  if constexpr (Transposed) {
    MIXTIDE_LDMATRIX(".trans");
  } else {
    MIXTIDE_LDMATRIX("");
  }
}

MIXTIDE_PRIMITIVE void warp_product(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                    std::uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

MIXTIDE_PRIMITIVE void publish_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
MIXTIDE_PRIMITIVE void begin_group_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

#define MIXTIDE_FOUR(mode, n) mode(c[n][0]), mode(c[n][1]), mode(c[n][2]), mode(c[n][3])
#define MIXTIDE_ACCUMULATORS(mode)                                                            \
  MIXTIDE_FOUR(mode, 0), MIXTIDE_FOUR(mode, 1), MIXTIDE_FOUR(mode, 2), MIXTIDE_FOUR(mode, 3), \
      MIXTIDE_FOUR(mode, 4), MIXTIDE_FOUR(mode, 5), MIXTIDE_FOUR(mode, 6), MIXTIDE_FOUR(mode, 7)
#define MIXTIDE_WGMMA(mode)                                                            \
  asm volatile(                                                                        \
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "                            \
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"                        \
      "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, "             \
      "{%32,%33,%34,%35}, %36, %37, 1, 1, %38;"                                        \
      : MIXTIDE_ACCUMULATORS(mode)                                                     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "n"(Add ? 1 : 0), \
        "n"(Transposed ? 1 : 0))

template <bool Transposed, bool Add>
MIXTIDE_PRIMITIVE void start_group_product(float (&c)[8][4], const std::uint32_t (&a)[4], const void* shared,
                                           int offset) {
  // In units of 16 bytes: the address, the stride along k from bit 16, and that along n from bit 32. No
  // swizzle.
  constexpr std::uint32_t along_k = (Transposed ? 128 : 1024) / 16;
  constexpr std::uint64_t along_n = (Transposed ? 1024 : 128) / 16;
  const std::uint32_t low = (shared_address(shared) / 16 & 0x3fff) + (offset / 16 + (along_k << 16));
  const std::uint64_t descriptor = along_n << 32 | low;
  if constexpr (Add) {
    MIXTIDE_WGMMA("+f");
  } else {
    MIXTIDE_WGMMA("=f");
  }
}

MIXTIDE_PRIMITIVE void finish_group_products(float (&c)[8][4]) {
  asm volatile("wgmma.commit_group.sync.aligned;\n wgmma.wait_group.sync.aligned 0;"
               : MIXTIDE_ACCUMULATORS("+f")::"memory");
}

}  // namespace mixtide::gpu::kernels
