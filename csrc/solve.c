/* Solving in one call, which needs only the public functions. */
#include <stdlib.h>
#include <string.h>

#include "equihash.h"

/* Puts `solution` into a sorted list, unless it is there already. Returns the new count. */
static size_t insert(uint8_t *list, size_t count, const uint8_t *solution, size_t size) {
    uint8_t *const end = list + count * size, *place = list;
    while (place < end && memcmp(place, solution, size) < 0) place += size;
    if (place < end && memcmp(place, solution, size) == 0) return count;
    memmove(place + size, place, (size_t)(end - place));
    memcpy(place, solution, size);
    return count + 1;
}

/* The solutions follow the outcome in one block of memory. */
static equihash_found *verified_copy(const equihash_found *found, const equihash_params *params,
                                     const uint8_t *data, size_t data_size, void *scratch) {
    const size_t size = equihash_solution_size(params);
    equihash_found *const copy = malloc(sizeof *copy + found->count * size);
    if (!copy) return NULL;
    uint8_t *const list = (uint8_t *)(copy + 1);
    *copy = (equihash_found){.solutions = list, .dropped = found->dropped};
    for (size_t i = 0; i < found->count; i++) {
        const uint8_t *const solution = found->solutions + i * size;
        if (equihash_verify(params, data, data_size, solution, size, scratch) == EQUIHASH_VALID)
            copy->count = insert(list, copy->count, solution, size);
        else
            copy->dropped++;
    }
    return copy;
}

equihash_found *equihash_solve(const equihash_params *params, const uint8_t *data,
                               size_t data_size) {
    equihash_solver *const solver = equihash_solver_create(params);
    void *const scratch = malloc(equihash_verify_scratch_size(params));
    equihash_found *outcome = NULL;
    if (solver && scratch) {
        const equihash_found *found;
        equihash_solver_start(solver, data, data_size);
        while (!(found = equihash_solver_step(solver))) continue;
        outcome = verified_copy(found, params, data, data_size, scratch);
    }
    free(scratch);
    equihash_solver_free(solver);
    return outcome;
}

void equihash_found_free(equihash_found *found) { free(found); }
