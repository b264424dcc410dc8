// Turns the last table's candidates into solutions. A group follows one candidate's references
// down to its 2^K leaves, a level at a time, and stops reading once a level holds a node twice.
//
// Constants: K, INDEX_BITS, SPARED_BITS, CANDIDATES, CANDIDATE_COUNTER, SOLUTIONS, SOLUTION_SIZE;
// TABLE_0 to TABLE_K, each a `Table`'s initialiser; and EACH_LATER_TABLE(X): X(K) ... X(1).

#define LEAVES (1 << K)
#define SPARED_MASK ((1u << SPARED_BITS) - 1)

REQUIRE(a_leaf_fits_32_bits, INDEX_BITS + SPARED_BITS <= 32);

// The level that is w nodes wide has nodes[w] to nodes[2w - 1], so node i has the children 2i and
// 2i + 1; and it has seen[2w] to seen[4w - 1] as its set.
typedef struct {
    u32 nodes[2 * LEAVES];
    u32 seen[4 * LEAVES];
    u32 repeats[K + 1]; // by table
    u32 solution;
} Tree;

// Where a table's references are, and the shape of the table that they point into.
typedef struct {
    u64 offset, bank_slots, list_offset;
    u32 is_saved, words, reference_bits, parent_rows, parent_slots, parent_slot_bits;
    u32 is_listed, row_pairs;
} Table;

INLINE u64 reference_at(PRIVATE const Banks *banks, PRIVATE const Table *table, u32 place) {
    GLOBAL const u8 *start = bank_of(banks, place) + table->offset;
    const u64 position = position_of(place);
    if (table->is_saved)
        return saved_reference(start, table->bank_slots, table->reference_bits, position);
    GLOBAL const u32 *top = (GLOBAL const u32 *)start + (position + 1) * table->words - 2;
    return reference_in(top[1], top[0], table->reference_bits);
}

// The row above the two slots of a place's parents.
INLINE u64 parents_of(PRIVATE const Banks *banks, PRIVATE const Table *table, u32 place) {
    const u64 reference = reference_at(banks, table, place);
    if (!table->is_listed) return reference;
    const u32 row = min((u32)reference / table->row_pairs, table->parent_rows - 1);
    const u32 listed = place_of(row, (u32)reference % table->row_pairs, table->row_pairs);
    const u32 pair_bits = 2 * table->parent_slot_bits;
    GLOBAL const u32 *list = (GLOBAL const u32 *)(bank_of(banks, listed) + table->list_offset);
    return (u64)row << pair_bits | (list[position_of(listed)] & LOW_BITS(pair_bits));
}

// Adds a node to an open-addressed set, in which 0 is empty. A cell keeps the larger of two values
// and the smaller moves on, so equal values meet in whatever order the items run.
INLINE bool is_new(LOCAL u32 *set, u32 size, u32 node) {
    for (u32 value = node + 1, cell = node; value != 0; cell++) {
        const u32 held = local_max(set + cell % size, value);
        if (held == value) return false;
        value = min(held, value);
    }
    return true;
}

// Finds the children of the level that lies in table `number`, unless that level has a repeat.
INLINE void descend(LOCAL Tree *tree, PRIVATE const Banks *banks, PRIVATE const Table *table,
                    u32 number, u32 item) {
    const u32 width = 2 * LEAVES >> number, slot_bits = table->parent_slot_bits;
    const bool failed = tree->repeats[number];
    bool repeat = failed;
    for (u32 i = width + item; i < 2 * width && !failed; i += GROUP_SIZE) {
        const u64 reference = parents_of(banks, table, tree->nodes[i / 2]);
        // Whatever a faulty memory gives, the place lies within the table.
        const u32 stated = (u32)(reference >> i % 2 * slot_bits & LOW_BITS(slot_bits));
        const u32 slot = min(stated, table->parent_slots - 1);
        tree->nodes[i] = place_of((u32)(reference >> 2 * slot_bits), slot, table->parent_slots);
        repeat |= !is_new(tree->seen + 2 * width, 2 * width, tree->nodes[i]);
    }
    if (repeat && item < width) local_max(tree->repeats + number - 1, 1);
    local_barrier();
}

