/* share N K MOST_SLOTS THREADS: as solve.c, but the threads share each input. Every other round
 * has one part fewer, so that tables of different sections meet. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "equihash.h"

enum { MOST_THREADS = 64 };

static equihash_solver *solver;

static void *work(void *part) {
    while (!equihash_solver_step_part(solver, (uint32_t)(uintptr_t)part)) continue;
    return NULL;
}

int main(int argc, char **argv) {
    equihash_params params;
    char line[1024];
    if (argc != 5 || !equihash_params_init(&params, atoi(argv[1]), atoi(argv[2]), "ZcashPoW"))
        return 2;
    const size_t size = equihash_solution_size(&params);
    const uint32_t wanted = (uint32_t)atoi(argv[4]);
    if (wanted > MOST_THREADS || wanted > equihash_most_parts(&params)) return 2;
    solver = equihash_shared_solver_new(&params, wanted, atoi(argv[3]));

    while (fgets(line, sizeof line, stdin)) {
        uint8_t data[sizeof line / 2];
        const size_t length = strlen(line) / 2;
        for (size_t i = 0; i < length; i++) sscanf(line + 2 * i, "%2hhx", data + i);
        equihash_solver_start(solver, data, length);
        for (uint32_t round = 0, parts;
             (parts = equihash_solver_next_round(solver, wanted - round % 2)); round++) {
            pthread_t threads[MOST_THREADS];
            for (uintptr_t i = 0; i < parts; i++)
                pthread_create(threads + i, NULL, work, (void *)i);
            for (uint32_t i = 0; i < parts; i++) pthread_join(threads[i], NULL);
        }
        const equihash_found *const found = equihash_solver_step(solver);
        printf("%lu", (unsigned long)found->dropped);
        for (size_t byte = 0; byte < found->count * size; byte++)
            printf(byte % size ? "%02x" : " %02x", found->solutions[byte]);
        printf("\n");
    }
    equihash_solver_free(solver);
    return 0;
}
