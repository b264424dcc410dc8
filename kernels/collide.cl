// One round. A group takes one row of the IN_ table, finds the pairs of entries that agree on the
// rest of the current digit, and appends each pair's XOR to the OUT_ table.
//
// An entry's bits, from the highest:   key   the digit's bits that the row did not settle
//                                      tag   the next bits, which begin with the next row
//                                      ...   down to bit 0
//
// Constants: DIGIT_BITS, LAST_ROUND, PAIRS (the most from one row), SORT_PAIRS; the IN_ twins of
// output.cl's; IN_SLOT_BITS, IN_USUAL_SLOTS; and IN_IS_SAVED, IN_SAVED_OFFSET and IN_BANK_SLOTS.
//
// A reference is this row above the pair of slots. Where LIST_BITS is not 0, the pairs go to a list
// at LIST_OFFSET instead, and a reference is this row above a position in that list.

#define KEY_BITS (DIGIT_BITS - IN_ROW_BITS)
#define BITS_AFTER_KEY (IN_REST_BITS - KEY_BITS)
#define TAG_BITS (BITS_AFTER_KEY < 32 - IN_SLOT_BITS ? BITS_AFTER_KEY : 32 - IN_SLOT_BITS)
#define REST_WORDS CEIL_DIV(OUT_REST_BITS, 64)
#define RUNS (SORT_PAIRS ? OUT_ROWS : 1)
#define NO_SLOT ((1u << IN_SLOT_BITS) - 1)
#define NO_PAIR 0 // slot 0 with itself

REQUIRE(a_tag_covers_the_next_row, TAG_BITS >= OUT_ROW_BITS);
REQUIRE(a_pair_fits_32_bits, IN_SLOT_BITS <= 16);
REQUIRE(a_run_fits_two_halves, !SORT_PAIRS || (OUT_SLOTS < 1 << 16 && PAIRS < 1 << 16));

// Local memory bounds how many groups run at once, so arrays that are never live together overlap.
typedef struct __attribute__((aligned(16))) {
    u64 rests[IN_SLOTS][REST_WORDS]; // of each entry, the bits that the next table keeps
    union {
        u32 heads[1 << KEY_BITS]; // of each key, the latest slot
        u32 pairs[PAIRS];         // two slots, side by side
    };
    union {
        u32 links[IN_SLOTS]; // of each entry, its tag above the previous slot with its key
        u32 places[PAIRS];   // of each pair, where it goes in the next table
    };
    u32 runs[RUNS]; // of each next row, the pairs that go there
    u32 pair_count, sorted_count;
} Work;

typedef struct {
    u64 words[IN_WORDS];
} Entry;

// A pair on its way to the next table. Its rank is its slot there or, where pairs are sorted, its
// position in the run of this group's pairs that go to the same row.
typedef struct {
    u32 pair, row, rank;
} Claim;

INLINE u32 first_slot(u32 pair) { return pair >> IN_SLOT_BITS; }
INLINE u32 second_slot(u32 pair) { return pair & NO_SLOT; }

INLINE u32 xor_of_tags(LOCAL const Work *work, u32 pair) {
    return (work->links[first_slot(pair)] ^ work->links[second_slot(pair)]) >> IN_SLOT_BITS;
}

INLINE u64 xor_of_rests(LOCAL const Work *work, u32 pair, u32 w) {
    if (w >= REST_WORDS) return 0;
    return work->rests[first_slot(pair)][w] ^ work->rests[second_slot(pair)][w];
}

// Whether a pair's XOR is zero, which the last round looks for. In an earlier round such a pair
// almost surely holds the same leaves twice, and would breed more like it.
INLINE bool cancels(LOCAL const Work *work, u32 pair, u32 tag) {
    if (tag != 0) return false;
    u64 difference = xor_of_rests(work, pair, OUT_REST_BITS / 64) & LOW_BITS(OUT_REST_BITS % 64);
    UNROLL for (u32 w = 1; w <= OUT_REST_BITS / 64; w++)
        difference |= xor_of_rests(work, pair, w - 1);
    return difference == 0;
}

// Slots that a row usually fills are read without waiting for its count.
INLINE bool is_read(u32 slot, u32 turn, u32 count) {
    return (turn + 1) * GROUP_SIZE <= IN_USUAL_SLOTS || slot < count;
}

