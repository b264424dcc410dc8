/* A plain way to fill the first table, so that the solver's own knows nothing of flipped bits. */
#include "solver.h"

#include "near_miss.h"

static void add_string(equihash_solver *solver, const uint8_t *string, uint32_t index) {
    const table *const first = solver->tables;
    room *const row = first->rooms + (load_big_endian(string) >> (64 - solver->row_bits));
    if (row->next == row->end) return;
    memcpy(row->next, string + first->slot.first_byte, first->slot.string_size);
    memcpy(row->next + first->slot.string_size, &index, REFERENCE);
    row->next += first->slot.size;
}

void equihash_solver_start_near_miss(equihash_solver *solver, const uint8_t *data, size_t data_size,
                                     uint64_t first, uint64_t count, uint32_t bit) {
    const equihash_params *const params = &solver->params;
    const uint32_t per_digest = strings_per_digest(params);
    const uint64_t strings = (uint64_t)1 << index_bits(params);
    batch_hasher *const hash = equihash_batch_hasher(params->lanes);
    equihash_solver_start(solver, data, data_size);

    for (uint64_t index = 0; index < strings;) {
        uint64_t counters[BATCH];
        digest_batch digests;
        for (int lane = 0; lane < BATCH; lane++) counters[lane] = index / per_digest + lane;
        hash(&solver->prefix, counters, &digests);

        for (int lane = 0; lane < BATCH; lane++) {
            uint8_t digest[64 + 8] = {0};
            for (int w = 0; w < 8; w++) store_little_endian(digest + 8 * w, digests.words[w][lane]);
            for (uint32_t which = 0; which < per_digest && index < strings; which++, index++) {
                uint8_t *const string = digest + which * string_bytes(params);
                if (index - first < count) string[bit / 8] ^= 0x80 >> bit % 8;
                add_string(solver, string, (uint32_t)index);
            }
        }
    }
    solver->stage = 1;
    solver->touched = SIZE_MAX / 2; /* or the first step would write over the table */
    solver->repeats_allowed = 1;
}
