/* How much room a table needs, for the CPU's solver and the GPU's alike. docs/design.md derives
 * it. This is no part of the public interface. */
#ifndef EQUIHASH_CAPACITY_H
#define EQUIHASH_CAPACITY_H

#include "equihash.h"

/* How much larger than its mean table `number` may be. */
double equihash_table_growth(const equihash_params *params, uint32_t number);

/* How many entries one of that table's 2^row_bits rows may get. */
double equihash_row_capacity(const equihash_params *params, uint32_t number, uint32_t row_bits);

/* How many entries a section of a row may get, if it expects that share of the whole table. */
double equihash_section_capacity(const equihash_params *params, uint32_t number, double share);

#endif