// Starts all of an item's loads before it uses any. Storing the rests here, before any barrier,
// keeps compilers from putting loads off.
INLINE void load_row(LOCAL Work *work, PRIVATE Entry *entries, GLOBAL const u64 *row, u32 count,
                     u32 item) {
    FOR_SHARE(slot, IN_SLOTS) if (is_read(slot, turn, count)) {
        UNROLL for (u32 w = 0; w < IN_WORDS; w += 2 - IN_WORDS % 2) {
            if (IN_WORDS % 2 == 0) {
                const u64x2 two = ((GLOBAL const u64x2 *)row)[slot * (IN_WORDS / 2) + w / 2];
                entries[turn].words[w] = two.x;
                entries[turn].words[(w + 1) % IN_WORDS] = two.y;
            } else {
                entries[turn].words[w] = row[slot * IN_WORDS + w];
            }
        }
    }
    FOR_SHARE(slot, IN_SLOTS) if (is_read(slot, turn, count))
        UNROLL for (u32 w = 0; w < REST_WORDS; w++) work->rests[slot][w] = entries[turn].words[w];
}

INLINE void save_row(PRIVATE const Entry *entries, GLOBAL u8 *saved, u64 first, u32 count,
                     u32 item) {
    FOR_SHARE(slot, IN_SLOTS) if (is_read(slot, turn, count)) {
        const u64 reference = entries[turn].words[IN_WORDS - 1] >> (64 - IN_REFERENCE_BITS);
        save_reference(saved, IN_BANK_SLOTS, IN_REFERENCE_BITS, first + slot, reference);
    }
}

INLINE void clear(LOCAL Work *work, u32 item) {
    FOR_SHARE(key, 1 << KEY_BITS) if (key < 1 << KEY_BITS) work->heads[key] = NO_SLOT;
    FOR_SHARE(row, RUNS) if (row < RUNS) work->runs[row] = 0;
    if (item == 0) work->pair_count = work->sorted_count = 0;
}

// Links each entry to the one before it with the same key.
INLINE void chain(LOCAL Work *work, PRIVATE const Entry *entries, PRIVATE u32 *previous, u32 count,
                  u32 item) {
    FOR_SHARE(slot, IN_SLOTS) {
        previous[turn] = NO_SLOT;
        if (slot >= count) continue;
        const u32 key = bit_field(entries[turn].words, BITS_AFTER_KEY, KEY_BITS);
        previous[turn] = local_exchange(work->heads + key, slot);
    }
    FOR_SHARE(slot, IN_SLOTS) if (slot < count) {
        const u32 tag = bit_field(entries[turn].words, BITS_AFTER_KEY - TAG_BITS, TAG_BITS);
        work->links[slot] = tag << IN_SLOT_BITS | previous[turn];
    }
}

// Pairs each of an item's entries with all before it in its chain. Lists the pairs from `position`
// on, as far as `limit`, and returns the position after them.
INLINE u32 walk_chains(LOCAL Work *work, PRIVATE const u32 *previous, u32 position, u32 limit,
                       u32 item) {
    FOR_SHARE(slot, IN_SLOTS)
        for (u32 other = previous[turn]; other != NO_SLOT; other = work->links[other] & NO_SLOT) {
            const u32 pair = slot << IN_SLOT_BITS | other;
            if (LAST_ROUND && !cancels(work, pair, xor_of_tags(work, pair))) continue;
            if (position < limit) work->pairs[position] = pair;
            position++;
        }
    return position;
}

// Walking twice, first only to count, costs less than an atomic for each pair.
INLINE void list_pairs(LOCAL Work *work, PRIVATE const u32 *previous, u32 item) {
    const u32 count = walk_chains(work, previous, 0, 0, item);
    if (LAST_ROUND && count == 0) return;
    walk_chains(work, previous, local_add(&work->pair_count, count), PAIRS, item);
}

// The last round lists only the pairs that it wants.
INLINE bool is_kept(LOCAL const Work *work, u32 pair, u32 tag) {
    return LAST_ROUND || !cancels(work, pair, tag);
}

INLINE void rank_pairs(LOCAL Work *work, PRIVATE Claim *claims, GLOBAL u32 *counters,
                       u32 pair_count, u32 item) {
    u32 tags[SHARE(PAIRS)];
    FOR_SHARE(i, PAIRS) {
        claims[turn].pair = i < pair_count ? work->pairs[i] : NO_PAIR;
        tags[turn] = xor_of_tags(work, claims[turn].pair);
    }
    FOR_SHARE(i, PAIRS) {
        const u32 row = claims[turn].row = tags[turn] >> (TAG_BITS - OUT_ROW_BITS);
        if (i < pair_count && is_kept(work, claims[turn].pair, tags[turn]))
            claims[turn].rank =
                SORT_PAIRS ? local_add(work->runs + row, 1) : claim_slots(counters, row, 1);
        else
            claims[turn].pair = NO_PAIR;
    }
}

