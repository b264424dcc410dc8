/* For the Python package's profile. This is no part of the public interface. */
#ifndef EQUIHASH_PROFILE_H
#define EQUIHASH_PROFILE_H

#include "equihash.h"

typedef struct {
    uint64_t entries, bytes;
} equihash_table_size;

/* What table `number` held, of an input that has been solved. */
equihash_table_size equihash_solver_table_size(const equihash_solver *solver, uint32_t number);

#endif
