/* The solver's inner loops. They have no unpredictable branch, and are compiled once for each
 * number of pieces that a string can have.
 *
 * Many cloud machines forbid a load to pass a store whose address is not yet known. So finding a
 * pair's row and writing it are separate passes, and each loop reads its next address early. */
#include "solver.h"

#define FOR_PIECES(size, function, ...)                \
    switch (((size) + PIECE - 1) / PIECE) {            \
    case 1: function(1, __VA_ARGS__); break;           \
    case 2: function(2, __VA_ARGS__); break;           \
    case 3: function(3, __VA_ARGS__); break;           \
    default: function(4, __VA_ARGS__);                 \
    }

enum { PAIRS_PER_PASS = 32 };

/* Appends a XOR b to a row. Returns false if the row is full. */
ALWAYS_INLINE bool append(int pieces, room *row, size_t string_size, const uint8_t *a,
                          const uint8_t *b, uint32_t reference) {
    uint8_t *const slot = row->next;
    uint64_t x[8], y[8];
    if (RARELY(slot == row->end)) return false;
    memcpy(x, a, pieces * PIECE);
    memcpy(y, b, pieces * PIECE);
    UNROLL for (int i = 0; i < 2 * pieces; i++) x[i] ^= y[i];
    row->next = slot + string_size + REFERENCE;
    PREFETCH_TO_WRITE(slot + WRITE_AHEAD);
    memcpy(slot, x, pieces * PIECE);
    memcpy(slot + string_size, &reference, REFERENCE);
    return true;
}

ALWAYS_INLINE void hash_and_scatter(int pieces, equihash_solver *solver, uint64_t first,
                                    uint64_t count) {
    static const uint8_t zeros[4 * PIECE];
    const equihash_params *const params = &solver->params;
    const table out = solver->tables[0];
    const uint32_t per_digest = strings_per_digest(params), size = string_bytes(params);
    const uint32_t row_shift = 64 - solver->row_bits;
    const uint64_t strings = (uint64_t)1 << index_bits(params);
    batch_hasher *const hash = equihash_batch_hasher(params->lanes);
    uint8_t bytes[BATCH + 1][64] = {{0}};

    for (uint64_t counter = first; counter < first + count; counter += BATCH) {
        uint64_t counters[BATCH];
        digest_batch digests;
        for (int lane = 0; lane < BATCH; lane++) counters[lane] = counter + lane;
        hash(&solver->prefix, counters, &digests);
        UNROLL for (int lane = 0; lane < BATCH; lane++)
            UNROLL for (int w = 0; w < 8; w++)
                store_little_endian(bytes[lane] + 8 * w, digests.words[w][lane]);

        for (uint32_t which = 0; which < per_digest; which++)
            for (int lane = 0; lane < BATCH; lane++) {
                const uint8_t *const string = (const uint8_t *)bytes + 64 * lane + which * size;
                const uint64_t index = (counter + lane) * per_digest + which;
                const size_t row = (size_t)(load_big_endian(string) >> row_shift);
                if (RARELY(index >= strings)) break;
                if (!append(pieces, out.rooms + row, out.string_size, string + out.first_byte,
                            zeros, (uint32_t)index))
                    solver->found.dropped++;
            }
    }
}

void equihash_fill_first_table(equihash_solver *solver, uint64_t first, uint64_t count) {
    FOR_PIECES(solver->tables[0].string_size, hash_and_scatter, solver, first, count)
}

/* Links each slot to the previous one with its key, and lists those pairs. Returns their number. */
static size_t chain(equihash_solver *solver, uint32_t number, uint32_t row) {
    const table in = solver->tables[number];
    const uint32_t digit = digit_bits(&solver->params), key_bits = digit - solver->row_bits;
    const uint32_t shift = 64 - ((number + 1) * digit - 8 * in.first_byte);
    const size_t mask = ((size_t)1 << key_bits) - 1;
    uint16_t *const heads = solver->heads, *const links = solver->links;
    uint32_t *const references = in.references + (size_t)row * in.slots;
    uint32_t *const pairs = solver->pairs;
    const uint8_t *slot = in.rows + row * in.row_size;
    const size_t count = (size_t)(in.rooms[row].next - slot) / in.slot_size;
    size_t listed = 0, next_key = load_big_endian(slot) >> shift & mask;

    memset(heads, 0xff, sizeof *heads << key_bits);
    for (size_t i = 0; i < count; i++, slot += in.slot_size) {
        const size_t key = next_key;
        const uint32_t previous = heads[key];
        next_key = load_big_endian(slot + in.slot_size) >> shift & mask;
        memcpy(references + i, slot + in.string_size, REFERENCE);
        links[i] = (uint16_t)previous;
        heads[key] = (uint16_t)i;
        pairs[listed] = (uint32_t)i << 16 | previous;
        listed += previous != NO_SLOT;
    }
    return listed;
}

