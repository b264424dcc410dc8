// A search that is bound by random reads: a nonce's seed picks 32 of a table's ENTRIES, 256-bit
// numbers whose sum is hashed. Built with FILL, this makes the usual table.

typedef struct {
    Range range;
    u64 message[4];
} Job;

#if FILL

KERNEL grind_table(BUFFER(0, u64, table), VALUE(1, Range, range) WORK_IDS) {
    FOR_OFFSETS(offset, range) {
        u64 number = nonce_at(&range, offset), entry[4];
        blake2b_256(entry, &number, 1);
        UNROLL for (u32 i = 0; i < 4; i++) table[number * 4 + i] = entry[i];
    }
}

#else

// The 4 bytes of the seed from `start` on, wrapping at its end, as a big-endian number.
INLINE u32 window(PRIVATE const u64 *seed, u32 start) {
    const u32 low = bit_field(seed, start / 4 * 32, 32);
    const u32 high = bit_field(seed, (start / 4 + 1) % 8 * 32, 32);
    return swap_bytes(start % 4 ? funnel_right(high, low, start % 4 * 8) : low);
}

KERNEL grind_table(BUFFER(0, u32, report), BUFFER(1, const u64x2, table), VALUE(2, Job, job)
                   WORK_IDS) {
    FOR_OFFSETS(offset, job.range) {
        u64 words[5], seed[4], digest[4];
        UNROLL for (u32 i = 0; i < 4; i++) words[i] = job.message[i];
        words[4] = nonce_at(&job.range, offset);
        blake2b_256(seed, words, 5);

        // Each 32 bits are summed apart, and the carries are passed on once, at the end.
        u64 sums[8] = {0};
        UNROLL for (u32 start = 0; start < 32; start++) {
            const u64 number = window(seed, start) % ENTRIES;
            const u64x2 low = table[2 * number], high = table[2 * number + 1];
            const u64 entry[4] = {low.x, low.y, high.x, high.y};
            UNROLL for (u32 i = 0; i < 8; i++) sums[i] += bit_field(entry, 32 * i, 32);
        }
        UNROLL for (u32 i = 1; i < 8; i++) sums[i] += high_half(sums[i - 1]);
        UNROLL for (u32 i = 0; i < 4; i++)
            words[i] = join_halves(low_half(sums[2 * i + 1]), low_half(sums[2 * i]));

        blake2b_256(digest, words, 4);
        judge_bytes(report, &job.range, offset, digest);
    }
}

#endif
