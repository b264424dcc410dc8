// What the plain nonce searches share: a launch's range, and how a hash is judged.
//
// The report's word 0 is the complement of the lowest offset that hit, so one atomic maximum keeps
// it however many hit. Built with CHECKSUM, its next 8 words gather the XOR of every hash.

typedef struct {
    u64 first, stride; // the nonce at an offset is first + offset * stride
    u32 count, unused;
    u32 target[8]; // the most significant word first, as in a hash
} Range;

// Gives an item its PER_ITEM offsets one after another. Only for kernels without barriers.
#define FOR_OFFSETS(offset, range)                                   \
    for (u32 turn = 0, offset = GROUP * PER_ITEM * GROUP_SIZE + ITEM; \
         turn < PER_ITEM && offset < (range).count; turn++, offset += GROUP_SIZE)

INLINE u64 nonce_at(IN_VALUE const Range *range, u32 offset) {
    return range->first + offset * range->stride;
}

INLINE void judge(GLOBAL u32 *report, IN_VALUE const Range *range, u32 offset,
                  PRIVATE const u32 *hash) {
    if (CHECKSUM) {
        UNROLL for (u32 i = 0; i < 8; i++) global_xor(report + 1 + i, hash[i]);
        return;
    }
    // Nearly every hash fails here, so the compiler puts off the work that only the rest needs.
    if (hash[0] > range->target[0]) return;
    bool meets = true;
    UNROLL for (u32 i = 8; i > 0; i--)
        meets = hash[i - 1] == range->target[i - 1] ? meets : hash[i - 1] < range->target[i - 1];
    if (meets) global_max(report, ~offset);
}

// For a hash whose bytes are four little-endian words, read as a big-endian number.
INLINE void judge_bytes(GLOBAL u32 *report, IN_VALUE const Range *range, u32 offset,
                        PRIVATE const u64 *words) {
    u32 hash[8];
    UNROLL for (u32 i = 0; i < 8; i++) hash[i] = swap_bytes(bit_field(words, 32 * i, 32));
    judge(report, range, offset, hash);
}
