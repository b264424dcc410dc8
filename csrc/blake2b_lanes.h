/* BLAKE2b over one kind of lanes. blake2b.c includes this once for each KIND in platform.h. */

#define WORDS OF_KIND(words_)
#define TARGET OF_KIND(TARGET_)
#define ROTATE OF_KIND(ROTATE_)

ALWAYS_INLINE TARGET void OF_KIND(mix_)(WORDS *v, int a, int b, int c, int d, WORDS x, WORDS y) {
    v[a] += v[b] + x;
    v[d] = ROTATE(v[d] ^ v[a], 32);
    v[c] += v[d];
    v[b] = ROTATE(v[b] ^ v[c], 24);
    v[a] += v[b] + y;
    v[d] = ROTATE(v[d] ^ v[a], 16);
    v[c] += v[d];
    v[b] = ROTATE(v[b] ^ v[c], 63);
}

/* `size` counts the bytes hashed, this block's included. */
ALWAYS_INLINE TARGET void OF_KIND(compress_)(WORDS state[8], const WORDS block[16], uint64_t size,
                                             bool last) {
    const WORDS zero = {0};
    WORDS v[16];
    UNROLL for (int i = 0; i < 8; i++) {
        v[i] = state[i];
        v[i + 8] = zero + IV[i];
    }
    v[12] ^= size;
    if (last) v[14] = ~v[14];

    UNROLL for (int round = 0; round < 12; round++) {
        const uint8_t *pick = SIGMA[round % 10];
        UNROLL for (int i = 0; i < 4; i++)
            OF_KIND(mix_)(v, i, 4 + i, 8 + i, 12 + i, block[pick[2 * i]], block[pick[2 * i + 1]]);
        UNROLL for (int i = 0; i < 4; i++)
            OF_KIND(mix_)(v, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4,
                          block[pick[8 + 2 * i]], block[pick[9 + 2 * i]]);
    }
    UNROLL for (int i = 0; i < 8; i++) state[i] ^= v[i] ^ v[i + 8];
}

/* Hashes the tail, which has `tail_size` bytes, and the counter after it. */
ALWAYS_INLINE TARGET void OF_KIND(finish_)(WORDS state[8], const equihash_prefix *prefix,
                                           unsigned tail_size, WORDS counter) {
    const WORDS zero = {0};
    WORDS blocks[32];
    UNROLL for (unsigned i = 0; i < 16; i++) {
        blocks[i] = zero + (8 * i < tail_size ? prefix->tail[i] : 0);
        blocks[i + 16] = zero;
    }
    blocks[tail_size / 8] |= counter << (8 * (tail_size % 8));
    blocks[tail_size / 8 + 1] = counter >> 1 >> (63 - 8 * (tail_size % 8));

    const unsigned last = tail_size + COUNTER_SIZE > BLOCK_SIZE;
    for (unsigned i = 0; i <= last; i++) {
        uint64_t size = prefix->size + (i == last ? COUNTER_SIZE : BLOCK_SIZE - tail_size);
        OF_KIND(compress_)(state, blocks + 16 * i, size, i == last);
    }
}

static TARGET void OF_KIND(hash_batch_)(const equihash_prefix *prefix,
                                        const uint64_t counters[BATCH], digest_batch *digests) {
    const WORDS zero = {0};
    const unsigned tail_size = (unsigned)(prefix->size % BLOCK_SIZE);
    for (size_t first = 0; first < BATCH; first += sizeof(WORDS) / sizeof(uint64_t)) {
        WORDS state[8], counter;
        memcpy(&counter, counters + first, sizeof counter);
        UNROLL for (int i = 0; i < 8; i++) state[i] = zero + prefix->state[i];

        /* With a constant size, the compiler drops the additions of the block's 14 zero words. */
        if (tail_size == HEADER_TAIL_SIZE)
            OF_KIND(finish_)(state, prefix, HEADER_TAIL_SIZE, counter);
        else
            OF_KIND(finish_)(state, prefix, tail_size, counter);

        UNROLL for (int i = 0; i < 8; i++)
            memcpy(&digests->words[i][first], &state[i], sizeof state[i]);
    }
}

#undef WORDS
#undef TARGET
#undef ROTATE
#undef KIND
