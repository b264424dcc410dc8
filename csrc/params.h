/* The sizes that follow from n and k. */
#ifndef EQUIHASH_PARAMS_H
#define EQUIHASH_PARAMS_H

#include "equihash.h"

enum { MAX_K = 16, MAX_STRING_WORDS = 8 };

static inline uint32_t digit_bits(const equihash_params *params) {
    return params->n / (params->k + 1);
}

static inline uint32_t index_bits(const equihash_params *params) { return digit_bits(params) + 1; }

/* One BLAKE2b digest is cut into several n-bit strings, each starting on a byte. */
static inline uint32_t string_bytes(const equihash_params *params) { return (params->n + 7) / 8; }

static inline uint32_t strings_per_digest(const equihash_params *params) { return 512 / params->n; }

#endif
