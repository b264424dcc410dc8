/* All that is not plain C11. Any compiler but GCC and Clang, or -DEQUIHASH_PLAIN_C, gets none.
 * Include it before any system header. */
#ifndef EQUIHASH_PLATFORM_H
#define EQUIHASH_PLATFORM_H

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE /* for madvise */
#endif

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__GNUC__) && !defined(EQUIHASH_PLAIN_C)
#define HAVE_GNU_C 1
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define PREFETCH_TO_READ(address) __builtin_prefetch(address, 0, 2)
#define PREFETCH_TO_WRITE(address) __builtin_prefetch(address, 1, 2)
#else
#define ALWAYS_INLINE static inline
#define UNROLL
#define RARELY(condition) (condition)
#define PREFETCH_TO_READ(address) ((void)(address))
#define PREFETCH_TO_WRITE(address) ((void)(address))
#endif

/* ---- Memory ---- */

/* Freed by free(). Scattering over small pages would miss the TLB on every write. */
#if defined(HAVE_GNU_C) && defined(__linux__)
#include <sys/mman.h>
static inline void *allocate_pages(size_t size) {
    const size_t huge_page = 2 << 20;
    void *memory;
    if (size < huge_page) return malloc(size);
    if (posix_memalign(&memory, huge_page, size) != 0) return NULL;
    madvise(memory, size, MADV_HUGEPAGE); /* only a wish, so its refusal is no error */
    return memory;
}
#else
#define allocate_pages malloc
#endif

/* Strings are moved in whole pieces, which may run into the next slot. */
enum { PIECE = 16 };

#ifdef HAVE_GNU_C
typedef uint64_t piece __attribute__((vector_size(PIECE)));
#else
typedef uint64_t piece; /* half of one */
#endif

ALWAYS_INLINE void xor_pieces(uint8_t *result, const uint8_t *a, const uint8_t *b) {
    for (size_t at = 0; at < PIECE; at += sizeof(piece)) {
        piece x, y;
        memcpy(&x, a + at, sizeof x);
        memcpy(&y, b + at, sizeof y);
        x ^= y;
        memcpy(result + at, &x, sizeof x);
    }
}

/* ---- Byte order ---- */

#if defined(HAVE_GNU_C) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
ALWAYS_INLINE uint64_t load_big_endian(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return __builtin_bswap64(word);
}

ALWAYS_INLINE void store_little_endian(uint8_t *bytes, uint64_t word) {
    memcpy(bytes, &word, sizeof word);
}

ALWAYS_INLINE void store_quarters(uint16_t *quarters, uint64_t word) {
    memcpy(quarters, &word, sizeof word);
}
#else
ALWAYS_INLINE uint64_t load_big_endian(const uint8_t *bytes) {
    uint64_t word = 0;
    for (int i = 0; i < 8; i++) word = word << 8 | bytes[i];
    return word;
}

ALWAYS_INLINE void store_little_endian(uint8_t *bytes, uint64_t word) {
    for (int i = 0; i < 8; i++) bytes[i] = (uint8_t)(word >> 8 * i);
}

ALWAYS_INLINE void store_quarters(uint16_t *quarters, uint64_t word) {
    for (int i = 0; i < 4; i++) quarters[i] = (uint16_t)(word >> 16 * i);
}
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

/* On Windows, only Clang aligns its stack for vectors wider than 16 bytes. */
#if defined(HAVE_GNU_C) && defined(__x86_64__) && (defined(__clang__) || !defined(_WIN32))
#define HAVE_AVX 1
#include <immintrin.h>

/* On x86, GCC leaves BLAKE2b's four independent chains one after another unless it is told to
 * schedule them, and the processor then waits on each. Clang has no such attribute. */
#ifdef __clang__
#define SCHEDULED
#else
#define SCHEDULED __attribute__((optimize("schedule-insns", "sched-pressure")))
#endif

#define CPU_HAS_AVX512 __builtin_cpu_supports("avx512f")
typedef uint64_t words_avx512 __attribute__((vector_size(64)));
#define TARGET_avx512 __attribute__((target("avx512f"))) SCHEDULED
#define ROTATE_avx512 ROTATE_BY_SHIFTS

#define CPU_HAS_AVX2 __builtin_cpu_supports("avx2")
typedef uint64_t words_avx2 __attribute__((vector_size(32)));
#define TARGET_avx2 __attribute__((target("avx2"))) SCHEDULED

/* AVX2 cannot rotate, but three of BLAKE2b's four rotations are shuffles of whole bytes. */
ALWAYS_INLINE TARGET_avx2 words_avx2 ROTATE_avx2(words_avx2 x, int bits) {
    const uint64_t low = 0x0706050403020100, high = 0x0f0e0d0c0b0a0908;
    const words_avx2 identity = {low, high, low, high};
    if (bits == 63) return x >> 63 | (x + x);
    if (bits == 32) return (words_avx2)_mm256_shuffle_epi32((__m256i)x, 0xb1);
    return (words_avx2)_mm256_shuffle_epi8((__m256i)x, (__m256i)ROTATE_BY_SHIFTS(identity, bits));
}
#endif

#endif
