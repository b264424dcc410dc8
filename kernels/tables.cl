// Where the tables lie. All the solver's kernels take the same buffers: the rows' counters, the
// report, and the banks. A driver may limit one buffer to a quarter of the card, so the rows of
// each table take turns among the banks, and a table starts at the same offset in each.
//
// Constants: BANKS, the 1, 2 or 4 that are in use.

#define TABLE_BUFFERS                                                        \
    BUFFER(0, u32, counters), BUFFER(1, u32, report), BUFFER(2, u8, bank0), \
        BUFFER(3, u8, bank1), BUFFER(4, u8, bank2), BUFFER(5, u8, bank3)
#define ALL_BANKS {bank0, bank1, bank2, bank3}

typedef struct {
    GLOBAL u8 *bank0, *bank1, *bank2, *bank3;
} Banks;

// The report, which the host reads: two counts, then the solutions' minimal encodings.
enum { REPORT_SOLUTIONS, REPORT_DROPPED, REPORT_ENCODINGS };

// A counter goes on past its capacity. Returns how many were kept; item 0 reports the others.
INLINE u32 count_kept(u32 count, u32 capacity, GLOBAL u32 *report, u32 item) {
    if (item == 0 && count > capacity) global_add(report + REPORT_DROPPED, count - capacity);
    return min(count, capacity);
}

// A place names a slot of a table: its position among the table's slots in one bank, and that bank.
INLINE u32 place_of(u32 row, u32 slot, u32 row_slots) {
    return (row / BANKS * row_slots + slot) * BANKS + row % BANKS;
}

INLINE u64 position_of(u32 place) { return place / BANKS; }

INLINE GLOBAL u8 *bank_of(PRIVATE const Banks *banks, u32 place) {
    const u32 bank = place % BANKS;
    if (bank & 2) return bank & 1 ? banks->bank3 : banks->bank2;
    return bank & 1 ? banks->bank1 : banks->bank0;
}

// A lean layout overwrites a table after it is read, and saves only its references. Those of one
// bank's `count` slots are an array of their low 32 bits, then an array for each further byte.
INLINE void save_reference(GLOBAL u8 *saved, u64 count, u32 bits, u64 position, u64 reference) {
    ((GLOBAL u32 *)saved)[position] = (u32)reference;
    UNROLL for (u32 byte = 4; 8 * byte < bits; byte++)
        saved[byte * count + position] = (u8)(reference >> 8 * byte);
}

INLINE u64 saved_reference(GLOBAL const u8 *saved, u64 count, u32 bits, u64 position) {
    u64 reference = ((GLOBAL const u32 *)saved)[position];
    UNROLL for (u32 byte = 4; 8 * byte < bits; byte++)
        reference |= (u64)saved[byte * count + position] << 8 * byte;
    return reference & LOW_BITS(bits);
}
