#include "platform.h"

#include "blake2b.h"
#include "params.h"

enum { BLOCK_SIZE = 128, COUNTER_SIZE = 4, HEADER_TAIL_SIZE = 140 % BLOCK_SIZE };

static const uint64_t IV[8] = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
};

static const uint8_t SIGMA[10][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
    {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4},
    {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
    {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13},
    {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
    {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11},
    {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
    {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5},
    {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0},
};

#define PASTE(a, b) a##b
#define EXPAND_AND_PASTE(a, b) PASTE(a, b)
#define OF_KIND(name) EXPAND_AND_PASTE(name, KIND)

#define KIND portable
#include "blake2b_lanes.h"

#ifdef HAVE_NEON
#define KIND neon
#include "blake2b_lanes.h"
#endif

#ifdef HAVE_AVX
#define KIND avx2
#include "blake2b_lanes.h"
#define KIND avx512
#include "blake2b_lanes.h"
#endif

batch_hasher *equihash_batch_hasher(equihash_lanes lanes) {
    switch (lanes) {
    case EQUIHASH_LANES_PORTABLE: return hash_batch_portable;
#ifdef HAVE_NEON
    case EQUIHASH_LANES_NEON: return hash_batch_neon;
#endif
#ifdef HAVE_AVX
    case EQUIHASH_LANES_AVX2: return CPU_HAS_AVX2 ? hash_batch_avx2 : NULL;
    case EQUIHASH_LANES_AVX512: return CPU_HAS_AVX512 ? hash_batch_avx512 : NULL;
#endif
    default: return NULL;
    }
}

bool equihash_lanes_supported(equihash_lanes lanes) { return equihash_batch_hasher(lanes) != NULL; }

/* Reads up to a block of bytes as little-endian words, padded with zeros. */
static void read_block(uint64_t block[16], const uint8_t *bytes, size_t start, size_t size) {
    memset(block, 0, BLOCK_SIZE);
    for (size_t i = 0; i < size; i++) block[i / 8] |= (uint64_t)bytes[start + i] << (8 * (i % 8));
}

void equihash_prefix_init(equihash_prefix *prefix, const equihash_params *params,
                          const uint8_t *data, size_t data_size) {
    uint64_t block[16];

    /* The parameter block: the digest's size, fanout and depth of 1, and the personalisation. */
    memcpy(prefix->state, IV, sizeof IV);
    read_block(block, params->personalization, 0, sizeof params->personalization);
    prefix->state[0] ^= 0x01010000 | strings_per_digest(params) * string_bytes(params);
    prefix->state[6] ^= block[0];
    prefix->state[7] ^= (uint64_t)params->k << 32 | params->n;

    /* A counter always follows, so no block of the data is the last. */
    size_t done = 0;
    for (; data_size - done >= BLOCK_SIZE; done += BLOCK_SIZE) {
        read_block(block, data, done, BLOCK_SIZE);
        compress_portable(prefix->state, block, done + BLOCK_SIZE, false);
    }
    read_block(prefix->tail, data, done, data_size - done);
    prefix->size = data_size;
}
