// Appending entries to the table that the OUT_ constants describe.
//
// A slot is OUT_WORDS 64-bit words that form one number, word 0 lowest. Its low OUT_REST_BITS are
// what remains of the string once the row is known; its top OUT_REFERENCE_BITS say where it came
// from. Bits never move from table to table: a round only XORs words and drops the highest.
//
// Constants: OUT_ROW_BITS, OUT_SLOTS (in a row), OUT_WORDS, OUT_REST_BITS, OUT_REFERENCE_BITS,
// OUT_OFFSET (in each bank), OUT_COUNTERS (the first row's counter) and OUT_COUNTER_STRIDE.

#define OUT_ROWS (1 << OUT_ROW_BITS)
#define NO_PLACE 0xffffffff

// Neighbouring items each store one piece of a slot, so that memory sees whole sectors.
#define PIECE_WORDS (OUT_WORDS % 2 == 0 ? 2 : 1)
#define PIECES (OUT_WORDS / PIECE_WORDS)

// Claims `count` slots of a row and returns the first, which may lie past the row's end.
INLINE u32 claim_slots(GLOBAL u32 *counters, u32 row, u32 count) {
    return global_add(counters + OUT_COUNTERS + row * OUT_COUNTER_STRIDE, count);
}

INLINE u32 out_place(u32 row, u32 slot) {
    return slot < OUT_SLOTS ? place_of(row, slot, OUT_SLOTS) : NO_PLACE;
}

INLINE u64 with_reference(u64 top_word, u64 reference) {
    return (top_word & LOW_BITS(64 - OUT_REFERENCE_BITS)) | reference << (64 - OUT_REFERENCE_BITS);
}

INLINE void store_piece(PRIVATE const Banks *banks, u32 place, u32 piece,
                        PRIVATE const u64 *words) {
    if (place == NO_PLACE) return;
    GLOBAL u64 *table = (GLOBAL u64 *)(bank_of(banks, place) + OUT_OFFSET);
    const u64 at = position_of(place) * PIECES + piece;
    if (PIECE_WORDS == 2) {
        const u64x2 two = {words[0], words[PIECE_WORDS - 1]};
        ((GLOBAL u64x2 *)table)[at] = two;
    } else {
        table[at] = words[0];
    }
}
