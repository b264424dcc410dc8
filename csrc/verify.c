/* The verifier: one function for each rule. Of a solver's code it shares only BLAKE2b. */
#include <string.h>

#include "blake2b.h"
#include "params.h"

/* An n-bit string as little-endian words of its bytes. Bits past the n-th are ignored. */
typedef struct {
    uint64_t words[MAX_STRING_WORDS];
} string;

/* A solution is its indices, `bits` bits each, most significant bit first. */
static void unpack(const uint8_t *solution, uint32_t bits, uint32_t *indices, size_t count) {
    uint64_t window = 0;
    uint32_t held = 0;
    for (size_t i = 0; i < count; i++) {
        for (; held < bits; held += 8) window = window << 8 | *solution++;
        held -= bits;
        indices[i] = (uint32_t)(window >> held & (((uint64_t)1 << bits) - 1));
    }
}

/* Radix-sorts, which no choice of indices can make slow. Overwrites both arrays. */
static bool has_duplicate(uint32_t *indices, uint32_t *spare, size_t count, uint32_t bits) {
    for (uint32_t shift = 0; shift < bits; shift += 8) {
        uint32_t next[257] = {0};
        for (size_t i = 0; i < count; i++) next[(indices[i] >> shift & 255) + 1]++;
        for (size_t byte = 1; byte < 256; byte++) next[byte] += next[byte - 1];
        for (size_t i = 0; i < count; i++) spare[next[indices[i] >> shift & 255]++] = indices[i];
        uint32_t *sorted = spare;
        spare = indices;
        indices = sorted;
    }
    bool found = false;
    for (size_t i = 1; i < count; i++) found |= indices[i - 1] == indices[i];
    return found;
}

static bool is_ordered(const uint32_t *indices, size_t count) {
    bool ordered = true;
    for (size_t half = 1; half < count; half *= 2)
        for (size_t left = 0; left < count; left += 2 * half)
            ordered &= indices[left] < indices[left + half];
    return ordered;
}

/* Marks the bits of each of the k + 1 digits. A string starts at its first byte's highest bit. */
static void mark_digits(const equihash_params *params, string *masks) {
    const uint32_t width = digit_bits(params);
    memset(masks, 0, (params->k + 1) * sizeof *masks);
    for (uint32_t digit = 0; digit <= params->k; digit++)
        for (uint32_t bit = digit * width; bit < (digit + 1) * width; bit++)
            masks[digit].words[bit / 64] |= (uint64_t)1 << (bit % 64 ^ 7);
}

/* The 8 bytes of digest `lane` from `offset` on; what lies past the digest's end is arbitrary. */
static uint64_t digest_word(const digest_batch *digests, size_t lane, uint32_t offset) {
    const uint32_t word = offset / 8, shift = 8 * (offset % 8);
    return digests->words[word % 8][lane] >> shift |
           digests->words[(word + 1) % 8][lane] << 1 << (63 - shift);
}

/* Folds the leaves from left to right, holding at most one finished subtree of each height. */
static equihash_verdict check_tree(const equihash_params *params, const equihash_prefix *prefix,
                                   const uint32_t *indices, size_t count) {
    batch_hasher *const hash = equihash_batch_hasher(params->lanes);
    const uint32_t words = (params->n + 63) / 64, per_digest = strings_per_digest(params);
    string masks[MAX_K + 1], waiting[MAX_K + 1] = {{{0}}};
    mark_digits(params, masks);

    for (size_t first = 0; first < count; first += BATCH) {
        uint64_t counters[BATCH], stray_bits = 0;
        digest_batch digests;
        for (size_t lane = 0; lane < BATCH; lane++)
            counters[lane] = indices[first + lane] / per_digest;
        hash(prefix, counters, &digests);

        for (size_t lane = 0; lane < BATCH; lane++) {
            const size_t leaf = first + lane;
            const uint32_t offset = indices[leaf] % per_digest * string_bytes(params);
            for (uint32_t w = 0; w < words; w++) {
                uint64_t word = digest_word(&digests, lane, offset + 8 * w);
                uint32_t height = 0;
                for (; leaf >> height & 1; height++) {
                    word ^= waiting[height].words[w];
                    stray_bits |= word & masks[height].words[w];
                }
                waiting[height].words[w] = word;
            }
        }
        if (stray_bits) return EQUIHASH_NO_COLLISION;
    }

    for (uint32_t w = 0; w < words; w++)
        if (waiting[params->k].words[w] & masks[params->k].words[w]) return EQUIHASH_NONZERO_ROOT;
    return EQUIHASH_VALID;
}

bool equihash_solution_indices(const equihash_params *params, const uint8_t *solution,
                               size_t solution_size, uint32_t *indices) {
    if (solution_size != equihash_solution_size(params)) return false;
    unpack(solution, index_bits(params), indices, (size_t)1 << params->k);
    return true;
}

const char *equihash_verdict_name(equihash_verdict verdict) {
    switch (verdict) {
    case EQUIHASH_VALID: return "valid";
    case EQUIHASH_WRONG_LENGTH: return "wrong_length";
    case EQUIHASH_DUPLICATE_INDICES: return "duplicate_indices";
    case EQUIHASH_OUT_OF_ORDER: return "out_of_order";
    case EQUIHASH_NO_COLLISION: return "no_collision";
    case EQUIHASH_NONZERO_ROOT: return "nonzero_root";
    }
    return "unknown";
}

size_t equihash_verify_scratch_size(const equihash_params *params) {
    return 2 * sizeof(uint32_t) << params->k;
}

equihash_verdict equihash_verify(const equihash_params *params, const uint8_t *data,
                                 size_t data_size, const uint8_t *solution, size_t solution_size,
                                 void *scratch) {
    const size_t count = (size_t)1 << params->k;
    const uint32_t bits = index_bits(params);
    uint32_t *const indices = scratch;
    equihash_prefix prefix;

    if (solution_size != equihash_solution_size(params)) return EQUIHASH_WRONG_LENGTH;
    unpack(solution, bits, indices, count);
    if (has_duplicate(indices, indices + count, count, bits)) return EQUIHASH_DUPLICATE_INDICES;
    unpack(solution, bits, indices, count);
    if (!is_ordered(indices, count)) return EQUIHASH_OUT_OF_ORDER;
    equihash_prefix_init(&prefix, params, data, data_size);
    return check_tree(params, &prefix, indices, count);
}

void equihash_verify_many(const equihash_params *params, size_t count, const uint8_t *pairs,
                          const size_t *sizes, equihash_verdict *verdicts, void *scratch) {
    for (size_t i = 0; i < count; i++) {
        const size_t data_size = sizes[2 * i], solution_size = sizes[2 * i + 1];
        verdicts[i] =
            equihash_verify(params, pairs, data_size, pairs + data_size, solution_size, scratch);
        pairs += data_size + solution_size;
    }
}
