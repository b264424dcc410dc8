// Appending entries to the table that the OUT_ constants describe.
//
// Constants: OUT_ROW_BITS, OUT_SLOTS (in a row), OUT_WORDS, OUT_REST_BITS, OUT_REFERENCE_BITS,
// OUT_OFFSET (in each bank), OUT_COUNTERS (the first row's counter) and OUT_COUNTER_STRIDE.

#define OUT_ROWS (1 << OUT_ROW_BITS)
#define NO_PLACE 0xffffffff

// Neighbouring items each store one piece of a slot, so that memory sees whole sectors.
#define PIECE_WORDS PIECE_WORDS_OF(OUT_WORDS)
#define PIECES (OUT_WORDS / PIECE_WORDS)
#define WRITERS (GROUP_SIZE / PIECES) // the slots that a group stores at once

// Claims `count` slots of a row and returns the first, which may lie past the row's end.
INLINE u32 claim_slots(GLOBAL u32 *counters, u32 row, u32 count) {
    return global_add(counters + OUT_COUNTERS + row * OUT_COUNTER_STRIDE, count);
}

INLINE u32 out_place(u32 row, u32 slot) {
    return slot < OUT_SLOTS ? place_of(row, slot, OUT_SLOTS) : NO_PLACE;
}

// Puts a piece's share of the reference into it.
INLINE void put_reference(PRIVATE u32 *words, u32 piece, u64 reference) {
    const u64 kept = LOW_BITS(64 - OUT_REFERENCE_BITS);
    const u64 top = reference << (64 - OUT_REFERENCE_BITS);
    const u32 high = PIECE_WORDS - 1, low = (OUT_WORDS - 2) % PIECE_WORDS;
    if (piece == PIECES - 1) words[high] = (words[high] & high_half(kept)) | high_half(top);
    if (piece == (OUT_WORDS - 2) / PIECE_WORDS)
        words[low] = (words[low] & low_half(kept)) | low_half(top);
}

INLINE void store_piece(PRIVATE const Banks *banks, u32 place, u32 piece,
                        PRIVATE const u32 *words) {
    if (place == NO_PLACE) return;
    GLOBAL u8 *first = bank_of(banks, place) + OUT_OFFSET + 4 * PIECE_WORDS * piece;
    store_words((GLOBAL u32 *)(first + position_of(place) * (4 * OUT_WORDS)), words, PIECE_WORDS);
}
