/* The CPU solver's tables. docs/design.md explains them.
 *
 * Table t holds the XORs of 2^t strings whose first t digits cancel. The next digit's first bits
 * choose a row, short enough for the L2 cache. Only two tables exist at a time, and a round copies
 * a row's references out as it reads the row.
 *
 * buffers[0]   table 0, then 2, 4, ...   | row 0 | row 1 | ...
 * buffers[1]   table 1, then 3, 5, ...   | row 0 | row 1 | ...
 *
 * a row        | slot | slot | ... | slot |        free        |
 *                                         ^ rooms[row].next    ^ rooms[row].end
 * a slot       | the string's bytes that still matter | reference, 4 bytes |
 * a reference  in table 0: | index |     later: | parent's slot | parent's slot |
 *
 * references   for each table: [row][slot], copied out as the row is read
 * marks        for each later table: the free bytes of each of its rows, after each parent row
 *
 *                              row 0   row 1   ...
 *              parent row 0      960     992
 *              parent row 1      928     992      The slot of row 0 that began with 960 bytes free
 *              parent row 2      896     960      was filled while parent row 1 was read.
 *
 * So the parents' row is not stored: rows are read in order, and a search in a column finds it.
 */
#ifndef EQUIHASH_SOLVER_H
#define EQUIHASH_SOLVER_H

#include "platform.h"

#include "blake2b.h"
#include "layout.h"

enum {
    LINE = 64,          /* a cache line */
    ENOUGH_PAIRS = 1024 /* to stop listing, and join them while the list is in the L1 cache */
};

/* How far prefetches reach, in bytes or references. Arrays have that much to spare at the end. */
enum { WRITE_AHEAD = 2 * LINE, READ_AHEAD = 64 * LINE, REFERENCES_AHEAD = 256 };

/* The slots of a row that are still free. */
typedef struct {
    uint8_t *next, *end;
} room;

typedef struct {
    slot_layout slot;
    uint32_t slots;       /* in a row */
    size_t row_size;
    uint8_t *rows;        /* shared with the tables two before and two after */
    uint32_t *references; /* by row and slot */
    room *rooms;          /* by row */
    uint32_t *marks;      /* by the parents' row, then this table's: its free bytes by then */
} table;

/* For finding one row's pairs. A place is a slot's number plus one, so that 0 means none. */
typedef struct {
    uint64_t latest[1 << (ROW_ENTRY_BITS - 1)]; /* by key: its last four places, latest lowest */
    uint64_t earlier[1 << 16];                  /* by place: the four before it with its key */
    /* The pairs' places. The last slot to be read may pair with all the others. */
    uint16_t firsts[ENOUGH_PAIRS + (1 << 16)], seconds[ENOUGH_PAIRS + (1 << 16)];
} pairing;

struct equihash_solver {
    equihash_params params;
    uint32_t row_bits, row_count;
    table tables[MAX_K];
    uint8_t *buffers[2];
    size_t buffer_sizes[2];
    pairing *pairing;

    /* For one candidate: a level of its tree, and a set to find repeats in it. */
    uint64_t *nodes, *seen;
    uint8_t *solutions;
    size_t most_solutions;
    uint32_t repeats_allowed; /* among its indices; only a search for near misses allows any */

    equihash_prefix prefix;
    size_t touched;    /* bytes of the buffers that the system has mapped */
    uint32_t stage;    /* 0 hashes; stage r reads table r - 1; past k the input is solved */
    uint64_t progress; /* digests or rows done in this stage */
    equihash_found found;
};

/* Hashes a multiple of BATCH digests into table 0. */
void equihash_fill_first_table(equihash_solver *solver, uint64_t first, uint64_t count);

/* Joins the colliding pairs of one row of table `number`. */
void equihash_collide_row(equihash_solver *solver, uint32_t number, uint32_t row);

/* Lists the solution that a pair of the last table gives, unless it holds an index twice. */
void equihash_recover(equihash_solver *solver, uint32_t row, uint32_t pair);

#endif
