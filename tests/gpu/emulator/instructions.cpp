// The instructions of device/primitives.hpp, with the register layouts of the PTX manual.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "device/primitives.hpp"
#include "emulator/machine.hpp"

namespace mixtide::gpu::kernels {
namespace {

using emulator::Lanes;
using emulator::meet_warp;
using emulator::unfinished;

float value_of_half(int bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const float special = fraction == 0 ? HUGE_VALF : std::numeric_limits<float>::quiet_NaN();
  const float size = exponent == 31  ? special
                     : exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                     : std::ldexp(static_cast<float>(1024 + fraction), exponent - 25);
  return bits >> 15 ? -size : size;
}

const auto halves = [] {
  std::array<float, 1 << 16> values{};
  for (int bits = 0; bits < 1 << 16; ++bits) values[bits] = value_of_half(bits);
  return values;
}();

std::uint32_t half_of(float value) {
  const std::uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::fabs(value);
  if (std::isnan(size)) return 0x7fff;
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14F) return sign | static_cast<std::uint32_t>(std::lrint(size * 0x1p24F));
  const auto bits = std::bit_cast<std::uint32_t>(size);
  return sign | (((bits + 0xfff + (bits >> 13 & 1)) >> 13) - ((127 - 15) << 10));
}

template <class Operands>
Operands& of(const Lanes& lanes, int lane) {
  return *static_cast<Operands*>(lanes[lane]);
}

std::uint32_t half_at(const void* address, int offset) {
  std::uint16_t bits = 0;
  std::memcpy(&bits, static_cast<const std::byte*>(address) + offset, sizeof bits);
  return bits;
}

/// One warp's 16 x 16 by 16 x N product.
template <int N>
struct WarpMatrices {
  void set_a(int lane, const std::uint32_t* words) {
    const bool swapped = emulator::options().swapped_fragments;
    for (int i = 0; i < 8; ++i) {
      const int word = i / 2;
      a[word % 2 * 8 + lane / 4][word / 2 * 8 + lane % 4 * 2 + i % 2] =
          unpack_half(words[swapped && word % 3 != 0 ? 3 - word : word], i % 2);
    }
  }

  void multiply() {
    for (int row = 0; row < 16; ++row) {
      for (int n = 0; n < N; ++n) {
        double sum = 0;
        for (int k = 0; k < 16; ++k) sum += a[row][k] * b[k][n];
        products[row][n] = sum;
      }
    }
  }

  /// Tensor cores round their sums toward zero.
  void add_to(int lane, int octet, float* c, bool add) const {
    constexpr std::uint64_t beyond_float = (std::uint64_t{1} << 29) - 1;
    for (int i = 0; i < 4; ++i) {
      const double sum = products[i / 2 * 8 + lane / 4][octet * 8 + lane % 4 * 2 + i % 2] + (add ? c[i] : 0);
      c[i] = static_cast<float>(std::bit_cast<double>(std::bit_cast<std::uint64_t>(sum) & ~beyond_float));
    }
  }

  double a[16][16];
  double b[16][N];
  double products[16][N];
};

void run_group_product(const Lanes& lanes, std::size_t index) {
  const auto product_of = [&](int lane) { return of<emulator::Unfinished>(lanes, lane).products.at(index); };
  const emulator::GroupProduct first = product_of(0);
  const int along_k = first.transposed ? 128 : 1024;
  const int along_n = first.transposed ? 1024 : 128;
  emulator::require_shared(first.b, along_k + 7 * along_n + 128);

  WarpMatrices<64> matrices;
  for (int k = 0; k < 16; ++k) {
    for (int n = 0; n < 64; ++n) {
      const int within = first.transposed ? k % 8 * 8 + n % 8 : n % 8 * 8 + k % 8;
      matrices.b[k][n] = halves[half_at(first.b, k / 8 * along_k + n / 8 * along_n + 2 * within)];
    }
  }
  for (int lane = 0; lane < warp_size; ++lane) {
    if (product_of(lane).b != first.b) emulator::fail("lanes disagree on the operand of a warpgroup product");
    matrices.set_a(lane, product_of(lane).a.data());
  }
  matrices.multiply();
  for (int lane = 0; lane < warp_size; ++lane) {
    float(*c)[4] = product_of(lane).c;
    for (int octet = 0; octet < 8; ++octet) matrices.add_to(lane, octet, c[octet], first.add);
  }
}

template <class T>
void raise_to(T* target, T value) {
  *target = std::max(*target, value);  // One thread block runs at a time.
}

}  // namespace

std::uint32_t exchange_word(std::uint32_t value, int mask) {
  struct Operands {
    std::uint32_t sent;
    int mask;
    std::uint32_t received;
  } mine{value, mask, 0};
  meet_warp(
      [](const Lanes& lanes) {
        for (int lane = 0; lane < warp_size; ++lane) {
          of<Operands>(lanes, lane).received =
              of<Operands>(lanes, lane ^ of<Operands>(lanes, lane).mask).sent;
        }
      },
      &mine);
  return mine.received;
}

