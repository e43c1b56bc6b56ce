// Prints, as JSON, the operations a second that one core reaches with nothing but fused multiply-adds on
// registers of its widest vector width.
#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {

// Enough independent chains to hide the latency, and few enough to stay in registers.
#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
constexpr int chains = 24;
#elif defined(__AVX__)
constexpr int vector_bytes = 32;
constexpr int chains = 12;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16;
constexpr int chains = 24;
#else
constexpr int vector_bytes = 16;
constexpr int chains = 12;
#endif

using Singles = float __attribute__((vector_size(vector_bytes)));
using Doubles = double __attribute__((vector_size(vector_bytes)));

// Volatile, so that the compiler knows neither the operands nor that the result is unused.
volatile float operand = 1e-3F;
volatile double result = 0;

template <class Vector>
double operations_per_second() {
  constexpr int steps = 2'000'000;
  constexpr int lanes = sizeof(Vector) / sizeof(Vector{}[0]);
  const auto start = std::chrono::steady_clock::now();
  const Vector factor = Vector{} + operand;
  Vector sums[chains];
  for (Vector& sum : sums) sum = Vector{} + operand;
  for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  for (int lane = 0; lane < lanes; ++lane) result = result + total[lane];
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return 2.0 * lanes * chains * steps / elapsed.count();
}

}  // namespace

int main() {
  double singles = 0;
  double doubles = 0;
  for (int round = 0; round < 30; ++round) {
    singles = std::max(singles, operations_per_second<Singles>());
    doubles = std::max(doubles, operations_per_second<Doubles>());
  }
  std::printf("{\"bits\": %d, \"float32\": %.4g, \"float64\": %.4g}\n", 8 * vector_bytes, singles, doubles);
}
