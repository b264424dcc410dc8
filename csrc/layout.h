/* How many rows the CPU solver's tables have, and what their slots hold. */
#ifndef EQUIHASH_LAYOUT_H
#define EQUIHASH_LAYOUT_H

#include "params.h"

enum {
    ROW_ENTRY_BITS = 13, /* 8,192 entries in an average row */
    LEAST_ROW_BITS = 4,
    REFERENCE = 4 /* bytes */
};

static inline uint32_t row_bits(const equihash_params *params) {
    const uint32_t bits = index_bits(params);
    return bits > ROW_ENTRY_BITS + LEAST_ROW_BITS ? bits - ROW_ENTRY_BITS : LEAST_ROW_BITS;
}

/* A digit's first bits choose a row, and the rest are the slot's key in that row. */
static inline uint32_t key_bits(const equihash_params *params) {
    return digit_bits(params) - row_bits(params);
}

typedef struct {
    uint32_t first_byte;  /* of the string that a slot keeps */
    uint32_t string_size; /* the bytes that it keeps */
    uint32_t size;        /* with its reference */
} slot_layout;

static inline slot_layout layout_of_table(const equihash_params *params, uint32_t number) {
    const uint32_t first_byte = (number * digit_bits(params) + row_bits(params)) / 8;
    const uint32_t string_size = string_bytes(params) - first_byte;
    return (slot_layout){first_byte, string_size, string_size + REFERENCE};
}

#endif
