// Fills the first table: one BLAKE2b digest gives STRINGS_PER_DIGEST strings of N bits.
//
// Constants: N, STRING_COUNT, STRINGS_PER_DIGEST; TAIL_SIZE, the input's length modulo 128, which
// fixes where the counter lies; and SPARED_BITS, a string's last bits that the rounds do without.
// They go below the index in its reference, for recovery to check.

#define STRING_WORDS CEIL_DIV(N - SPARED_BITS, 32)
#define STAGED (GROUP_SIZE * STRINGS_PER_DIGEST)

// BLAKE2b stopped before the counter: the C library's equihash_prefix.
typedef struct {
    u64 state[8];
    u64 tail[16];
    u64 size;
} Prefix;

typedef struct {
    Prefix prefix;
    u64 digests_per_item;
} Task;

// Strings pass through local memory so that neighbours can store one slot together.
typedef struct __attribute__((aligned(16))) {
    u32 pieces[PIECES][STAGED + 4][PIECE_WORDS]; // the 4 spreads a slot over the memory's banks
    u32 places[STAGED];
} Staged;

INLINE void finish_digest(PRIVATE u64 *digest, IN_VALUE const Prefix *prefix, u32 counter) {
    u64 blocks[32];
    UNROLL for (u32 i = 0; i < 32; i++) blocks[i] = 8 * i < TAIL_SIZE ? prefix->tail[i % 16] : 0;
    blocks[TAIL_SIZE / 8] |= (u64)counter << 8 * (TAIL_SIZE % 8);
    blocks[TAIL_SIZE / 8 + 1] = (u64)counter >> 1 >> (63 - 8 * (TAIL_SIZE % 8));

    UNROLL for (u32 i = 0; i < 8; i++) digest[i] = prefix->state[i];
    const bool straddles = TAIL_SIZE + 4 > 128;
    if (straddles) blake2b_compress(digest, blocks, prefix->size - TAIL_SIZE + 128, false);
    blake2b_compress(digest, blocks + (straddles ? 16 : 0), prefix->size + 4, true);
}

// Reads the digest's string number `which` as a number whose highest bit is the string's first.
// The bits above that are arbitrary. Returns the spared bits, which the number lacks.
INLINE u32 cut_string(PRIVATE u32 *string, PRIVATE const u64 *digest, u32 which) {
    u64 number[9];
    UNROLL for (u32 i = 0; i < 8; i++)
        number[7 - i] = swap_bytes64(digest[i]);
    number[8] = 0;
    const u32 low = 512 - which * 8 * CEIL_DIV(N, 8) - N + SPARED_BITS;
    UNROLL for (u32 i = 0; i < OUT_WORDS; i++)
        string[i] = i < STRING_WORDS ? bit_field(number, low + 32 * i, 32) : 0;
    return bit_field(number, low - SPARED_BITS, SPARED_BITS);
}

KERNEL hash(TABLE_BUFFERS, VALUE(6, Task, task) WORK_IDS) {
    LOCAL_VARIABLE(Staged, staged);
    const Banks banks = ALL_BANKS;
    const u32 turns = (u32)task.digests_per_item;

    for (u32 turn = 0; turn < turns; turn++) {
        const u32 first_counter = (GROUP * turns + turn) * GROUP_SIZE;
        u64 digest[8];
        finish_digest(digest, &task.prefix, first_counter + ITEM);

        u32 rows[STRINGS_PER_DIGEST], slots[STRINGS_PER_DIGEST];
        UNROLL for (u32 which = 0; which < STRINGS_PER_DIGEST; which++) {
            u32 string[OUT_WORDS];
            const u32 spared = cut_string(string, digest, which);
            const u32 index = (first_counter + ITEM) * STRINGS_PER_DIGEST + which;
            rows[which] = slot_field(string, OUT_REST_BITS, OUT_ROW_BITS);
            slots[which] = index < STRING_COUNT ? claim_slots(counters, rows[which], 1) : OUT_SLOTS;
            UNROLL for (u32 piece = 0; piece < PIECES; piece++) {
                PRIVATE u32 *words = string + piece * PIECE_WORDS;
                put_reference(words, piece, index << SPARED_BITS | spared);
                UNROLL for (u32 w = 0; w < PIECE_WORDS; w++)
                    staged.pieces[piece][which * GROUP_SIZE + ITEM][w] = words[w];
            }
        }
        UNROLL for (u32 which = 0; which < STRINGS_PER_DIGEST; which++)
            staged.places[which * GROUP_SIZE + ITEM] = out_place(rows[which], slots[which]);
        local_barrier();

        // An item always stores the same piece, so its addresses differ only by constants.
        const u32 piece = ITEM % PIECES, writer = ITEM / PIECES;
        if (writer < WRITERS) UNROLL for (u32 first = 0; first < STAGED; first += WRITERS) {
            const u32 entry = first + writer;
            if (first + WRITERS > STAGED && entry >= STAGED) break;
            u32 words[PIECE_WORDS];
            UNROLL for (u32 w = 0; w < PIECE_WORDS; w++) words[w] = staged.pieces[piece][entry][w];
            store_piece(&banks, staged.places[entry], piece, words);
        }
        local_barrier();
    }
}
