// BLAKE2b's compression function (RFC 7693). Fully unrolled, so that the compiler resolves the
// message schedule and drops the additions of words that it knows to be zero.

CONSTANT const u64 BLAKE2B_IV[8] = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
};

INLINE void blake2b_mix(PRIVATE u64 *v, u32 a, u32 b, u32 c, u32 d, u64 x, u64 y) {
    v[a] += v[b] + x;
    v[d] = rotate_right(v[d] ^ v[a], 32);
    v[c] += v[d];
    v[b] = rotate_right(v[b] ^ v[c], 24);
    v[a] += v[b] + y;
    v[d] = rotate_right(v[d] ^ v[a], 16);
    v[c] += v[d];
    v[b] = rotate_right(v[b] ^ v[c], 63);
}

// Hex digit i of `schedule`, from the left, names the message word that is used i-th.
INLINE void blake2b_round(PRIVATE u64 *v, PRIVATE const u64 *block, u64 schedule) {
    u64 m[16];
    UNROLL for (u32 i = 0; i < 16; i++) m[i] = block[schedule >> (60 - 4 * i) & 15];
    blake2b_mix(v, 0, 4, 8, 12, m[0], m[1]);
    blake2b_mix(v, 1, 5, 9, 13, m[2], m[3]);
    blake2b_mix(v, 2, 6, 10, 14, m[4], m[5]);
    blake2b_mix(v, 3, 7, 11, 15, m[6], m[7]);
    blake2b_mix(v, 0, 5, 10, 15, m[8], m[9]);
    blake2b_mix(v, 1, 6, 11, 12, m[10], m[11]);
    blake2b_mix(v, 2, 7, 8, 13, m[12], m[13]);
    blake2b_mix(v, 3, 4, 9, 14, m[14], m[15]);
}

// `size` counts the bytes hashed, this block's included.
INLINE void blake2b_compress(PRIVATE u64 *state, PRIVATE const u64 *block, u64 size, bool last) {
    u64 v[16];
    UNROLL for (u32 i = 0; i < 8; i++) {
        v[i] = state[i];
        v[i + 8] = BLAKE2B_IV[i];
    }
    v[12] ^= size;
    if (last) v[14] = ~v[14];

    blake2b_round(v, block, 0x0123456789abcdef);
    blake2b_round(v, block, 0xea489fd61c02b753);
    blake2b_round(v, block, 0xb8c052fdae367194);
    blake2b_round(v, block, 0x7931dcbe265a40f8);
    blake2b_round(v, block, 0x905724afe1bc683d);
    blake2b_round(v, block, 0x2c6a0b834d75fe19);
    blake2b_round(v, block, 0xc51fed4a0763928b);
    blake2b_round(v, block, 0xdb7ec13950f4862a);
    blake2b_round(v, block, 0x6fe9b308c2d714a5);
    blake2b_round(v, block, 0xa2847615fb9e3cd0);
    blake2b_round(v, block, 0x0123456789abcdef);
    blake2b_round(v, block, 0xea489fd61c02b753);

    UNROLL for (u32 i = 0; i < 8; i++) state[i] ^= v[i] ^ v[i + 8];
}

// BLAKE2b-256 of a message of at most one block, given as its `count` 64-bit words.
INLINE void blake2b_256(PRIVATE u64 *digest, PRIVATE const u64 *message, u32 count) {
    u64 state[8], block[16];
    UNROLL for (u32 i = 0; i < 8; i++) state[i] = BLAKE2B_IV[i];
    UNROLL for (u32 i = 0; i < 16; i++) block[i] = i < count ? message[i] : 0;
    state[0] ^= 0x01010020; // the parameter block: 32 bytes of output, no key, no tree
    blake2b_compress(state, block, 8 * count, true);
    UNROLL for (u32 i = 0; i < 4; i++) digest[i] = state[i];
}
