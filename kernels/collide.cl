// One round. A group takes one part of a row of the IN_ table, finds the pairs of entries that
// agree on the rest of the current digit, and appends each pair's XOR to the OUT_ table.
//
// A slot's rest, from the highest bit:   key   the digit's bits that the row did not settle
//                                        tag   the next bits, which begin with the next row
//                                        ...   down to bit 0
// Its highest 32 bits, which hold the key and the tag, are its front.
//
// A row that is too long for local memory is shared: each of its PARTS has a range of KEYS, and a
// group that reads the whole row and keeps the entries in that range. Those groups are neighbours
// and run together, so the row comes from memory once, and then from the cache.
//
// A reference is this row above the pair's two slots. With LIST_PAIRS, the slots go to a list at
// LIST_OFFSET instead, and a reference is a position in that list.
//
// Constants: DIGIT_BITS, LAST_ROUND, SORT_PAIRS; GROUP_ROWS, which a group takes one after another;
// ENTRIES and PAIRS, the most that one part has; and ENTRY_BITS and IN_SLOT_BITS, which number a
// part's entries and a row's slots.

#define KEY_BITS (DIGIT_BITS - IN_ROW_BITS)
#define KEYS CEIL_DIV(1 << KEY_BITS, PARTS)
#define BITS_AFTER_KEY (IN_REST_BITS - KEY_BITS)
#define TAG_BITS LESSER(BITS_AFTER_KEY, LESSER(32 - KEY_BITS, 32 - ENTRY_BITS))
#define FRONT_BITS LESSER(IN_REST_BITS, 32)
#define SHARED_ROWS (PARTS > 1)
#define REST_WORDS CEIL_DIV(OUT_REST_BITS + SHARED_ROWS * IN_SLOT_BITS, 32)
#define RUNS (SORT_PAIRS ? OUT_ROWS : 1)
#define NO_ENTRY ((1u << ENTRY_BITS) - 1)
#define NO_PAIR 0 // entry 0 with itself

REQUIRE(a_tag_covers_the_next_row, TAG_BITS >= OUT_ROW_BITS);
REQUIRE(a_link_holds_an_entry, ENTRIES <= NO_ENTRY);
REQUIRE(every_part_has_keys, (PARTS - 1) * KEYS < 1 << KEY_BITS);
REQUIRE(a_pair_fits_32_bits, ENTRY_BITS <= 16 && IN_SLOT_BITS <= 16);
REQUIRE(a_slot_and_a_position_fit_16_bits, !SORT_PAIRS || (OUT_SLOTS < 1 << 16 && PAIRS < 1 << 16));

// Local memory bounds how many groups run at once, so arrays that are never live together overlap.
// In a whole row, entry i is slot i. In a shared row, a rest's top bits hold its slot's number.
typedef struct __attribute__((aligned(16))) {
    u32 rests[ENTRIES][REST_WORDS]; // of each entry, the bits that the next table keeps
    union {
        u32 heads[KEYS];  // of each key, the latest entry
        u32 pairs[PAIRS]; // two entries, side by side
    };
    union {
        u32 links[ENTRIES]; // of each entry, its front; later its tag above the entry before it
        u32 places[PAIRS];  // of each pair, where it goes in the next table
    };
    u32 runs[RUNS]; // of each next row, the pairs that go there
    u32 entry_count, pair_count, sorted_count;
} Work;

// A pair on its way to the next table. Its rank is its slot there or, where pairs are sorted, its
// position in the run of this group's pairs that go to the same row.
typedef struct {
    u32 pair, row, rank;
} Claim;

INLINE u32 first_entry(u32 pair) { return pair >> ENTRY_BITS; }
INLINE u32 second_entry(u32 pair) { return pair & NO_ENTRY; }

INLINE u32 xor_of_tags(LOCAL const Work *work, u32 pair) {
    return (work->links[first_entry(pair)] ^ work->links[second_entry(pair)]) >> (32 - TAG_BITS);
}

INLINE u32 xor_of_rests(LOCAL const Work *work, u32 pair, u32 w) {
    return work->rests[first_entry(pair)][w] ^ work->rests[second_entry(pair)][w];
}

// The rests may end within a piece. Compilers read words under one condition as one vector.
INLINE void xor_of_pieces(PRIVATE u32 *words, LOCAL const Work *work, u32 pair, u32 piece) {
    const u32 whole = REST_WORDS / PIECE_WORDS, left = REST_WORDS % PIECE_WORDS;
    UNROLL for (u32 w = 0; w < PIECE_WORDS; w++) words[w] = 0;
    if (piece <= whole)
        UNROLL for (u32 w = 0; w != left; w++)
            words[w] = xor_of_rests(work, pair, piece * PIECE_WORDS + w);
    if (piece < whole)
        UNROLL for (u32 w = left; w < PIECE_WORDS; w++)
            words[w] = xor_of_rests(work, pair, piece * PIECE_WORDS + w);
}

