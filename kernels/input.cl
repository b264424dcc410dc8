// Reading a row of the table that the IN_ constants describe, a batch of slots at a time.
//
// Constants: the IN_ twins of output.cl's; IN_IS_SAVED, IN_SAVED_OFFSET and IN_BANK_SLOTS; BATCH,
// the slots that an item loads at once; and IN_USUAL_SLOTS, those read before the count is known.

#define IN_PIECE_WORDS PIECE_WORDS_OF(IN_WORDS)
#define BATCHES CEIL_DIV(IN_SLOTS, BATCH * GROUP_SIZE)

// An item's slots of one batch, from slot `first` on. `turn` counts them.
#define FOR_BATCH(slot, first) \
    UNROLL for (u32 turn = 0, slot = first; turn < BATCH; turn++, slot += GROUP_SIZE)

typedef struct {
    u32 words[IN_WORDS];
} Slot;

// Counts 64-byte lines in 32 bits. Given a 64-bit offset, compilers add it again for every load.
INLINE GLOBAL const u32 *row_start(GLOBAL const u8 *bank, u32 row) {
    const u32 line = (u32)(IN_OFFSET / 64) + row / BANKS * (IN_SLOTS * IN_WORDS / 16);
    return (GLOBAL const u32 *)(bank + (u64)line * 64);
}

INLINE bool is_read(u32 slot, u32 turn, u32 count) {
    return (turn + 1) * GROUP_SIZE <= IN_USUAL_SLOTS || slot < count;
}

// Starts all of an item's loads before it uses any. `from` points to slot `first`.
INLINE void load_batch(PRIVATE Slot *batch, GLOBAL const u32 *from, u32 first, u32 count) {
    FOR_BATCH(slot, first) if (is_read(slot, turn, count)) {
        GLOBAL const u32 *words = from + turn * GROUP_SIZE * IN_WORDS;
        UNROLL for (u32 w = 0; w < IN_WORDS; w += IN_PIECE_WORDS)
            load_words(batch[turn].words + w, words + w, IN_PIECE_WORDS);
    }
}

INLINE void save_batch(PRIVATE const Slot *batch, GLOBAL u8 *bank, u32 row, u32 first, u32 count) {
    const u64 start = position_of(place_of(row, 0, IN_SLOTS));
    GLOBAL u8 *saved = bank + IN_SAVED_OFFSET;
    FOR_BATCH(slot, first) if (is_read(slot, turn, count)) {
        PRIVATE const u32 *top = batch[turn].words + IN_WORDS - 2;
        const u64 reference = reference_in(top[1], top[0], IN_REFERENCE_BITS);
        save_reference(saved, IN_BANK_SLOTS, IN_REFERENCE_BITS, start + slot, reference);
    }
}