// Turns each run's length into its first slot in the next table above its first sorted position.
INLINE void reserve_runs(LOCAL Work *work, GLOBAL u32 *counters, u32 item) {
    u32 lengths[SHARE(RUNS)], slots[SHARE(RUNS)], total = 0;
    FOR_SHARE(row, RUNS) total += lengths[turn] = row < RUNS ? work->runs[row] : 0;
    FOR_SHARE(row, RUNS) if (lengths[turn]) slots[turn] = claim_slots(counters, row, lengths[turn]);
    u32 position = local_add(&work->sorted_count, total);
    FOR_SHARE(row, RUNS) if (lengths[turn]) {
        work->runs[row] = min(slots[turn], (u32)OUT_SLOTS) << 16 | position;
        position += lengths[turn];
    }
}

INLINE void place_in_runs(LOCAL Work *work, PRIVATE const Claim *claims, u32 item) {
    u32 runs[SHARE(PAIRS)];
    FOR_SHARE(i, PAIRS) runs[turn] = work->runs[claims[turn].row];
    FOR_SHARE(i, PAIRS) if (claims[turn].pair != NO_PAIR) {
        const u32 position = (runs[turn] & 0xffff) + claims[turn].rank;
        work->pairs[position] = claims[turn].pair;
        const u32 slot = (runs[turn] >> 16) + claims[turn].rank;
        work->places[position] = out_place(claims[turn].row, slot);
    }
}

INLINE void place_as_listed(LOCAL Work *work, PRIVATE const Claim *claims, u32 item) {
    FOR_SHARE(i, PAIRS) if (i < PAIRS) {
        const Claim claim = claims[turn];
        work->places[i] = claim.pair == NO_PAIR ? NO_PLACE : out_place(claim.row, claim.rank);
    }
}

INLINE void write_pairs(LOCAL const Work *work, PRIVATE const Banks *banks, u32 row,
                        u32 pair_count, u32 item) {
    const u32 piece = item % PIECES, writers = GROUP_SIZE / PIECES, start = place_of(row, 0, PAIRS);
    GLOBAL u32 *list = (GLOBAL u32 *)(bank_of(banks, start) + LIST_OFFSET) + position_of(start);
    for (u32 i = item / PIECES; i < pair_count && item < writers * PIECES; i += writers) {
        const u32 pair = work->pairs[i];
        u64 words[PIECE_WORDS];
        UNROLL for (u32 w = 0; w < PIECE_WORDS; w++)
            words[w] = xor_of_rests(work, pair, piece * PIECE_WORDS + w);
        if (piece == PIECES - 1) {
            const u64 reference =
                LIST_BITS ? (u64)row << LIST_BITS | i : (u64)row << 2 * IN_SLOT_BITS | pair;
            words[PIECE_WORDS - 1] = with_reference(words[PIECE_WORDS - 1], reference);
            if (LIST_BITS) list[i] = pair;
        }
        store_piece(banks, work->places[i], piece, words);
    }
}

KERNEL collide(TABLE_BUFFERS WORK_IDS) {
    LOCAL_VARIABLE(Work, work);
    const Banks banks = ALL_BANKS;
    const u32 row = GROUP, item = ITEM, start = place_of(row, 0, IN_SLOTS);
    GLOBAL u8 *bank = bank_of(&banks, start);

    Entry entries[SHARE(IN_SLOTS)];
    const u32 claimed = counters[IN_COUNTERS + row * IN_COUNTER_STRIDE];
    const u32 count = min(claimed, (u32)IN_SLOTS);
    clear(&work, item);
    GLOBAL const u64 *table = (GLOBAL const u64 *)(bank + IN_OFFSET);
    load_row(&work, entries, table + position_of(start) * IN_WORDS, count, item);
    if (IN_IS_SAVED) save_row(entries, bank + IN_SAVED_OFFSET, position_of(start), count, item);
    count_kept(claimed, IN_SLOTS, report, item);
    local_barrier();

    u32 previous[SHARE(IN_SLOTS)];
    chain(&work, entries, previous, count, item);
    local_barrier();

    list_pairs(&work, previous, item);
    local_barrier();

    Claim claims[SHARE(PAIRS)];
    const u32 pair_count = count_kept(work.pair_count, PAIRS, report, item);
    rank_pairs(&work, claims, counters, pair_count, item);
    local_barrier();

    if (SORT_PAIRS) {
        reserve_runs(&work, counters, item);
        local_barrier();
        place_in_runs(&work, claims, item);
    } else {
        place_as_listed(&work, claims, item);
    }
    local_barrier();

    write_pairs(&work, &banks, row, SORT_PAIRS ? work.sorted_count : pair_count, item);
}
