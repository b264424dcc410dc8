/* From a pair of the last table down to its indices. A node is its row above its 16-bit slot. */
#include "solver.h"

static uint32_t reference_of(const table *t, uint64_t node) {
    return t->references[(size_t)(node >> 16) * t->slots + (node & UINT16_MAX)];
}

/* The first row of the table before, after which the node's section had grown past its slot. */
static uint64_t parents_row(const equihash_solver *solver, const table *t, uint64_t node) {
    const uint32_t *const marks = t->marks + (node >> 16);
    const uint32_t slot = node & UINT16_MAX, section = slot / t->section_step;
    const uint32_t free_before = (t->section_slots - slot % t->section_step) * t->slot.size;
    size_t row = first_row(solver, section, t->sections);
    for (size_t count = first_row(solver, section + 1, t->sections) - row; count > 1;) {
        const size_t half = count / 2;
        if (marks[(row + half - 1) * solver->row_count] >= free_before) row += half;
        count -= half;
    }
    return row;
}

static void set_children(uint64_t *children, uint64_t row, uint32_t pair) {
    children[0] = row << 16 | pair >> 16;
    children[1] = row << 16 | (pair & UINT16_MAX);
}

static bool has_repeats(const uint64_t *nodes, size_t count, uint64_t *seen, uint32_t allowed) {
    const size_t mask = 2 * count - 1;
    memset(seen, 0, 2 * count * sizeof *seen);
    for (size_t i = 0; i < count; i++) {
        size_t cell = (size_t)(nodes[i] * 0x9e3779b97f4a7c15 >> 40) & mask;
        for (; seen[cell]; cell = (cell + 1) & mask)
            if (seen[cell] == nodes[i] + 1 && allowed-- == 0) return true;
        seen[cell] = nodes[i] + 1;
    }
    return false;
}

/* Of every two sibling subtrees, puts first the one whose first index is lower. */
static void order(uint64_t *indices, size_t count) {
    for (size_t half = 1; half < count; half *= 2)
        for (uint64_t *left = indices; left < indices + count; left += 2 * half) {
            if (left[0] < left[half]) continue;
            for (size_t i = 0; i < half; i++) {
                const uint64_t index = left[i];
                left[i] = left[half + i];
                left[half + i] = index;
            }
        }
}

static void pack(const uint64_t *indices, size_t count, uint32_t bits, uint8_t *encoding) {
    uint64_t window = 0;
    uint32_t held = 0;
    for (size_t i = 0; i < count; i++) {
        window = window << bits | indices[i];
        for (held += bits; held >= 8; held -= 8) *encoding++ = (uint8_t)(window >> (held - 8));
    }
}

void equihash_recover(const equihash_solver *solver, part *own, uint32_t row, uint32_t pair) {
    const equihash_params *const params = &solver->params;
    uint64_t *const nodes = own->nodes;
    size_t count = 2;

    /* Nearly every candidate repeats a node near its root, so each level is checked. */
    set_children(nodes, row, pair);
    for (const table *t = &solver->tables[params->k - 1]; t > solver->tables; t--) {
        for (size_t i = count; i-- > 0;) {
            const uint64_t node = nodes[i];
            set_children(nodes + 2 * i, parents_row(solver, t, node), reference_of(t, node));
        }
        count *= 2;
        if (has_repeats(nodes, count, own->seen, solver->repeats_allowed)) return;
    }
    if (own->solution_count == solver->most_solutions) {
        own->dropped++;
        return;
    }
    for (size_t i = 0; i < count; i++) nodes[i] = reference_of(solver->tables, nodes[i]);
    order(nodes, count);
    pack(nodes, count, index_bits(params),
         own->solutions + own->solution_count++ * equihash_solution_size(params));
}
