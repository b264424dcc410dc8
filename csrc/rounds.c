/* The solver's inner loops. They have next to no unpredictable branch. Each is compiled once for
 * any parameters, and again for each table of (200, 9), whose sizes are then constants.
 *
 * Many cloud machines forbid a load to pass a store whose address is not yet known. So linking,
 * listing, joining and scattering are separate passes, and each reads its next address early. */
#include "solver.h"

enum { LONGEST_STRING = 64, PAIRS_PER_PASS = 32 };

static const equihash_params ZCASH = {.n = 200, .k = 9};

static bool is_zcash(const equihash_params *params) {
    return params->n == ZCASH.n && params->k == ZCASH.k;
}

#define FOR_EACH_PIECE(at, size) \
    UNROLL for (size_t at = 0; at < LONGEST_STRING; at += PIECE) if (at == 0 || at < (size))

/* Returns false if the row is full. */
ALWAYS_INLINE bool append(room *row, slot_layout layout, const uint8_t *string,
                          uint32_t reference) {
    uint8_t *const slot = row->next;
    if (RARELY(slot == row->end)) return false;
    row->next = slot + layout.size;
    PREFETCH_TO_WRITE(slot + WRITE_AHEAD);
    FOR_EACH_PIECE(at, layout.string_size) memcpy(slot + at, string + at, PIECE);
    memcpy(slot + layout.string_size, &reference, REFERENCE);
    return true;
}

/* ---- Hashing ---- */

ALWAYS_INLINE void hash_and_scatter(const equihash_params *params, const equihash_solver *solver,
                                    part *own, uint64_t first, uint64_t count) {
    const slot_layout out = layout_of_table(params, 0);
    const uint32_t per_digest = strings_per_digest(params), size = string_bytes(params);
    const uint32_t row_shift = 64 - row_bits(params);
    const uint64_t strings = (uint64_t)1 << index_bits(params);
    batch_hasher *const hash = equihash_batch_hasher(solver->params.lanes);
    room *const rooms = rooms_of(solver, solver->tables, own->number);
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
                if (!append(rooms + row, out, string + out.first_byte, (uint32_t)index))
                    own->dropped++;
            }
    }
}

void equihash_fill_first_table(const equihash_solver *solver, part *own, uint64_t first,
                               uint64_t count) {
    if (is_zcash(&solver->params))
        hash_and_scatter(&ZCASH, solver, own, first, count);
    else
        hash_and_scatter(&solver->params, solver, own, first, count);
}

/* ---- Colliding ---- */

/* What a round's loops need to know. A string's rest starts at the byte with its next digit, and
 * its window is the rest's first 8 bytes. */
typedef struct {
    slot_layout in, out;
    uint32_t key_shift, key_bits;
    uint32_t rest_byte, rest_size;
    uint64_t window_mask;
    uint32_t row_shift; /* from a window to its row in the next table */
    bool last;
} round_shape;

ALWAYS_INLINE round_shape shape_of_round(const equihash_params *params, uint32_t number) {
    const slot_layout in = layout_of_table(params, number);
    const uint32_t next_digit = (number + 1) * digit_bits(params);
    const uint32_t bits_left = params->n - next_digit, skipped = next_digit % 8;
    return (round_shape){
        .in = in,
        .out = layout_of_table(params, number + 1),
        .key_shift = 64 - (next_digit - 8 * in.first_byte),
        .key_bits = key_bits(params),
        .rest_byte = next_digit / 8,
        .rest_size = string_bytes(params) - next_digit / 8,
        /* 56 zero bits stand for all: chance gives them once in a thousand million nonces. */
        .window_mask = ~(~(uint64_t)0 >> (bits_left < 56 ? bits_left : 56)) >> skipped,
        .row_shift = 64 - skipped - row_bits(params),
        .last = number + 1 == params->k,
    };
}

/* Notes for each slot from `first` to `end` the four before it that have its key, and copies its
 * reference out. */
ALWAYS_INLINE void link_slots(round_shape shape, const uint8_t *slots, size_t first, size_t end,
                              uint32_t *references, pairing *list) {
    const size_t key_mask = ((size_t)1 << shape.key_bits) - 1;
    const uint8_t *slot = slots + first * shape.in.size;
    size_t next_key = load_big_endian(slot) >> shape.key_shift & key_mask;

    for (size_t i = first; i < end; i++, slot += shape.in.size) {
        uint64_t *const latest = list->latest + next_key;
        const uint64_t earlier = *latest, place = i + 1;
        next_key = load_big_endian(slot + shape.in.size) >> shape.key_shift & key_mask;
        PREFETCH_TO_READ(slot + READ_AHEAD);
        PREFETCH_TO_WRITE(references + i + REFERENCES_AHEAD);
        memcpy(references + i, slot + shape.in.string_size, REFERENCE);
        list->earlier[place] = earlier;
        *latest = earlier << 16 | place;
    }
}

/* Pairs the places after `*done` with their earlier ones, until there are enough. Four pairs are
 * always written, and the list grows by those that exist. Returns its length. */
static size_t list_pairs(pairing *list, size_t *done, size_t end) {
    size_t listed = 0, place = *done;
    uint64_t next = list->earlier[place + 1];
    while (place < end && listed < ENOUGH_PAIRS) {
        uint64_t earlier = next;
        next = list->earlier[++place + 1];
        for (;;) {
            store_quarters(list->firsts + listed, place * 0x0001000100010001);
            store_quarters(list->seconds + listed, earlier);
            listed += earlier > 0;
            listed += earlier > UINT16_MAX;
            listed += earlier > UINT32_MAX;

            const size_t fourth = earlier >> 48;
            if (!RARELY(fourth)) break;
            listed++;
            earlier = list->earlier[fourth];
        }
    }
    *done = place;
    return listed;
}

