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
#include "params.h"

enum {
    LINE = 64,      /* a cache line */
    PIECE = 16,     /* strings are moved in whole pieces, which may run into the next slot */
    REFERENCE = 4,  /* bytes */
    NO_SLOT = 0xffff,
    WRITE_AHEAD = 2 * LINE
};

/* The slots of a row that are still free. */
typedef struct {
    uint8_t *next, *end;
} room;

typedef struct {
    uint32_t first_byte;  /* of the string that a slot keeps */
    uint32_t string_size; /* the bytes that it keeps */
    uint32_t slot_size;
    uint32_t slots;       /* in a row */
    size_t row_size;
    uint8_t *rows;        /* shared with the tables two before and two after */
    uint32_t *references; /* by row and slot */
    room *rooms;          /* by row */
    uint32_t *marks;      /* by the parents' row, then this table's: its free bytes by then */
} table;

struct equihash_solver {
    equihash_params params;
    uint32_t row_bits, row_count;
    table tables[MAX_K];
    uint8_t *buffers[2];
    size_t buffer_sizes[2];

    /* For one row: each key's latest slot, each slot's previous one, and pairs yet to be joined. */
    uint16_t *heads, *links;
    uint32_t *pairs;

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
