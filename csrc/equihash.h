/* Equihash in portable C11.
 *
 * The library has no global state, starts no thread and prints nothing. Only the functions that
 * make a solver allocate. Any number of threads may call it at once, provided that no two share a
 * scratch area, or a solver except as "Sharing an input" says. A pointer may be NULL only where its
 * size is zero.
 */
#ifndef EQUIHASH_H
#define EQUIHASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Parameters ---- */

/* The instructions that BLAKE2b runs on, slowest first. All give the same results. */
typedef enum {
    EQUIHASH_LANES_PORTABLE,
    EQUIHASH_LANES_NEON,
    EQUIHASH_LANES_AVX2,
    EQUIHASH_LANES_AVX512
} equihash_lanes;

/* Whether this build, on this processor, can run `lanes`. */
bool equihash_lanes_supported(equihash_lanes lanes);

/* Filled by equihash_params_init. The caller may then set `lanes` to any supported value. */
typedef struct {
    uint32_t n, k;
    uint8_t personalization[8];
    equihash_lanes lanes;
} equihash_params;

/* Fills `params`, with the fastest supported lanes. Returns false, and leaves it untouched,
 * unless 3 <= k <= 16, n / (k + 1) is a whole number from 8 to 31, and n is a multiple of 8 up
 * to 512 or (n, k) is (210, 9). `personalization` is 8 bytes, such as "ZcashPoW". */
bool equihash_params_init(equihash_params *params, uint32_t n, uint32_t k,
                          const char *personalization);

/* The bytes in a solution's minimal encoding: 1,344 for (200, 9). */
size_t equihash_solution_size(const equihash_params *params);

/* ---- Verifying ---- */

/* The rules, in the order in which they are reported. */
typedef enum {
    EQUIHASH_VALID,
    EQUIHASH_WRONG_LENGTH,      /* not equihash_solution_size bytes */
    EQUIHASH_DUPLICATE_INDICES, /* an index stands twice */
    EQUIHASH_OUT_OF_ORDER,      /* a right subtree's first index is below its left sibling's */
    EQUIHASH_NO_COLLISION,      /* two siblings differ in their level's digit */
    EQUIHASH_NONZERO_ROOT       /* the last digit of the root is not zero */
} equihash_verdict;

/* The bytes of scratch that verifying needs, aligned as by malloc: 4 KiB for k = 9. */
size_t equihash_verify_scratch_size(const equihash_params *params);

/* Returns the first rule that `solution` breaks. `data` is every byte hashed before the index,
 * nonce included; `solution` is the minimal encoding, with no length prefix. Both may hold any
 * bytes and have any size. The time taken is linear in their sizes. */
equihash_verdict equihash_verify(const equihash_params *params, const uint8_t *data,
                                 size_t data_size, const uint8_t *solution, size_t solution_size,
                                 void *scratch);

/* Verifies `count` pairs. `pairs` holds each one's data and then its solution, back to back;
 * `sizes` holds their 2 * count sizes in the same order. Writes `count` verdicts. */
void equihash_verify_many(const equihash_params *params, size_t count, const uint8_t *pairs,
                          const size_t *sizes, equihash_verdict *verdicts, void *scratch);

/* ---- Solving ---- */

/* The tables for one input at a time. */
typedef struct equihash_solver equihash_solver;

/* The bytes that equihash_solver_new would allocate: about 200 MiB for (200, 9). */
uint64_t equihash_solver_size(const equihash_params *params);

/* Returns NULL if there is not that much memory. `most_slots` is 0, or for tests a limit on every
 * row and on the list of solutions, to make them overflow. */
equihash_solver *equihash_solver_new(const equihash_params *params, uint32_t most_slots);

void equihash_solver_free(equihash_solver *solver);

/* Begins on `data`, of any size, and forgets any earlier input, finished or not. */
void equihash_solver_start(equihash_solver *solver, const uint8_t *data, size_t data_size);

typedef struct {
    size_t count;
    const uint8_t *solutions; /* minimal encodings, back to back, in no order; not verified */
    uint64_t dropped;         /* entries that a full row, or the full list, turned away */
} equihash_found;

/* Works for some tens of milliseconds at most, so that the caller can give up between steps.
 * Returns NULL until the input is solved, and then the outcome, valid until the next start. */
const equihash_found *equihash_solver_step(equihash_solver *solver);

/* ---- Sharing an input among threads ----
 * In place of equihash_solver_step, go round by round. Each round is cut into parts, which any
 * threads may work on in any order. Parts never wait for each other. The caller sees to it that a
 * round ends before the next begins, as by joining its threads. The solutions do not depend on the
 * parts unless entries are dropped. */

/* The most parts that these parameters take: 1 for small ones, where sharing gains nothing. */
uint32_t equihash_most_parts(const equihash_params *params);

/* As equihash_solver_size and equihash_solver_new, with room for rounds of up to `parts` parts.
 * That is about a quarter more for 16. `parts` is brought into the range that is possible. */
uint64_t equihash_shared_solver_size(const equihash_params *params, uint32_t parts);
equihash_solver *equihash_shared_solver_new(const equihash_params *params, uint32_t parts,
                                            uint32_t most_slots);

/* Begins the next round, in `parts` parts or as near as there is room for, and returns their
 * number. Returns 0 once the input is solved; equihash_solver_step then gives the outcome. */
uint32_t equihash_solver_next_round(equihash_solver *solver, uint32_t parts);

/* Works on one part, counted from 0, for some tens of milliseconds at most. Returns whether it is
 * done. Threads may call this at once for different parts, and nothing else on that solver. */
bool equihash_solver_step_part(equihash_solver *solver, uint32_t part);

/* ---- For solvers that hash elsewhere, such as on a GPU ---- */

/* BLAKE2b, stopped just before the index. */
typedef struct {
    uint64_t state[8]; /* after every whole 128-byte block of the data */
    uint64_t tail[16]; /* the data's remaining bytes, as little-endian words padded with zeros */
    uint64_t size;     /* of the data, in bytes */
} equihash_prefix;

void equihash_prefix_init(equihash_prefix *prefix, const equihash_params *params,
                          const uint8_t *data, size_t data_size);

#ifdef __cplusplus
}
#endif

#endif
