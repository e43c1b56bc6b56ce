#pragma once

namespace mixtide::algorithms {

/// The natural logarithm and exponential to about 2 ulp, from IEEE additions, products and quotients alone.
/// The C library picks its code by CPU, and its last bit differs between them; these give the same bits
/// everywhere.
double portable_log(double x);
/// 0 below -708, where the result would be subnormal.
double portable_exp(double x);

}  // namespace mixtide::algorithms