INLINE u32 slots_of(LOCAL const Work *work, u32 pair) {
    if (!SHARED_ROWS) return pair;
    const u32 first = work->rests[first_entry(pair)][REST_WORDS - 1] >> (32 - IN_SLOT_BITS);
    const u32 second = work->rests[second_entry(pair)][REST_WORDS - 1] >> (32 - IN_SLOT_BITS);
    return first << IN_SLOT_BITS | second;
}

// Whether a pair's XOR is zero, which the last round looks for. In an earlier round such a pair
// almost surely holds the same leaves twice, and would breed more like it.
INLINE bool cancels(LOCAL const Work *work, u32 pair, u32 tag) {
    if (tag != 0) return false;
    const u32 top = (OUT_REST_BITS - 1) / 32;
    u32 difference = xor_of_rests(work, pair, top) & (u32)LOW_BITS(OUT_REST_BITS - 32 * top);
    UNROLL for (u32 w = 1; w <= top; w++) difference |= xor_of_rests(work, pair, w - 1);
    return difference == 0;
}

INLINE void clear(LOCAL Work *work, u32 item) {
    FOR_SHARE(key, KEYS) if (key < KEYS) work->heads[key] = NO_ENTRY;
    FOR_SHARE(row, RUNS) if (row < RUNS) work->runs[row] = 0;
    if (item == 0) work->entry_count = work->pair_count = work->sorted_count = 0;
}

INLINE u32 front_of(PRIVATE const Slot *slot) {
    return slot_field(slot->words, IN_REST_BITS - FRONT_BITS, FRONT_BITS) << (32 - FRONT_BITS);
}

// In 64 bits, since there may be no KEY_BITS.
INLINE u32 key_in(u32 front) { return (u32)((u64)front >> (32 - KEY_BITS)); }
INLINE u32 least_front(u32 key) { return (u32)((u64)key << (32 - KEY_BITS)); }

// Storing the rests before any barrier keeps compilers from putting the loads off.
INLINE void keep_row(LOCAL Work *work, PRIVATE const Slot *batch, u32 count, u32 item) {
    FOR_BATCH(base, 0) if (is_read(base, count, item))
        UNROLL for (u32 w = 0; w < REST_WORDS; w++)
            work->rests[base + item][w] = batch[turn].words[w];
}

// Stores the entries whose keys are this part's, with those keys counted from the part's first.
// One atomic makes room for all of an item's.
INLINE void keep_part(LOCAL Work *work, PRIVATE const Slot *batch, u32 number, u32 part, u32 count,
                      u32 item) {
    const u32 limit = least_front(min((u32)KEYS, (1u << KEY_BITS) - part * KEYS));
    u32 fronts[BATCH], kept = 0;
    FOR_BATCH(base, number) {
        const u32 front = front_of(batch + turn) - least_front(part * KEYS);
        fronts[turn] = is_filled(base, count, item) ? front : ~0u;
        kept += fronts[turn] < limit;
    }
    const u32 top = REST_WORDS - 1, shift = 32 - IN_SLOT_BITS;
    u32 entry = local_add(&work->entry_count, kept);
    FOR_BATCH(base, number) {
        if (fronts[turn] < limit && entry < ENTRIES) {
            PRIVATE const u32 *words = batch[turn].words;
            UNROLL for (u32 w = 0; w != top; w++) work->rests[entry][w] = words[w];
            work->rests[entry][top] = (words[top] & (u32)LOW_BITS(shift)) | (base + item) << shift;
            work->links[entry] = fronts[turn];
        }
        entry += fronts[turn] < limit;
    }
}

// Brings a part's entries into local memory. `batch` comes with the row's first batch. A whole row
// is just that one batch, and stays in `batch`.
INLINE void load_part(LOCAL Work *work, PRIVATE Slot *batch, PRIVATE const Banks *banks, u32 row,
                      u32 part, u32 count, u32 item) {
    UNROLL for (u32 number = 0; number < BATCHES; number++) {
        if (number > 0 && !is_read(number * BATCH * GROUP_SIZE, count, item)) break;
        if (number > 0) load_batch(batch, banks, row, number, count, item);
        if (IN_IS_SAVED && number % PARTS == part)
            save_batch(batch, banks, row, number, count, item);
        if (SHARED_ROWS) keep_part(work, batch, number, part, count, item);
        else keep_row(work, batch, count, item);
    }
}

// Links each entry to the one before it with the same key.
INLINE void chain(LOCAL Work *work, PRIVATE const Slot *batch, PRIVATE u32 *previous, u32 count,
                  u32 item) {
    u32 fronts[SHARE(ENTRIES)];
    FOR_SHARE(entry, ENTRIES) if (entry < count)
        fronts[turn] = SHARED_ROWS ? work->links[entry] : front_of(batch + turn);
    FOR_SHARE(entry, ENTRIES) {
        previous[turn] = NO_ENTRY;
        if (entry >= count) continue;
        previous[turn] = local_exchange(work->heads + key_in(fronts[turn]), entry);
    }
    FOR_SHARE(entry, ENTRIES) if (entry < count)
        work->links[entry] = (fronts[turn] << KEY_BITS & ~NO_ENTRY) | previous[turn];
}

