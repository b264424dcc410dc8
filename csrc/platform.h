/* All that is not plain C11. Any compiler but GCC and Clang, or -DEQUIHASH_PLAIN_C, gets none. */
#ifndef EQUIHASH_PLATFORM_H
#define EQUIHASH_PLATFORM_H

#include <stdint.h>

#if defined(__GNUC__) && !defined(EQUIHASH_PLAIN_C)
#define HAVE_GNU_C 1
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#else
#define ALWAYS_INLINE static inline
#define UNROLL
#endif

/* ---- Lanes ----
 * Each kind of lanes has a type words_KIND of 64-bit words on which C's operators work, the
 * attribute TARGET_KIND that lets a function use it, and a right rotation ROTATE_KIND. */

#define ROTATE_BY_SHIFTS(x, bits) ((x) >> (bits) | (x) << (64 - (bits)))

typedef uint64_t words_portable;
#define TARGET_portable
#define ROTATE_portable ROTATE_BY_SHIFTS

#if defined(HAVE_GNU_C) && defined(__aarch64__)
#define HAVE_NEON 1
typedef uint64_t words_neon __attribute__((vector_size(16)));
#define TARGET_neon
#define ROTATE_neon ROTATE_BY_SHIFTS
#endif

/* GCC on Windows does not align its stack for vectors wider than 16 bytes. */
#if defined(HAVE_GNU_C) && defined(__x86_64__) && !defined(_WIN32)
#define HAVE_AVX 1
#include <immintrin.h>

#define CPU_HAS_AVX512 __builtin_cpu_supports("avx512f")
typedef uint64_t words_avx512 __attribute__((vector_size(64)));
#define TARGET_avx512 __attribute__((target("avx512f")))
#define ROTATE_avx512 ROTATE_BY_SHIFTS

#define CPU_HAS_AVX2 __builtin_cpu_supports("avx2")
typedef uint64_t words_avx2 __attribute__((vector_size(32)));
#define TARGET_avx2 __attribute__((target("avx2")))

/* AVX2 cannot rotate, but one byte shuffle does it for a whole number of bytes. */
ALWAYS_INLINE TARGET_avx2 words_avx2 ROTATE_avx2(words_avx2 x, int bits) {
    const uint64_t low = 0x0706050403020100, high = 0x0f0e0d0c0b0a0908;
    const words_avx2 identity = {low, high, low, high};
    if (bits % 8 != 0) return ROTATE_BY_SHIFTS(x, bits);
    return (words_avx2)_mm256_shuffle_epi8((__m256i)x, (__m256i)ROTATE_BY_SHIFTS(identity, bits));
}
#endif

#endif
