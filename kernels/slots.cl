// A slot is some 32-bit words that form one number, word 0 lowest:
//
//     | reference | unused | rest |
//
// The rest is what remains of the string once the row is known. The reference says where it came
// from, and lies in the top two words. Bits never move from table to table: a round only XORs words
// and drops the highest.

// A slot is read and written in pieces: the longest vectors that divide it.
#define PIECE_WORDS_OF(words) ((words) % 4 == 0 ? 4 : (words) % 2 == 0 ? 2 : 1)

INLINE void load_words(PRIVATE u32 *words, GLOBAL const u32 *piece, u32 count) {
    if (count == 4) {
        const u32x4 four = *(GLOBAL const u32x4 *)piece;
        words[0] = four.x, words[1] = four.y, words[2] = four.z, words[3] = four.w;
    } else if (count == 2) {
        const u32x2 two = *(GLOBAL const u32x2 *)piece;
        words[0] = two.x, words[1] = two.y;
    } else {
        words[0] = *piece;
    }
}

INLINE void store_words(GLOBAL u32 *piece, PRIVATE const u32 *words, u32 count) {
    if (count == 4) {
        const u32x4 four = {words[0], words[1], words[2], words[3]};
        *(GLOBAL u32x4 *)piece = four;
    } else if (count == 2) {
        const u32x2 two = {words[0], words[1]};
        *(GLOBAL u32x2 *)piece = two;
    } else {
        *piece = words[0];
    }
}

// Bits `low` to `low + count - 1` of a slot, at most 32.
INLINE u32 slot_field(PRIVATE const u32 *words, u32 low, u32 count) {
    if (count == 0) return 0;
    const u32 word = low / 32, shift = low % 32;
    const u32 bits = shift + count > 32 ? funnel_right(words[word + 1], words[word], shift)
                                        : words[word] >> shift;
    return bits & (u32)LOW_BITS(count);
}

INLINE u64 reference_in(u32 top_word, u32 next_word, u32 bits) {
    return join_halves(top_word, next_word) >> (64 - bits);
}
