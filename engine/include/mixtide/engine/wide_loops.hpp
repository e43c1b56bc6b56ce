#pragma once

/// Marks a function of plain loops, which the compiler then also builds for AVX2 and AVX-512. Its results are
/// the same either way.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define MIXTIDE_WIDE_LOOPS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define MIXTIDE_WIDE_LOOPS
#endif