/* Moves each pair's second slot down its chain, and returns how many pairs that leaves. */
static size_t advance(uint32_t *pairs, size_t listed, const uint16_t *links) {
    size_t kept = 0;
    uint32_t next = pairs[0];
    for (size_t i = 0; i < listed; i++) {
        const uint32_t pair = next, further = links[pair & NO_SLOT];
        next = pairs[i + 1];
        pairs[kept] = (pair & ~(uint32_t)NO_SLOT) | further;
        kept += further != NO_SLOT;
    }
    return kept;
}

/* A pair, and the row that its XOR goes to. */
typedef struct {
    uint32_t pair, row;
} route;

/* Returns how many of the pairs go on. A pair that cancels is what the last round looks for.
 * Earlier, it almost surely holds the same leaves twice, and would breed more like it. */
ALWAYS_INLINE size_t find_routes(bool last, equihash_solver *solver, uint32_t number, uint32_t row,
                                 const uint32_t *pairs, size_t count, route *routes) {
    const table *const in = &solver->tables[number];
    const uint32_t next_digit = (number + 1) * digit_bits(&solver->params);
    const uint32_t bits_left = solver->params.n - next_digit, skipped = next_digit % 8;
    /* 56 zero bits stand for all the rest: chance gives them once in a thousand million nonces. */
    const uint64_t mask = ~(~(uint64_t)0 >> (bits_left < 56 ? bits_left : 56)) >> skipped;
    const uint32_t row_shift = 64 - skipped - solver->row_bits;
    const uint8_t *const windows = in->rows + row * in->row_size + next_digit / 8 - in->first_byte;
    const size_t slot_size = in->slot_size;
    size_t routed = 0;

    for (size_t i = 0; i < count; i++) {
        const uint32_t pair = pairs[i];
        const uint64_t window = mask & (load_big_endian(windows + (pair >> 16) * slot_size) ^
                                        load_big_endian(windows + (pair & NO_SLOT) * slot_size));
        if (RARELY(window == 0)) {
            if (last) equihash_recover(solver, row, pair);
        } else if (!last) {
            routes[routed].pair = pair;
            routes[routed++].row = (uint32_t)(window >> row_shift);
        }
    }
    return routed;
}

ALWAYS_INLINE void write_routes(int pieces, equihash_solver *solver, uint32_t number, uint32_t row,
                                const route *routes, size_t count) {
    const table *const in = &solver->tables[number], *const out = in + 1;
    const uint8_t *const rests = in->rows + row * in->row_size + out->first_byte - in->first_byte;
    const size_t slot_size = in->slot_size, string_size = out->string_size;
    room *const rooms = out->rooms;
    size_t next_row = routes[0].row;

    for (size_t i = 0; i < count; i++) {
        const uint32_t pair = routes[i].pair;
        room *const target = rooms + next_row;
        next_row = routes[i + 1].row;
        if (!append(pieces, target, string_size, rests + (pair >> 16) * slot_size,
                    rests + (pair & NO_SLOT) * slot_size, pair))
            solver->found.dropped++;
    }
}

void equihash_collide_row(equihash_solver *solver, uint32_t number, uint32_t row) {
    const table *const in = &solver->tables[number], *const out = in + 1;
    const bool last = number + 1 == solver->params.k;
    uint32_t *const pairs = solver->pairs;
    route routes[PAIRS_PER_PASS + 1] = {{0, 0}};
    /* Meanwhile the next row is fetched, at about a slot for each pair. */
    size_t ahead = (row + 1) * in->row_size;
    const size_t end =
        row + 1 < solver->row_count ? (size_t)(in->rooms[row + 1].next - in->rows) : 0;

    for (size_t listed = chain(solver, number, row); listed > 0;
         listed = advance(pairs, listed, solver->links))
        for (size_t done = 0; done < listed; done += PAIRS_PER_PASS) {
            size_t count = listed - done < PAIRS_PER_PASS ? listed - done : PAIRS_PER_PASS;
            for (size_t i = 0; i < count * in->slot_size && ahead < end; i += LINE, ahead += LINE)
                PREFETCH_TO_READ(in->rows + ahead);
            if (last) {
                find_routes(true, solver, number, row, pairs + done, count, routes);
            } else {
                count = find_routes(false, solver, number, row, pairs + done, count, routes);
                FOR_PIECES(out->string_size, write_routes, solver, number, row, routes, count)
            }
        }
    for (size_t i = 0; i < solver->row_count && !last; i++)
        out->marks[(size_t)row * solver->row_count + i] =
            (uint32_t)(out->rooms[i].end - out->rooms[i].next);
}