ALWAYS_INLINE const uint8_t *rest_at(round_shape shape, const uint8_t *slots, size_t place) {
    return slots + (place - 1) * shape.in.size + (shape.rest_byte - shape.in.first_byte);
}

/* A reference holds slots' numbers, which are one less than their places. */
ALWAYS_INLINE uint32_t reference_to(uint32_t first_place, uint32_t second_place) {
    return (first_place << 16 | second_place) - 0x00010001;
}

/* Appends each pair's XOR to its row of the next table, and returns how many found it full. A pair
 * that cancels this early almost surely holds the same leaves twice, and would breed more. */
ALWAYS_INLINE size_t join_and_scatter(round_shape shape, const uint8_t *slots, room *rooms,
                                      const uint16_t *firsts, const uint16_t *seconds,
                                      size_t count) {
    _Alignas(PIECE) uint8_t rests[(PAIRS_PER_PASS + 1) * LONGEST_STRING];
    const size_t stride = (shape.rest_size + PIECE - 1) / PIECE * PIECE;
    uint32_t references[PAIRS_PER_PASS];
    size_t dropped = 0;

    /* A loop of a fixed length becomes a few vector instructions. */
    for (size_t i = 0; i < PAIRS_PER_PASS; i++) references[i] = reference_to(firsts[i], seconds[i]);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *const first = rest_at(shape, slots, firsts[i]);
        const uint8_t *const second = rest_at(shape, slots, seconds[i]);
        FOR_EACH_PIECE(at, shape.rest_size)
            xor_pieces(rests + i * stride + at, first + at, second + at);
    }

    uint64_t next_window = load_big_endian(rests);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *const rest = rests + i * stride;
        const uint64_t window = next_window & shape.window_mask;
        next_window = load_big_endian(rest + stride);
        if (RARELY(window == 0)) continue;
        if (!append(rooms + (window >> shape.row_shift), shape.out,
                    rest + (shape.out.first_byte - shape.rest_byte), references[i]))
            dropped++;
    }
    return dropped;
}

ALWAYS_INLINE bool cancels(round_shape shape, const uint8_t *slots, size_t first, size_t second) {
    return !(shape.window_mask & (load_big_endian(rest_at(shape, slots, first)) ^
                                  load_big_endian(rest_at(shape, slots, second))));
}

/* Joins each slot from `first` to `end` with the earlier ones that it collides with. */
ALWAYS_INLINE void join_slots(round_shape shape, const equihash_solver *solver, part *own,
                              uint32_t row, const uint8_t *slots, size_t first, size_t end,
                              room *rooms) {
    pairing *const list = &own->pairing;
    for (size_t paired = first; paired < end;) {
        const size_t listed = list_pairs(list, &paired, end);
        for (size_t done = 0; done < listed; done += PAIRS_PER_PASS) {
            const uint16_t *const firsts = list->firsts + done;
            const uint16_t *const seconds = list->seconds + done;
            const size_t count = listed - done < PAIRS_PER_PASS ? listed - done : PAIRS_PER_PASS;
            if (shape.last) {
                for (size_t i = 0; i < count; i++)
                    if (RARELY(cancels(shape, slots, firsts[i], seconds[i])))
                        equihash_recover(solver, own, row, reference_to(firsts[i], seconds[i]));
            } else {
                own->dropped += join_and_scatter(shape, slots, rooms, firsts, seconds, count);
            }
        }
    }
}

ALWAYS_INLINE void collide(const equihash_params *params, uint32_t number,
                           const equihash_solver *solver, part *own, uint32_t row) {
    const round_shape shape = shape_of_round(params, number);
    const table *const in = &solver->tables[number], *const out = in + 1;
    const uint8_t *const slots = in->rows + row * in->row_size;
    uint32_t *const references = in->references + (size_t)row * in->slots;
    room *const rooms = shape.last ? NULL : rooms_of(solver, out, own->number);
    const size_t row_count = solver->row_count;

    memset(own->pairing.latest, 0, sizeof *own->pairing.latest << shape.key_bits);
    for (uint32_t section = 0; section < in->sections; section++) {
        const size_t first = (size_t)section * in->section_step;
        const uint8_t *const next = rooms_of(solver, in, section)[row].next;
        const size_t end = (size_t)(next - slots) / shape.in.size;
        link_slots(shape, slots, first, end, references, &own->pairing);
        join_slots(shape, solver, own, row, slots, first, end, rooms);
    }
    for (size_t i = 0; i < row_count && !shape.last; i++)
        out->marks[row * row_count + i] = (uint32_t)(rooms[i].end - rooms[i].next);
}

void equihash_collide_row(const equihash_solver *solver, part *own, uint32_t number, uint32_t row) {
    switch (is_zcash(&solver->params) ? number : MAX_K) {
    case 0: collide(&ZCASH, 0, solver, own, row); break;
    case 1: collide(&ZCASH, 1, solver, own, row); break;
    case 2: collide(&ZCASH, 2, solver, own, row); break;
    case 3: collide(&ZCASH, 3, solver, own, row); break;
    case 4: collide(&ZCASH, 4, solver, own, row); break;
    case 5: collide(&ZCASH, 5, solver, own, row); break;
    case 6: collide(&ZCASH, 6, solver, own, row); break;
    case 7: collide(&ZCASH, 7, solver, own, row); break;
    case 8: collide(&ZCASH, 8, solver, own, row); break;
    default: collide(&solver->params, number, solver, own, row);
    }
}
