// Reading a row of the table that the IN_ constants describe, a batch of slots at a time.
//
// Constants: the IN_ twins of output.cl's; IN_IS_SAVED, IN_SAVED_OFFSET and IN_BANK_SLOTS; BATCH,
// the slots that an item loads at once; and IN_USUAL_SLOTS, those read before the count is known.

#define IN_PIECE_WORDS PIECE_WORDS_OF(IN_WORDS)
#define BATCHES CEIL_DIV(IN_SLOTS, BATCH * GROUP_SIZE)

// The turns of batch `number`. In each the group reads from slot `base` on, an item a slot.
#define FOR_BATCH(base, number)                                   \
    UNROLL for (u32 turn = 0, base = (number) * BATCH * GROUP_SIZE; \
                turn < BATCH && base < IN_SLOTS; turn++, base += GROUP_SIZE)

typedef struct {
    u32 words[IN_WORDS];
} Slot;

// The slots of a row that its writers claimed, which may be more than it has.
INLINE u32 claimed_in(GLOBAL const u32 *counters, u32 row) {
    return counters[IN_COUNTERS + row * IN_COUNTER_STRIDE];
}

// Counts 64-byte lines in 32 bits. Given a 64-bit offset, compilers add it again for every load.
INLINE GLOBAL const u32 *row_start(PRIVATE const Banks *banks, u32 row) {
    const u32 line = (u32)(IN_OFFSET / 64) + row / BANKS * (IN_SLOTS * IN_WORDS / 16);
    return (GLOBAL const u32 *)(bank_of(banks, place_of(row, 0, IN_SLOTS)) + (u64)line * 64);
}

// `base` is a constant, so this way round all turns share one subtraction.
INLINE bool is_filled(u32 base, u32 count, u32 item) { return (int)base < (int)(count - item); }

INLINE bool is_read(u32 base, u32 count, u32 item) {
    return base + GROUP_SIZE <= IN_USUAL_SLOTS || is_filled(base, count, item);
}

// Starts all of an item's loads before it uses any.
INLINE void load_batch(PRIVATE Slot *batch, PRIVATE const Banks *banks, u32 row, u32 number,
                       u32 count, u32 item) {
    GLOBAL const u32 *first = row_start(banks, row) + (u64)item * IN_WORDS;
    FOR_BATCH(base, number) if (is_read(base, count, item))
        UNROLL for (u32 w = 0; w < IN_WORDS; w += IN_PIECE_WORDS)
            load_words(batch[turn].words + w, first + base * IN_WORDS + w, IN_PIECE_WORDS);
}

INLINE void save_batch(PRIVATE const Slot *batch, PRIVATE const Banks *banks, u32 row, u32 number,
                       u32 count, u32 item) {
    const u32 place = place_of(row, 0, IN_SLOTS);
    const u64 first = position_of(place) + item;
    GLOBAL u8 *saved = bank_of(banks, place) + IN_SAVED_OFFSET;
    FOR_BATCH(base, number) if (is_read(base, count, item)) {
        PRIVATE const u32 *top = batch[turn].words + IN_WORDS - 2;
        const u64 reference = reference_in(top[1], top[0], IN_REFERENCE_BITS);
        save_reference(saved, IN_BANK_SLOTS, IN_REFERENCE_BITS, first + base, reference);
    }
}
