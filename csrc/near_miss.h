/* For the Python package's generator of test vectors. This is no part of the public interface. */
#ifndef EQUIHASH_NEAR_MISS_H
#define EQUIHASH_NEAR_MISS_H

#include "equihash.h"

/* As equihash_solver_start, but it flips bit number `bit`, counted from the start, in the strings
 * of the `count` indices from `first` on. A tree that is then found with one of those indices
 * misses in just that bit. A tree may also hold one index twice. */
void equihash_solver_start_near_miss(equihash_solver *solver, const uint8_t *data, size_t data_size,
                                     uint64_t first, uint64_t count, uint32_t bit);

#endif
