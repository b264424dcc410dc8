/* A plain way to fill the first table, so that the solver's own knows nothing of flipped bits. */
#include "solver.h"

#include "near_miss.h"

static void add_string(const equihash_solver *solver, part *own, const uint8_t *string,
                       uint32_t index) {
    const table *const first = solver->tables;
    const size_t row = (size_t)(load_big_endian(string) >> (64 - solver->row_bits));
    room *const section = rooms_of(solver, first, own->number) + row;
    if (section->next == section->end) return;
    memcpy(section->next, string + first->slot.first_byte, first->slot.string_size);
    memcpy(section->next + first->slot.string_size, &index, REFERENCE);
    section->next += first->slot.size;
}

static void fill_with_flips(const equihash_solver *solver, part *own, uint64_t first,
                            uint64_t count) {
    const equihash_params *const params = &solver->params;
    const uint32_t per_digest = strings_per_digest(params), bit = solver->flipped_bit;
    const uint64_t strings = (uint64_t)1 << index_bits(params);
    batch_hasher *const hash = equihash_batch_hasher(params->lanes);

    for (uint64_t counter = first, index = first * per_digest; counter < first + count;) {
        uint64_t counters[BATCH];
        digest_batch digests;
        for (int lane = 0; lane < BATCH; lane++) counters[lane] = counter++;
        hash(&solver->prefix, counters, &digests);

        for (int lane = 0; lane < BATCH; lane++) {
            uint8_t digest[64 + 8] = {0};
            for (int w = 0; w < 8; w++) store_little_endian(digest + 8 * w, digests.words[w][lane]);
            for (uint32_t which = 0; which < per_digest && index < strings; which++, index++) {
                uint8_t *const string = digest + which * string_bytes(params);
                if (index - solver->first_flipped < solver->flipped_count)
                    string[bit / 8] ^= 0x80 >> bit % 8;
                add_string(solver, own, string, (uint32_t)index);
            }
        }
    }
}

void equihash_solver_start_near_miss(equihash_solver *solver, const uint8_t *data, size_t data_size,
                                     uint64_t first, uint64_t count, uint32_t bit) {
    equihash_solver_start(solver, data, data_size);
    solver->fill = fill_with_flips;
    solver->repeats_allowed = 1;
    solver->first_flipped = first;
    solver->flipped_count = count;
    solver->flipped_bit = bit;
}
