/* solve N K MOST_SLOTS LANES: for each line of hex on standard input, prints the dropped count and
 * the solutions. Ends with status 1 if one does not verify, or 2 if the lanes are not supported. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "equihash.h"

int main(int argc, char **argv) {
    equihash_params params;
    char line[1024];
    if (argc != 5 || !equihash_params_init(&params, atoi(argv[1]), atoi(argv[2]), "ZcashPoW"))
        return 2;
    params.lanes = (equihash_lanes)atoi(argv[4]);
    if (!equihash_lanes_supported(params.lanes)) return 2;
    const size_t size = equihash_solution_size(&params);
    equihash_solver *const solver = equihash_solver_new(&params, atoi(argv[3]));
    void *const scratch = malloc(equihash_verify_scratch_size(&params));

    while (fgets(line, sizeof line, stdin)) {
        const size_t length = strlen(line) / 2;
        uint8_t *const data = malloc(length); /* exactly, so that a sanitizer sees any overrun */
        const equihash_found *found;
        for (size_t i = 0; i < length; i++) {
            const char digits[] = {line[2 * i], line[2 * i + 1], 0};
            data[i] = (uint8_t)strtoul(digits, NULL, 16);
        }
        equihash_solver_start(solver, data, length);
        while (!(found = equihash_solver_step(solver))) continue;

        printf("%lu", (unsigned long)found->dropped);
        for (size_t i = 0; i < found->count; i++) {
            const uint8_t *const solution = found->solutions + i * size;
            if (equihash_verify(&params, data, length, solution, size, scratch)) return 1;
            printf(" ");
            for (size_t byte = 0; byte < size; byte++) printf("%02x", solution[byte]);
        }
        printf("\n");
        free(data);
    }
    free(scratch);
    equihash_solver_free(solver);
    return 0;
}