// Replaces each leaf's place by its index, and each node by the least index below it. Under the
// index lies the XOR of the spared bits.
INLINE void find_least(LOCAL u32 *nodes, PRIVATE const Banks *banks, bool wanted, u32 item) {
    const Table first_table = TABLE_0;
    for (u32 i = LEAVES + item; wanted && i < 2 * LEAVES; i += GROUP_SIZE)
        nodes[i] = (u32)reference_at(banks, &first_table, nodes[i]);
    local_barrier();
    UNROLL for (u32 depth = K - 1; depth > 0; depth--) {
        for (u32 i = (1 << depth) + item; wanted && i < 2 << depth; i += GROUP_SIZE) {
            const u32 left = nodes[2 * i], right = nodes[2 * i + 1];
            nodes[i] = min(left, right) ^ (SPARED_MASK & (left > right ? left : right));
        }
        local_barrier();
    }
}

// The index that stands at `position` once every node's smaller child comes first.
INLINE u32 ordered_leaf(LOCAL const u32 *least, u32 position) {
    u32 node = 1;
    UNROLL for (u32 bit = K; bit > 0; bit--)
        node = 2 * node + ((position >> (bit - 1) & 1) ^ (least[2 * node] > least[2 * node + 1]));
    return least[node] >> SPARED_BITS;
}

// A byte of the minimal encoding spans at most two indices, since each has more than 8 bits.
INLINE u8 encoded_byte(LOCAL const u32 *least, u32 byte) {
    const u32 position = 8 * byte / INDEX_BITS;
    const u64 first = ordered_leaf(least, position), second = ordered_leaf(least, position + 1);
    return (u8)((first << INDEX_BITS | second) >> (2 * INDEX_BITS - 8 - 8 * byte % INDEX_BITS));
}

#define DESCEND(number)                         \
    const Table table##number = TABLE_##number; \
    descend(&tree, &banks, &table##number, number, item);

KERNEL recover(TABLE_BUFFERS WORK_IDS) {
    LOCAL_VARIABLE(Tree, tree);
    const Banks banks = ALL_BANKS;
    const u32 item = ITEM;
    const u32 count = count_kept(counters[CANDIDATE_COUNTER], CANDIDATES, report, GROUP + item);

    // Every item meets every barrier, even once its candidate has failed. That costs little, and
    // compilers for processors are unreliable with barriers under conditions.
    for (u32 candidate = GROUP; candidate < count; candidate += GROUPS) {
        for (u32 i = item; i < 4 * LEAVES; i += GROUP_SIZE) tree.seen[i] = 0;
        if (item <= K) tree.repeats[item] = 0;
        if (item == 0) tree.nodes[1] = place_of(0, candidate, CANDIDATES);
        local_barrier();

        EACH_LATER_TABLE(DESCEND)

        const bool distinct = !tree.repeats[0];
        find_least(tree.nodes, &banks, distinct, item);
        const bool is_solution = distinct && ((tree.nodes[2] ^ tree.nodes[3]) & SPARED_MASK) == 0;
        if (is_solution && item == 0) tree.solution = global_add(report + REPORT_SOLUTIONS, 1);
        local_barrier();

        GLOBAL u8 *encodings = (GLOBAL u8 *)(report + REPORT_ENCODINGS);
        if (is_solution && tree.solution < SOLUTIONS)
            for (u32 byte = item; byte < SOLUTION_SIZE; byte += GROUP_SIZE)
                encodings[tree.solution * SOLUTION_SIZE + byte] = encoded_byte(tree.nodes, byte);
        local_barrier();
    }
}
