/* The solver's rounds, and their parts. */
#include "solver.h"

#include "profile.h"

#ifndef EQUIHASH_ENTRIES_PER_STEP
#define EQUIHASH_ENTRIES_PER_STEP (1 << 21)
#endif

enum {
    ENTRIES_PER_STEP = EQUIHASH_ENTRIES_PER_STEP,
    BYTES_PER_ENTRY = 16, /* that the system maps in the time of one entry */
    PAGE = 4096
};

void equihash_solver_start(equihash_solver *solver, const uint8_t *data, size_t data_size) {
    equihash_prefix_init(&solver->prefix, &solver->params, data, data_size);
    solver->fill = equihash_fill_first_table;
    solver->repeats_allowed = 0;
    solver->round = STARTED;
    solver->found = (equihash_found){.solutions = solver->parts->solutions};
    for (part *own = solver->parts; own < solver->parts + solver->most_parts; own++) {
        own->next = own->end = 0;
        own->dropped = own->solution_count = 0;
    }
}

static void empty_table(equihash_solver *solver, uint32_t number, uint32_t parts) {
    const table *const t = &solver->tables[number];
    if (t->sections != parts) equihash_size_table(solver, number, parts);
    for (uint32_t section = 0; section < parts; section++) {
        room *const rooms = rooms_of(solver, t, section);
        uint8_t *const first = t->rows + (size_t)section * t->section_step * t->slot.size;
        for (size_t row = 0; row < solver->row_count; row++) {
            uint8_t *const start = first + row * t->row_size;
            rooms[row] = (room){start, start + t->section_slots * t->slot.size};
        }
    }
}

/* The first part's list takes the other parts' solutions. */
static void gather(equihash_solver *solver) {
    const size_t size = equihash_solution_size(&solver->params);
    equihash_found *const found = &solver->found;
    for (const part *own = solver->parts; own < solver->parts + solver->most_parts; own++) {
        const size_t left = solver->most_solutions - found->count;
        const size_t taken = own->solution_count < left ? own->solution_count : left;
        memmove(solver->parts->solutions + found->count * size, own->solutions, taken * size);
        found->count += taken;
        found->dropped += own->dropped + own->solution_count - taken;
    }
}

uint32_t equihash_solver_next_round(equihash_solver *solver, uint32_t parts) {
    const uint32_t k = solver->params.k, solved = COLLIDING + k;
    if (solver->round == solved) return 0;
    if (solver->round == MAPPING) solver->sizes_to_map[0] = solver->sizes_to_map[1] = 0;
    if (++solver->round == MAPPING && !solver->sizes_to_map[0]) solver->round++;
    if (solver->round == solved) {
        gather(solver);
        return 0;
    }
    parts = within(parts, solver->most_parts);
    if (solver->round >= HASHING && solver->round - HASHING < k)
        empty_table(solver, solver->round - HASHING, parts);
    for (uint32_t number = 0; number < parts; number++) {
        solver->parts[number].next = first_row(solver, number, parts);
        solver->parts[number].end = first_row(solver, number + 1, parts);
    }
    return parts;
}

/* The first scatter would have the system map gigabytes within one step. Returns the bytes. */
static uint64_t map_share(const equihash_solver *solver, uint64_t row) {
    for (int i = 0; i < 2; i++) {
        const uint64_t pages = solver->sizes_to_map[i] / PAGE;
        const uint64_t end = pages * (row + 1) >> solver->row_bits;
        for (uint64_t page = pages * row >> solver->row_bits; page < end; page++)
            solver->buffers[i][page * PAGE] = 0;
    }
    return ((uint64_t)solver->sizes_to_map[0] + solver->sizes_to_map[1]) >> solver->row_bits;
}

static void hash_share(const equihash_solver *solver, part *own, uint64_t row) {
    const uint64_t strings = (uint64_t)1 << index_bits(&solver->params);
    const uint64_t per_batch = BATCH * strings_per_digest(&solver->params);
    const uint64_t batches = (strings + per_batch - 1) / per_batch;
    const uint64_t first = batches * row >> solver->row_bits;
    const uint64_t end = batches * (row + 1) >> solver->row_bits;
    solver->fill(solver, own, first * BATCH, (end - first) * BATCH);
}

/* Does a part's next row, or as large a share of another round. Returns its cost in entries. */
static uint64_t advance(const equihash_solver *solver, part *own) {
    const uint32_t row = own->next++;
    if (solver->round == MAPPING) return map_share(solver, row) / BYTES_PER_ENTRY;
    if (solver->round == HASHING)
        hash_share(solver, own, row);
    else
        equihash_collide_row(solver, own, solver->round - COLLIDING, row);
    return (uint64_t)1 << (index_bits(&solver->params) - solver->row_bits);
}

bool equihash_solver_step_part(equihash_solver *solver, uint32_t number) {
    part *const own = &solver->parts[number];
    for (uint64_t work = 0; work < ENTRIES_PER_STEP && own->next < own->end;)
        work += advance(solver, own);
    return own->next == own->end;
}

const equihash_found *equihash_solver_step(equihash_solver *solver) {
    part *const own = solver->parts;
    for (uint64_t work = 0; work < ENTRIES_PER_STEP; work += advance(solver, own))
        if (own->next == own->end && !equihash_solver_next_round(solver, 1)) return &solver->found;
    return NULL;
}

equihash_table_size equihash_solver_table_size(const equihash_solver *solver, uint32_t number) {
    const table *const t = &solver->tables[number];
    uint64_t bytes = (uint64_t)solver->row_count * t->sections * t->section_slots * t->slot.size;
    for (uint32_t section = 0; section < t->sections; section++) {
        const room *const rooms = rooms_of(solver, t, section);
        for (size_t row = 0; row < solver->row_count; row++)
            bytes -= (size_t)(rooms[row].end - rooms[row].next);
    }
    return (equihash_table_size){bytes / t->slot.size, bytes};
}
