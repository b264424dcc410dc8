/* BLAKE2b (RFC 7693) as Equihash uses it: one prefix, many 32-bit counters after it. */
#ifndef EQUIHASH_BLAKE2B_H
#define EQUIHASH_BLAKE2B_H

#include "equihash.h"

/* A multiple of every lane count, and a divisor of every solution's index count. */
enum { BATCH = 8 };

/* Word w of digest i is words[w][i], so that lanes store it without a transposition. */
typedef struct {
    uint64_t words[8][BATCH];
} digest_batch;

typedef void batch_hasher(const equihash_prefix *prefix, const uint64_t counters[BATCH],
                          digest_batch *digests);

/* The hasher for `lanes`, or NULL where they are not supported. */
batch_hasher *equihash_batch_hasher(equihash_lanes lanes);

#endif
