#include <mixtide/algorithms/portable_math.hpp>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace mixtide::algorithms {
namespace {

// log 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e42fee00000p-1;
constexpr double ln2_low = 0x1.a39ef35793c76p-33;
constexpr double infinity = std::numeric_limits<double>::infinity();

}  // namespace

double portable_log(double x) {
  if (x == 0) return -infinity;
  if (!(x > 0)) return std::numeric_limits<double>::quiet_NaN();
  if (x == infinity) return x;
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < 0.7071067811865476) {
    mantissa *= 2;
    --exponent;
  }
  // log(1 + f) = 2 atanh(s) = f - s (f - 2 (s^2 / 3 + s^4 / 5 + ...)), with s = f / (2 + f) below 0.172.
  const double f = mantissa - 1;
  const double s = f / (2 + f);
  double series = 0;
  for (int n = 23; n >= 3; n -= 2) series = (series + 2.0 / n) * (s * s);
  return exponent * ln2_high + (f - (s * (f - series) - exponent * ln2_low));
}

double portable_exp(double x) {
  if (x < -708) return 0;
  if (!(x < 710)) return x + infinity;
  const double n = std::floor(x * 1.4426950408889634 + 0.5);
  const double r = (x - n * ln2_high) - n * ln2_low;
  double series = 1;
  for (int j = 14; j >= 2; --j) series = 1 + series * r / j;
  return std::ldexp(1 + r * series, static_cast<int>(n));
}

}  // namespace mixtide::algorithms
