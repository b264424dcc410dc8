/* Equihash in portable C11.
 *
 * The library has no global state, starts no thread and prints nothing. It allocates memory only in
 * equihash_solve and in the functions that make a solver. Any number of threads may call it at
 * once, if each has its own scratch area and its own solver. "Sharing an input" gives the one
 * exception. A pointer may be NULL only where its size is zero, or when it is being freed.
 */
#ifndef EQUIHASH_H
#define EQUIHASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Marks the functions that the library exports. CMake hides all others. */
#if defined(_WIN32) && defined(EQUIHASH_EXPORTS)
#define EQUIHASH_API __declspec(dllexport)
#elif !defined(_WIN32) && defined(__GNUC__) && !defined(EQUIHASH_PLAIN_C)
#define EQUIHASH_API __attribute__((visibility("default")))
#else
#define EQUIHASH_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Version ---- */

/* The version of this header. */
#define EQUIHASH_VERSION "0.4.0"

/* The version of the library that is running. A shared library may be newer than the header. */
EQUIHASH_API const char *equihash_version(void);

/* ---- Parameters ---- */

/* The vector instructions that BLAKE2b runs on, slowest first. All give the same results.
 * GCC and Clang build the AVX lanes on x86-64, and the NEON lanes on arm64. On Windows, only Clang
 * builds the AVX lanes, with --target=x86_64-w64-mingw32. Any other compiler, or
 * -DEQUIHASH_PLAIN_C, builds only the portable ones. */
typedef enum {
    EQUIHASH_LANES_PORTABLE,
    EQUIHASH_LANES_NEON,
    EQUIHASH_LANES_AVX2,
    EQUIHASH_LANES_AVX512
} equihash_lanes;

/* Whether this build, on this processor, can run `lanes`. */
EQUIHASH_API bool equihash_lanes_supported(equihash_lanes lanes);

/* Filled by equihash_params_init. The caller may then set `lanes` to any supported value. */
typedef struct {
    uint32_t n, k;
    uint8_t personalization[8];
    equihash_lanes lanes;
} equihash_params;

/* Fills `params`, and picks the fastest supported lanes. `personalization` is 8 bytes, such as
 * "ZcashPoW". Returns false, and leaves `params` untouched, unless all of these hold:
 *   - k is from 3 to 16;
 *   - n / (k + 1) is a whole number from 8 to 31;
 *   - n is a multiple of 8 up to 512, or (n, k) is (210, 9). */
EQUIHASH_API bool equihash_params_init(equihash_params *params, uint32_t n, uint32_t k,
                                       const char *personalization);

/* ---- Solutions ----
 * A solution is 2^k indices, packed into bytes as in a block header. It has no length prefix. */

/* The bytes in a solution: 1,344 for (200, 9). */
EQUIHASH_API size_t equihash_solution_size(const equihash_params *params);

/* Writes the 2^k indices of `solution`, which need not be valid. Returns false, and writes nothing,
 * if it does not have equihash_solution_size bytes. */
EQUIHASH_API bool equihash_solution_indices(const equihash_params *params, const uint8_t *solution,
                                            size_t solution_size, uint32_t *indices);

/* ---- Verifying ---- */

/* The rules, in the order in which they are reported. */
typedef enum {
    EQUIHASH_VALID,
    EQUIHASH_WRONG_LENGTH,      /* not equihash_solution_size bytes */
    EQUIHASH_DUPLICATE_INDICES, /* an index appears twice */
    EQUIHASH_OUT_OF_ORDER,      /* a right subtree's first index is below its left sibling's */
    EQUIHASH_NO_COLLISION,      /* two siblings differ in their level's digit */
    EQUIHASH_NONZERO_ROOT       /* the last digit of the root is not zero */
} equihash_verdict;

/* The verdict's name in lower case, such as "valid" or "no_collision", as in Python and JavaScript.
 * Any other number gives "unknown". */
EQUIHASH_API const char *equihash_verdict_name(equihash_verdict verdict);

/* The bytes of scratch that verifying needs, aligned as by malloc: 4 KiB for k = 9. */
EQUIHASH_API size_t equihash_verify_scratch_size(const equihash_params *params);

/* Returns the first rule that `solution` breaks, or EQUIHASH_VALID, which is 0. `data` is every
 * byte hashed before the index, nonce included, such as a header's first 140. Both may hold any
 * bytes and have any size. The time taken is linear in their sizes. */
EQUIHASH_API equihash_verdict equihash_verify(const equihash_params *params, const uint8_t *data,
                                              size_t data_size, const uint8_t *solution,
                                              size_t solution_size, void *scratch);

/* Verifies `count` pairs. `pairs` holds each one's data and then its solution, back to back;
 * `sizes` holds their 2 * count sizes in the same order. Writes `count` verdicts. */