std::uint32_t ballot(bool vote) {
  std::uint32_t mine = vote ? 1 : 0;
  meet_warp(
      [](const Lanes& lanes) {
        std::uint32_t votes = 0;
        for (int lane = 0; lane < warp_size; ++lane) votes |= of<std::uint32_t>(lanes, lane) << lane;
        for (int lane = 0; lane < warp_size; ++lane) of<std::uint32_t>(lanes, lane) = votes;
      },
      &mine);
  return mine;
}

void atomic_max(int* target, int value) { raise_to(target, value); }
void atomic_max(std::uint64_t* target, std::uint64_t value) { raise_to(target, value); }
int count_bits(std::uint32_t bits) { return std::popcount(bits); }
int lowest_bit(std::uint32_t bits) { return std::countr_zero(bits); }
float power_of_two(float x) { return x < -126 ? 0 : std::exp2(x); }
std::uint32_t pack_halves(float first, float second) { return half_of(first) | half_of(second) << 16; }
float unpack_half(std::uint32_t pair, int which) { return halves[pair >> (16 * which) & 0xffff]; }

void start_copy(void* shared, const void* global) {
  emulator::Copy copy{shared, {}, unfinished().groups};
  emulator::require_shared(shared, copy.bytes.size());
  if (reinterpret_cast<std::uintptr_t>(global) % 16 != 0) emulator::fail("a copy from a misaligned address");
  std::copy_n(static_cast<const std::byte*>(global), copy.bytes.size(), copy.bytes.begin());
  unfinished().copies.push_back(copy);
  // From now until the wait, a card may hold either the old bytes or the new.
  std::memset(shared, 0xff, copy.bytes.size());
}

void commit_copies() { ++unfinished().groups; }

void await_earlier_copies() {
  if (emulator::options().skipped_copy_waits) return;
  emulator::Unfinished& mine = unfinished();
  std::erase_if(mine.copies, [&](const emulator::Copy& copy) {
    if (copy.group >= mine.groups - 1) return false;
    std::memcpy(copy.to, copy.bytes.data(), copy.bytes.size());
    return mine.unpublished = true;
  });
}

template <bool Transposed>
void load_matrices(std::uint32_t (&out)[4], const void* shared_row) {
  emulator::require_shared(shared_row, 16);
  struct Operands {
    std::uint32_t* out;
    const void* row;
  } mine{out, shared_row};
  meet_warp(
      [](const Lanes& lanes) {
        for (int lane = 0; lane < warp_size; ++lane) {
          for (int matrix = 0; matrix < 4; ++matrix) {
            const auto element = [&](int along) {
              const int row = Transposed ? along : lane / 4;
              return half_at(of<Operands>(lanes, 8 * matrix + row).row, 2 * (Transposed ? lane / 4 : along));
            };
            of<Operands>(lanes, lane).out[matrix] = element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16;
          }
        }
      },
      &mine);
}
template void load_matrices<false>(std::uint32_t (&)[4], const void*);
template void load_matrices<true>(std::uint32_t (&)[4], const void*);

void warp_product(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  struct Operands {
    float* c;
    const std::uint32_t* a;
    std::uint32_t b[2];
  } mine{c, a, {b0, b1}};
  meet_warp(
      [](const Lanes& lanes) {
        WarpMatrices<8> matrices;
        for (int lane = 0; lane < warp_size; ++lane) {
          const auto& operands = of<Operands>(lanes, lane);
          matrices.set_a(lane, operands.a);
          for (int i = 0; i < 4; ++i) {
            matrices.b[i / 2 * 8 + lane % 4 * 2 + i % 2][lane / 4] = unpack_half(operands.b[i / 2], i % 2);
          }
        }
        matrices.multiply();
        for (int lane = 0; lane < warp_size; ++lane)
          matrices.add_to(lane, 0, of<Operands>(lanes, lane).c, true);
      },
      &mine);
}

void publish_copies() { unfinished().unpublished = false; }

void begin_group_products() { unfinished().fenced = true; }

template <bool Transposed, bool Add>
void start_group_product(float (&c)[8][4], const std::uint32_t (&a)[4], const void* shared, int offset) {
  emulator::require_published();
  if (!unfinished().fenced) emulator::fail("a warpgroup product without a fence before it");
  unfinished().products.push_back(
      {c, {a[0], a[1], a[2], a[3]}, static_cast<const std::byte*>(shared) + offset, Transposed, Add});
}
template void start_group_product<false, false>(float (&)[8][4], const std::uint32_t (&)[4], const void*,
                                                int);
template void start_group_product<false, true>(float (&)[8][4], const std::uint32_t (&)[4], const void*, int);
template void start_group_product<true, false>(float (&)[8][4], const std::uint32_t (&)[4], const void*, int);
template void start_group_product<true, true>(float (&)[8][4], const std::uint32_t (&)[4], const void*, int);

// A warp's 16 rows of a warpgroup product depend on no other warp's registers.
void finish_group_products(float (&/*c*/)[8][4]) {
  emulator::Unfinished& mine = unfinished();
  meet_warp(
      [](const Lanes& lanes) {
        const std::size_t count = of<emulator::Unfinished>(lanes, 0).products.size();
        for (std::size_t index = 0; index < count; ++index) run_group_product(lanes, index);
      },
      &mine);
  mine.products.clear();
  mine.fenced = false;
}

}  // namespace mixtide::gpu::kernels
