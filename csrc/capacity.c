#include "capacity.h"

#include "params.h"

/* Standard deviations of room: for a whole table's size, and for a row's. */
static const double TABLE_SIGMAS = 3.6, ROW_SIGMAS = 5;
/* Sections are many, and short enough for their fill to have a longer tail. */
static const double SECTION_SIGMAS = 6;
/* Where a table's size is this wild, the trees soon die out for want of distinct indices. */
static const double MOST_GROWTH = 8;

/* Newton's method and Taylor's series, which spare callers the maths library. */
static double square_root(double x) {
    double root = x + 1;
    for (int i = 0; i < 100; i++) root = (root + x / root) / 2;
    return x > 0 ? root : 0;
}

static double exponential(double x) {
    double sum = 1;
    for (int i = 30; i > 0; i--) sum = 1 + sum * x / i;
    return sum;
}

static double string_count(const equihash_params *params) {
    return (double)((uint64_t)1 << index_bits(params));
}

/* N entries give about N^2 / 2^(digit + 1) pairs, so each round doubles the relative spread that
 * it inherits, and adds a Poisson spread of its own. */
double equihash_table_growth(const equihash_params *params, uint32_t number) {
    const double variance = (double)(((uint64_t)1 << 2 * number) - 1) / 3 / string_count(params);
    const double growth = exponential(TABLE_SIGMAS * square_root(variance));
    return growth < MOST_GROWTH ? growth : MOST_GROWTH;
}

/* A row's fill is Poisson. */
double equihash_row_capacity(const equihash_params *params, uint32_t number, uint32_t row_bits) {
    const double rows = (double)((uint64_t)1 << row_bits);
    const double mean = equihash_table_growth(params, number) * string_count(params) / rows;
    return mean + ROW_SIGMAS * square_root(mean);
}

double equihash_section_capacity(const equihash_params *params, uint32_t number, double share) {
    const double mean = equihash_table_growth(params, number) * string_count(params) * share;
    return mean + SECTION_SIGMAS * square_root(mean);
}
