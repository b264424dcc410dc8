/* The CPU solver's tables. docs/design.md explains them.
 *
 * Table t holds the XORs of 2^t strings whose first t digits cancel. The next digit's first bits
 * choose a row, short enough for the L2 cache. Only two tables exist at a time, and a round copies
 * a row's references out as it reads the row.
 *
 * buffers[0]   table 0, then 2, 4, ...   | row 0 | row 1 | ...
 * buffers[1]   table 1, then 3, 5, ...   | row 0 | row 1 | ...
 *
 * a row        | section 0 | section 1 | ...     one for each part of the round that writes it
 * a section    | slot | slot | ... | slot |        free        |
 *                                         ^ its room's next    ^ its room's end
 * a slot       | the string's bytes that still matter | reference, 4 bytes |
 * a reference  in table 0: | index |     later: | parent's slot | parent's slot |
 *
 * references   for each table: [row][slot], copied out as the row is read
 * marks        for each later table: the free bytes in each of its rows, after each parent row
 *
 *                              row 0   row 1   ...
 *              parent row 0      960     992
 *              parent row 1      928     992      The slot of row 0 that began with 960 bytes free
 *              parent row 2      896     960      was filled while parent row 1 was read.
 *
 * So the parents' row is not stored: rows are read in order, and a search in a column finds it.
 * Each part reads its own run of parent rows, so a slot's section tells which run to search.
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

/* The slots of a section that are still free. */
typedef struct {
    uint8_t *next, *end;
} room;

typedef struct {
    slot_layout slot;
    uint32_t sections;      /* in a row */
    uint32_t section_slots; /* that may be filled */
    uint32_t section_step;  /* slots from one section's start to the next one's */
    uint32_t slots;         /* in a row */
    size_t row_size;
    uint8_t *rows;        /* shared with the tables two before and two after */
    uint32_t *references; /* by row and slot */
    room *rooms;          /* by section, then row; see rooms_of */
    uint32_t *marks;      /* by the parents' row, then this table's: its free bytes by then */
} table;

/* For finding one row's pairs. A place is a slot's number plus one, so that 0 means none. */
typedef struct {
    uint64_t latest[1 << (ROW_ENTRY_BITS - 1)]; /* by key: its last four places, latest lowest */
    uint64_t earlier[1 << 16];                  /* by place: the four before it with its key */
    /* The pairs' places. The last slot to be read may pair with all the others. */
    uint16_t firsts[ENOUGH_PAIRS + (1 << 16)], seconds[ENOUGH_PAIRS + (1 << 16)];
} pairing;

/* All that one thread changes, besides its sections. */
typedef struct {
    uint32_t number;
    uint32_t next, end; /* the rows that it has yet to read; other rounds are cut up alike */
    uint64_t dropped;
    pairing pairing;

    /* For one candidate: a level of its tree, and a set to find repeats in it. */
    uint64_t *nodes, *seen;
    uint8_t *solutions;
    size_t solution_count;
} part;

/* Hashes a multiple of BATCH digests into table 0. */
typedef void table_filler(const equihash_solver *solver, part *own, uint64_t first, uint64_t count);

/* The rounds, in order. Round COLLIDING + t reads table t. */
enum { STARTED, MAPPING, HASHING, COLLIDING };

struct equihash_solver {
    equihash_params params;
    uint32_t row_bits, row_count;
    uint32_t most_slots, most_parts;
    size_t most_solutions;
    table tables[MAX_K];
    uint8_t *buffers[2];
    size_t sizes_to_map[2]; /* of the buffers; 0 once the system has mapped them */
    part *parts;

    equihash_prefix prefix;
    uint32_t round;
    equihash_found found;

    /* Only a search for near misses changes these. */
    table_filler *fill;
    uint32_t repeats_allowed; /* among a solution's indices */
    uint64_t first_flipped, flipped_count;
    uint32_t flipped_bit;
};

/* Two cache lines part each section's rooms from the next one's, which another thread changes. */
static inline size_t rooms_before(const equihash_solver *solver, uint32_t section) {
    return section * (solver->row_count + 2 * LINE / sizeof(room));
}

static inline room *rooms_of(const equihash_solver *solver, const table *t, uint32_t section) {
    return t->rooms + rooms_before(solver, section);
}

/* The first row that a part reads. */
static inline uint32_t first_row(const equihash_solver *solver, uint32_t number, uint32_t parts) {
    return (uint32_t)((uint64_t)solver->row_count * number / parts);
}

/* The nearest number from 1 to `most`. */
static inline uint32_t within(uint32_t number, uint32_t most) {
    return number < 1 ? 1 : number > most ? most : number;
}

/* Lays out table `number` for a round of that many parts. */
void equihash_size_table(equihash_solver *solver, uint32_t number, uint32_t parts);

table_filler equihash_fill_first_table;

/* Joins the colliding pairs of one row of table `number`. */
void equihash_collide_row(const equihash_solver *solver, part *own, uint32_t number, uint32_t row);

/* Lists the solution that a pair of the last table gives, unless it holds an index twice. */
void equihash_recover(const equihash_solver *solver, part *own, uint32_t row, uint32_t pair);

#endif
