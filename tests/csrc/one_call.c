/* Calls equihash_solve on a faulty solver, and prints the dropped count and the solutions. That
 * solver reports 5 dropped entries. It lists each solution twice, and one that is wrong. */
#include <stdio.h>
#include <string.h>

#include "equihash.h"

enum { SIZE = 36, MOST = 16 };

const equihash_found *__real_equihash_solver_step(equihash_solver *solver);

const equihash_found *__wrap_equihash_solver_step(equihash_solver *solver) {
    static uint8_t list[MOST][SIZE];
    static equihash_found faulty = {1, (const uint8_t *)list, 5}; /* the first is all zeros */
    const equihash_found *const found = __real_equihash_solver_step(solver);
    if (!found) return NULL;
    for (size_t i = 0; i < 2 * found->count; i++)
        memcpy(list[faulty.count++], found->solutions + i % found->count * SIZE, SIZE);
    return &faulty;
}

int main(void) {
    uint8_t data[140];
    equihash_params params;
    equihash_params_init(&params, 48, 5, "ZcashPoW");
    for (size_t i = 0; i < sizeof data; i++) data[i] = (uint8_t)(11 + i);
    equihash_found *const found = equihash_solve(&params, data, sizeof data);
    printf("%lu", (unsigned long)found->dropped);
    for (size_t byte = 0; byte < found->count * SIZE; byte++)
        printf(byte % SIZE ? "%02x" : " %02x", found->solutions[byte]);
    equihash_found_free(found);
    return 0;
}
