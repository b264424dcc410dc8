/* The solver's sizes, memory and stages. */
#include "solver.h"

#include "capacity.h"

enum {
    LEAST_SLOTS = 2048, /* tiny tables have heavy tails, and room for them costs nothing */
    MOST_SLOTS = 60000, /* a slot's number has 16 bits */
    LEAST_SOLUTIONS = 64,
    SOLUTION_BYTES = 1 << 16,
    ENTRIES_PER_STEP = 1 << 21,
    BYTES_TOUCHED_PER_STEP = 32 << 20,
    PAGE = 4096
};

static uint32_t row_capacity(const equihash_solver *solver, uint32_t number) {
    const double slots = equihash_row_capacity(&solver->params, number, solver->row_bits);
    return slots < LEAST_SLOTS ? LEAST_SLOTS : slots > MOST_SLOTS ? MOST_SLOTS : (uint32_t)slots;
}

static void plan(equihash_solver *solver, const equihash_params *params, uint32_t most_slots) {
    *solver = (equihash_solver){.params = *params};
    solver->row_bits = row_bits(params);
    solver->row_count = 1u << solver->row_bits;
    solver->most_solutions = LEAST_SOLUTIONS + SOLUTION_BYTES / equihash_solution_size(params);
    if (most_slots) solver->most_solutions = 1;

    for (uint32_t number = 0; number < params->k; number++) {
        table *const t = &solver->tables[number];
        t->slot = layout_of_table(params, number);
        t->slots = row_capacity(solver, number);
        if (most_slots && most_slots < t->slots) t->slots = most_slots;
        /* An odd number of lines, or the rows' ends would all compete for a few cache sets. */
        t->row_size = (((t->slots * t->slot.size + PIECE) / LINE + 1) | 1) * LINE;
    }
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

static void take_arrays(equihash_solver *solver, allocator *memory) {
    const equihash_params *const params = &solver->params;
    const uint64_t rows = solver->row_count;
    uint64_t row_sizes[2] = {0, 0};
    for (uint32_t number = 0; number < params->k; number++) {
        table *const t = &solver->tables[number];
        if (t->row_size > row_sizes[number % 2]) row_sizes[number % 2] = t->row_size;
        t->rooms = take(memory, rows * sizeof *t->rooms);
        t->references = take(memory, (rows * t->slots + REFERENCES_AHEAD) * sizeof *t->references);
        if (number > 0) t->marks = take(memory, rows * rows * sizeof *t->marks);
    }
    for (int i = 0; i < 2; i++) {
        solver->buffers[i] = take(memory, rows * row_sizes[i] + READ_AHEAD + WRITE_AHEAD);
        solver->buffer_sizes[i] = (size_t)(rows * row_sizes[i]);
    }
    for (uint32_t number = 0; number < params->k; number++)
        solver->tables[number].rows = solver->buffers[number % 2];

    solver->pairing = take(memory, sizeof *solver->pairing);
    solver->nodes = take(memory, (uint64_t)sizeof *solver->nodes << params->k);
    solver->seen = take(memory, (uint64_t)2 * sizeof *solver->seen << params->k);
    solver->solutions = take(memory, solver->most_solutions * equihash_solution_size(params));
}

uint64_t equihash_solver_size(const equihash_params *params) {
    equihash_solver solver;
    allocator memory = {.total = sizeof solver};
    plan(&solver, params, 0);
    take_arrays(&solver, &memory);
    return memory.total;
}

equihash_solver *equihash_solver_new(const equihash_params *params, uint32_t most_slots) {
    equihash_solver *const solver = malloc(sizeof *solver);
    allocator memory = {.wanted = true};
    if (!solver) return NULL;
    plan(solver, params, most_slots);
    take_arrays(solver, &memory);
    if (memory.failed) {
        equihash_solver_free(solver);
        return NULL;
    }
    equihash_solver_start(solver, NULL, 0);
    return solver;
}

void equihash_solver_free(equihash_solver *solver) {
    if (!solver) return;
    for (uint32_t number = 0; number < solver->params.k; number++) {
        free(solver->tables[number].rooms);
        free(solver->tables[number].references);
        free(solver->tables[number].marks);
    }
    void *const arrays[] = {solver->buffers[0], solver->buffers[1], solver->pairing,
                            solver->nodes,      solver->seen,       solver->solutions,
                            solver};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
}

void equihash_solver_start(equihash_solver *solver, const uint8_t *data, size_t data_size) {
    equihash_prefix_init(&solver->prefix, &solver->params, data, data_size);
    for (uint32_t number = 0; number < solver->params.k; number++) {
        const table *const t = &solver->tables[number];
        for (size_t row = 0; row < solver->row_count; row++) {
            uint8_t *const start = t->rows + row * t->row_size;
            t->rooms[row] = (room){start, start + t->slots * t->slot.size};
        }
    }
    solver->repeats_allowed = 0;
    solver->stage = 0;
    solver->progress = 0;
    solver->found = (equihash_found){.solutions = solver->solutions};
}

/* The first scatter would have the system map gigabytes within one step. Returns true when done. */
static bool touch_buffers(equihash_solver *solver) {
    const size_t first_size = solver->buffer_sizes[0], total = first_size + solver->buffer_sizes[1];
    const size_t end = solver->touched + BYTES_TOUCHED_PER_STEP;
    for (size_t *at = &solver->touched; *at < total && *at < end; *at += PAGE)
        solver->buffers[*at >= first_size][*at >= first_size ? *at - first_size : *at] = 0;
    return solver->touched >= total;
}

const equihash_found *equihash_solver_step(equihash_solver *solver) {
    const equihash_params *const params = &solver->params;
    const uint64_t strings = (uint64_t)1 << index_bits(params);
    const uint64_t per_batch = BATCH * strings_per_digest(params);
    if (!touch_buffers(solver)) return NULL;

    for (uint64_t work = 0; work < ENTRIES_PER_STEP && solver->stage <= params->k;) {
        const bool hashing = solver->stage == 0;
        /* Each stage has as many parts as a table has rows. */
        if (hashing) {
            const uint64_t batches = (strings + per_batch - 1) / per_batch;
            const uint64_t first = batches * solver->progress >> solver->row_bits;
            const uint64_t end = batches * (solver->progress + 1) >> solver->row_bits;
            equihash_fill_first_table(solver, first * BATCH, (end - first) * BATCH);
        } else {
            equihash_collide_row(solver, solver->stage - 1, (uint32_t)solver->progress);
        }
        work += strings >> solver->row_bits;
        if (++solver->progress == solver->row_count) {
            solver->progress = 0;
            solver->stage++;
        }
    }
    return solver->stage > params->k ? &solver->found : NULL;
}
