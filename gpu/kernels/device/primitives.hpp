#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define MIXTIDE_DEVICE __device__ __forceinline__
#define MIXTIDE_PRIMITIVE __device__ __forceinline__
#define MIXTIDE_UNROLL _Pragma("unroll")
#else
#define MIXTIDE_DEVICE inline
#define MIXTIDE_PRIMITIVE
#define MIXTIDE_UNROLL
#endif

/// All that kernels know of a GPU. cuda/primitives.cuh defines it in PTX, and the tests' emulator on the
/// host.
namespace mixtide::gpu::kernels {

inline constexpr int warp_size = 32;

MIXTIDE_PRIMITIVE int thread_index();
/// The thread block's position in the grid.
MIXTIDE_PRIMITIVE int grid_index();

/// Waits for all threads of the thread block. Different warps may call it from different places. The emulator
/// tells barriers apart by the arguments.
MIXTIDE_PRIMITIVE void barrier(const char* file = __builtin_FILE(), int line = __builtin_LINE());

// All lanes of a warp must call these together.

/// The value of lane (own ^ mask).
MIXTIDE_PRIMITIVE std::uint32_t exchange_word(std::uint32_t value, int mask);
/// Bit i is lane i's vote.
MIXTIDE_PRIMITIVE std::uint32_t ballot(bool vote);

MIXTIDE_PRIMITIVE void atomic_max(int* target, int value);
MIXTIDE_PRIMITIVE void atomic_max(std::uint64_t* target, std::uint64_t value);
MIXTIDE_PRIMITIVE int lowest_bit(std::uint32_t bits);
MIXTIDE_PRIMITIVE int count_bits(std::uint32_t bits);
/// 2^x to two units in the last place; 0 rather than a subnormal.
MIXTIDE_PRIMITIVE float power_of_two(float x);
/// Two float16, rounded to nearest, the first in the low bits.
MIXTIDE_PRIMITIVE std::uint32_t pack_halves(float first, float second);
MIXTIDE_PRIMITIVE float unpack_half(std::uint32_t pair, int which);

// Tier::mma and above.

/// cp.async: starts to copy 16 bytes.
MIXTIDE_PRIMITIVE void start_copy(void* shared, const void* global);
/// Closes this thread's group of copies.
MIXTIDE_PRIMITIVE void commit_copies();
/// Waits for all of this thread's groups but the latest.
MIXTIDE_PRIMITIVE void await_earlier_copies();
/// ldmatrix.x4: lane 8 m + r names row r of matrix m.
template <bool Transposed>
MIXTIDE_PRIMITIVE void load_matrices(std::uint32_t (&out)[4], const void* shared_row);
/// mma.sync.m16n8k16: c += a b.
MIXTIDE_PRIMITIVE void warp_product(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                    std::uint32_t b1);

// Tier::wgmma. All warps of a warpgroup must call the last three together.

/// Lets warpgroup products, after a barrier, see what this thread has copied to shared memory.
MIXTIDE_PRIMITIVE void publish_copies();
/// wgmma.fence: comes after the last write to an operand's registers.
MIXTIDE_PRIMITIVE void begin_group_products();
/// wgmma.m64n64k16: starts c = a b, or c += a b. b is 2 x 8 matrices of 8 x 8, from `shared` plus `offset`
/// bytes. They lie 1,024 bytes apart along k and 128 along n, with k along their rows; all three the other
/// way round if transposed.
template <bool Transposed, bool Add>
MIXTIDE_PRIMITIVE void start_group_product(float (&c)[8][4], const std::uint32_t (&a)[4], const void* shared,
                                           int offset);
/// Waits for the products started.
MIXTIDE_PRIMITIVE void finish_group_products(float (&c)[8][4]);

}  // namespace mixtide::gpu::kernels