EQUIHASH_API void equihash_verify_many(const equihash_params *params, size_t count,
                                       const uint8_t *pairs, const size_t *sizes,
                                       equihash_verdict *verdicts, void *scratch);

/* ---- Solving in one call ---- */

typedef struct {
    size_t count;             /* about two, and there may be none */
    const uint8_t *solutions; /* back to back, of equihash_solution_size bytes each */
    uint64_t dropped;         /* entries that were lost; unless it is 0, solutions may be missing */
} equihash_found;

/* Solves `data` on the calling thread. The solutions are verified, distinct and sorted by bytes.
 * It takes equihash_solver_size bytes while it works, and returns NULL if it cannot get them.
 * Free the outcome with equihash_found_free. */
EQUIHASH_API equihash_found *equihash_solve(const equihash_params *params, const uint8_t *data,
                                            size_t data_size);

/* Only for what equihash_solve returned. */
EQUIHASH_API void equihash_found_free(equihash_found *found);

/* ---- Solving step by step ----
 * A solver keeps its memory from one input to the next, and can be stopped between steps. */

/* The tables for one input at a time. */
typedef struct equihash_solver equihash_solver;

/* The bytes that equihash_solver_create allocates: about 200 MiB for (200, 9). */
EQUIHASH_API uint64_t equihash_solver_size(const equihash_params *params);

/* Returns NULL if there is not that much memory. */
EQUIHASH_API equihash_solver *equihash_solver_create(const equihash_params *params);

EQUIHASH_API void equihash_solver_free(equihash_solver *solver);

/* Begins on `data`, of any size, and forgets any earlier input, finished or not. */
EQUIHASH_API void equihash_solver_start(equihash_solver *solver, const uint8_t *data,
                                        size_t data_size);

/* Works for some tens of milliseconds at most. Returns NULL until the input is solved, and then the
 * outcome, which the solver keeps until its next start. The solutions are not verified, and are in
 * no order. */
EQUIHASH_API const equihash_found *equihash_solver_step(equihash_solver *solver);

/* ---- Sharing an input among threads ----
 * In place of equihash_solver_step, go round by round. Each round is cut into parts, which any
 * threads may work on in any order. Parts never wait for each other. Finish every part before you
 * begin the next round. The solutions do not depend on the parts unless entries are dropped.
 * With OpenMP:
 *
 *     equihash_solver_start(solver, data, data_size);
 *     while ((parts = equihash_solver_next_round(solver, 8))) {
 *         _Pragma("omp parallel for")
 *         for (uint32_t part = 0; part < parts; part++)
 *             while (!equihash_solver_step_part(solver, part)) continue;
 *     }
 *     found = equihash_solver_step(solver);
 */

/* The most parts that these parameters take: 1 for small ones, where sharing gains nothing. */
EQUIHASH_API uint32_t equihash_most_parts(const equihash_params *params);

/* As equihash_solver_size and equihash_solver_create, with room for rounds of up to `parts` parts.
 * 16 parts take about a quarter more memory than one. `parts` is raised to 1, or lowered to
 * equihash_most_parts, if it is outside that range. */
EQUIHASH_API uint64_t equihash_shared_solver_size(const equihash_params *params, uint32_t parts);
EQUIHASH_API equihash_solver *equihash_shared_solver_create(const equihash_params *params,
                                                            uint32_t parts);

/* Begins the next round, in `parts` parts or as many as the solver has room for, and returns their
 * number. Returns 0 once the input is solved; equihash_solver_step then gives the outcome. */
EQUIHASH_API uint32_t equihash_solver_next_round(equihash_solver *solver, uint32_t parts);

/* Works on one part, counted from 0, for some tens of milliseconds at most. Returns whether it is
 * done. Threads may call this at once for different parts, and nothing else on that solver. */
EQUIHASH_API bool equihash_solver_step_part(equihash_solver *solver, uint32_t part);

/* ---- For solvers that hash elsewhere, such as on a GPU ---- */

/* BLAKE2b, stopped just before the index. */
typedef struct {
    uint64_t state[8]; /* after every whole 128-byte block of the data */
    uint64_t tail[16]; /* the data's remaining bytes, as little-endian words padded with zeros */
    uint64_t size;     /* of the data, in bytes */
} equihash_prefix;

EQUIHASH_API void equihash_prefix_init(equihash_prefix *prefix, const equihash_params *params,
                                       const uint8_t *data, size_t data_size);

/* ---- For testing what happens when entries are dropped ---- */

/* As the two functions that end in _create. A `most_slots` other than 0 limits each row of the
 * tables to that many entries, and the outcome to one solution. */
EQUIHASH_API equihash_solver *equihash_solver_new(const equihash_params *params,
                                                  uint32_t most_slots);
EQUIHASH_API equihash_solver *equihash_shared_solver_new(const equihash_params *params,
                                                         uint32_t parts, uint32_t most_slots);

#ifdef __cplusplus
}
#endif

#endif
