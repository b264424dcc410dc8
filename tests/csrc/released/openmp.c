/* The function in the manual of 0.3.0, with both ways to make a solver that it showed. */
#include "equihash.h"

static const equihash_found *solve(equihash_solver *solver, const uint8_t *data, size_t size) {
    uint32_t parts;
    equihash_solver_start(solver, data, size);
    while ((parts = equihash_solver_next_round(solver, 8))) {
#pragma omp parallel for
        for (uint32_t part = 0; part < parts; part++)
            while (!equihash_solver_step_part(solver, part)) continue;
    }
    return equihash_solver_step(solver);
}

int main(void) {
    const uint8_t data[] = {1};
    equihash_params params;
    equihash_params_init(&params, 200, 9, "ZcashPoW");
    const size_t shared = solve(equihash_shared_solver_new(&params, 8, 0), data, 1)->count;
    return (int)(shared + solve(equihash_solver_new(&params, 0), data, 1)->count);
}
