/* The sizes of the solver's tables, and its memory. */
#include "solver.h"

#include "capacity.h"

enum {
    LEAST_SLOTS = 2048, /* tiny tables have heavy tails, and room for them costs nothing */
    MOST_SLOTS = 60000, /* a slot's number has 16 bits */
    SPARE_SLOTS = 4,    /* after a section, whose last piece must not run into the next */
    LEAST_SOLUTIONS = 64,
    SOLUTION_BYTES = 1 << 16,
    LEAST_SHARED_BITS = 19, /* with fewer strings, waking a thread takes much of a round */
    MOST_PARTS = 64         /* the sections' spare room is then as large as their entries */
};

static double section_capacity(const equihash_params *params, uint32_t number, uint32_t parts) {
    const double rows = (double)(1u << row_bits(params));
    const uint32_t most_read = ((1u << row_bits(params)) + parts - 1) / parts;
    if (parts > 1) return equihash_section_capacity(params, number, most_read / rows / rows);

    const double slots = equihash_row_capacity(params, number, row_bits(params));
    return slots < LEAST_SLOTS ? LEAST_SLOTS : slots > MOST_SLOTS ? MOST_SLOTS : slots;
}

void equihash_size_table(equihash_solver *solver, uint32_t number, uint32_t parts) {
    table *const t = &solver->tables[number];
    const uint32_t limit = solver->most_slots ? solver->most_slots / parts : MOST_SLOTS;
    const uint32_t capacity = (uint32_t)section_capacity(&solver->params, number, parts);
    t->slot = layout_of_table(&solver->params, number);
    t->sections = parts;
    t->section_slots = capacity < limit ? capacity : limit;
    t->section_step = t->section_slots + SPARE_SLOTS;
    t->slots = parts * t->section_step - SPARE_SLOTS;
    /* An odd number of lines, or the rows' ends would all compete for a few cache sets. */
    t->row_size = (((t->slots * t->slot.size + PIECE) / LINE + 1) | 1) * LINE;
}

uint32_t equihash_most_parts(const equihash_params *params) {
    uint32_t parts = 1;
    while (index_bits(params) >= LEAST_SHARED_BITS && parts < MOST_PARTS &&
           (parts + 1) * (section_capacity(params, params->k - 1, parts + 1) + SPARE_SLOTS) <
               MOST_SLOTS)
        parts++;
    return parts;
}

static void plan(equihash_solver *solver, const equihash_params *params, uint32_t parts,
                 uint32_t most_slots) {
    *solver = (equihash_solver){.params = *params, .most_slots = most_slots};
    solver->row_bits = row_bits(params);
    solver->row_count = 1u << solver->row_bits;
    solver->most_parts = within(parts, equihash_most_parts(params));
    solver->most_solutions = LEAST_SOLUTIONS + SOLUTION_BYTES / equihash_solution_size(params);
    if (most_slots) solver->most_solutions = 1;
}

/* Adds up the sizes of the solver's arrays and, if `wanted`, allocates them. */
typedef struct {
    bool wanted, failed;
    uint64_t total;
} allocator;

static void *take(allocator *memory, uint64_t size) {
    memory->total += size;
    if (!memory->wanted || memory->failed) return NULL;
    void *const array = size == (size_t)size ? allocate_pages((size_t)size) : NULL;
    memory->failed = array == NULL;
    return array;
}

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

static void take_tables(equihash_solver *solver, allocator *memory) {
    const uint64_t rows = solver->row_count;
    uint64_t sizes[2] = {0, 0};
    for (uint32_t number = 0; number < solver->params.k; number++) {
        table *const t = &solver->tables[number];
        uint64_t slots = 0;
        /* Fewer parts may need more room, if they divide the rows less evenly. */
        for (uint32_t parts = solver->most_parts; parts > 0; parts--) {
            equihash_size_table(solver, number, parts);
            slots = larger(slots, t->slots);
            sizes[number % 2] = larger(sizes[number % 2], rows * t->row_size);
        }
        size_t *const to_map = &solver->sizes_to_map[number % 2];
        *to_map = (size_t)larger(*to_map, rows * t->row_size); /* what even one part uses */

        t->rooms = take(memory, rooms_before(solver, solver->most_parts) * sizeof *t->rooms);
        t->references = take(memory, (rows * slots + REFERENCES_AHEAD) * sizeof *t->references);
        if (number > 0) t->marks = take(memory, rows * rows * sizeof *t->marks);
    }
    for (int i = 0; i < 2; i++)
        solver->buffers[i] = take(memory, sizes[i] + READ_AHEAD + WRITE_AHEAD);
    for (uint32_t number = 0; number < solver->params.k; number++)
        solver->tables[number].rows = solver->buffers[number % 2];
}

static void take_parts(equihash_solver *solver, allocator *memory) {
    const equihash_params *const params = &solver->params;
    const size_t solution_bytes = solver->most_solutions * equihash_solution_size(params);
    solver->parts = take(memory, (uint64_t)solver->most_parts * sizeof *solver->parts);
    for (uint32_t number = 0; number < solver->most_parts; number++) {
        uint64_t *const nodes = take(memory, (uint64_t)sizeof *nodes << params->k);
        uint64_t *const seen = take(memory, (uint64_t)2 * sizeof *seen << params->k);
        uint8_t *const solutions = take(memory, solution_bytes);
        if (!solver->parts) continue;
        part *const own = &solver->parts[number];
        own->number = number;
        own->nodes = nodes;
        own->seen = seen;
        own->solutions = solutions;
    }
}

uint64_t equihash_shared_solver_size(const equihash_params *params, uint32_t parts) {
    equihash_solver solver;
    allocator memory = {.total = sizeof solver};
    plan(&solver, params, parts, 0);
    take_tables(&solver, &memory);
    take_parts(&solver, &memory);
    return memory.total;
}

equihash_solver *equihash_shared_solver_new(const equihash_params *params, uint32_t parts,
                                            uint32_t most_slots) {
    equihash_solver *const solver = malloc(sizeof *solver);
    allocator memory = {.wanted = true};
    if (!solver) return NULL;
    plan(solver, params, parts, most_slots);
    take_tables(solver, &memory);
    take_parts(solver, &memory);
    if (memory.failed) {
        equihash_solver_free(solver);
        return NULL;
    }
    equihash_solver_start(solver, NULL, 0);
    return solver;
}

uint64_t equihash_solver_size(const equihash_params *params) {
    return equihash_shared_solver_size(params, 1);
}

equihash_solver *equihash_solver_new(const equihash_params *params, uint32_t most_slots) {
    return equihash_shared_solver_new(params, 1, most_slots);
}

equihash_solver *equihash_shared_solver_create(const equihash_params *params, uint32_t parts) {
    return equihash_shared_solver_new(params, parts, 0);
}

equihash_solver *equihash_solver_create(const equihash_params *params) {
    return equihash_shared_solver_create(params, 1);
}

void equihash_solver_free(equihash_solver *solver) {
    if (!solver) return;
    for (uint32_t number = 0; number < solver->params.k; number++) {
        free(solver->tables[number].rooms);
        free(solver->tables[number].references);
        free(solver->tables[number].marks);
    }
    for (uint32_t number = 0; solver->parts && number < solver->most_parts; number++) {
        free(solver->parts[number].nodes);
        free(solver->parts[number].seen);
        free(solver->parts[number].solutions);
    }
    free(solver->buffers[0]);
    free(solver->buffers[1]);
    free(solver->parts);
    free(solver);
}