// Pairs each of an item's entries with all before it in its chain. Lists the pairs from `position`
// on, as far as `limit`, and returns the position after them.
INLINE u32 walk_chains(LOCAL Work *work, PRIVATE const u32 *previous, u32 position, u32 limit,
                       u32 item) {
    FOR_SHARE(entry, ENTRIES)
        for (u32 other = previous[turn]; other != NO_ENTRY; other = work->links[other] & NO_ENTRY) {
            const u32 pair = entry << ENTRY_BITS | other;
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

// Replaces each run's length with its next row's first slot << 16 | its first sorted position.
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

// Writes one piece of a pair's slot. `i` is its position among the part's pairs.
INLINE void write_pair(LOCAL const Work *work, PRIVATE const Banks *banks, u32 row, u32 part, u32 i,
                       u32 pair, u32 place, u32 piece) {
    const u32 start = place_of(row, part * PAIRS, PARTS * PAIRS), slots = slots_of(work, pair);
    GLOBAL u32 *list = (GLOBAL u32 *)(bank_of(banks, start) + LIST_OFFSET) + position_of(start);
    const u64 reference = LIST_PAIRS ? (row * PARTS + part) * PAIRS + i
                                     : (u64)row << 2 * IN_SLOT_BITS | slots;
    u32 words[PIECE_WORDS];
    xor_of_pieces(words, work, pair, piece);
    put_reference(words, piece, reference);
    if (LIST_PAIRS && piece == PIECES - 1) list[i] = slots;
    store_piece(banks, place, piece, words);
}

// Appends the listed pairs to the next table.
INLINE void send_pairs(LOCAL Work *work, PRIVATE const Banks *banks, GLOBAL u32 *counters, u32 row,
                       u32 part, u32 pair_count, u32 item) {
    Claim claims[SHARE(PAIRS)];
    if (!SORT_PAIRS && PIECES == 1) { // an item then needs nothing from the others
        if (item >= pair_count) return;
        rank_pairs(work, claims, counters, pair_count, item);
        FOR_SHARE(i, PAIRS) if (claims[turn].pair != NO_PAIR) {
            const u32 place = out_place(claims[turn].row, claims[turn].rank);
            write_pair(work, banks, row, part, i, claims[turn].pair, place, 0);
        }
        return;
    }

    rank_pairs(work, claims, counters, pair_count, item);
    local_barrier();

    if (SORT_PAIRS) {
        reserve_runs(work, counters, item);
        local_barrier();
        place_in_runs(work, claims, item);
    } else {
        place_as_listed(work, claims, item);
    }
    local_barrier();

    const u32 count = SORT_PAIRS ? work->sorted_count : pair_count;
    KEEP_ROLLED for (u32 i = item / PIECES; i < count && item < WRITERS * PIECES; i += WRITERS)
        write_pair(work, banks, row, part, i, work->pairs[i], work->places[i], item % PIECES);
}

KERNEL collide(TABLE_BUFFERS WORK_IDS) {
    LOCAL_VARIABLE(Work, work);
    const Banks banks = ALL_BANKS;
    const u32 first_row = GROUP / PARTS * GROUP_ROWS, part = GROUP % PARTS, item = ITEM;

    Slot batch[BATCH];
    u32 claimed = claimed_in(counters, first_row);
    load_batch(batch, &banks, first_row, 0, min(claimed, (u32)IN_SLOTS), item);

    KEEP_ROLLED for (u32 done = 0; done < GROUP_ROWS; done++) {
        const u32 row = first_row + done, slot_count = min(claimed, (u32)IN_SLOTS);
        const bool has_next = done + 1 < GROUP_ROWS;
        const u32 next_claimed = has_next ? claimed_in(counters, row + 1) : 0;
        clear(&work, item);
        if (SHARED_ROWS) local_barrier();

        load_part(&work, batch, &banks, row, part, slot_count, item);
        if (part == 0) count_kept(claimed, IN_SLOTS, report, item);
        local_barrier();

        u32 previous[SHARE(ENTRIES)];
        const u32 entry_count =
            SHARED_ROWS ? count_kept(work.entry_count, ENTRIES, report, item) : slot_count;
        chain(&work, batch, previous, entry_count, item);
        // The next row arrives while this one is paired.
        claimed = next_claimed;
        if (has_next) load_batch(batch, &banks, row + 1, 0, min(claimed, (u32)IN_SLOTS), item);
        local_barrier();

        list_pairs(&work, previous, item);
        local_barrier();

        const u32 pair_count = count_kept(work.pair_count, PAIRS, report, item);
        send_pairs(&work, &banks, counters, row, part, pair_count, item);
        if (GROUP_ROWS > 1) local_barrier();
    }
}
