// Bitcoin's proof of work: SHA-256 (FIPS 180-4) twice over 80 bytes, whose last word is the nonce.

CONSTANT const u32 SHA256_IV[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};

CONSTANT const u32 SHA256_K[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

typedef struct {
    Range range;
    u32 header[20];
} Job;

INLINE u32 rotate32(u32 x, u32 bits) { return funnel_right(x, x, bits); }

// Early in a block many terms are constants, which the compiler can fold only in a plain sum.
INLINE u32 add(u32 a, u32 b, bool early) { return early ? a + b : add_aside(a, b); }

// Overwrites `w`, the block, with the message schedule's latest 16 words.
INLINE void sha256_compress(PRIVATE u32 *state, PRIVATE u32 *w) {
    u32 v[8];
    UNROLL for (u32 i = 0; i < 8; i++) v[i] = state[i];
    UNROLL for (u32 t = 0; t < 64; t++) {
        if (t >= 16) {
            const u32 x = w[(t + 1) % 16], y = w[(t + 14) % 16];
            const u32 sigma0 = rotate32(x, 7) ^ rotate32(x, 18) ^ x >> 3;
            const u32 sigma1 = rotate32(y, 17) ^ rotate32(y, 19) ^ y >> 10;
            w[t % 16] = add(add(add(w[t % 16], w[(t + 9) % 16], t < 32), sigma0, t < 32), sigma1,
                            t < 32);
        }
        const u32 a = v[0], e = v[4];
        const u32 choice = v[6] ^ (e & (v[5] ^ v[6])), majority = (a & v[1]) | (v[2] & (a | v[1]));
        const u32 sum0 = rotate32(a, 2) ^ rotate32(a, 13) ^ rotate32(a, 22);
        const u32 sum1 = rotate32(e, 6) ^ rotate32(e, 11) ^ rotate32(e, 25);
        const u32 sum = add(add(v[7] + SHA256_K[t] + w[t % 16], choice, t < 4), sum1, t < 4);
        UNROLL for (u32 i = 7; i > 0; i--) v[i] = v[i - 1];
        v[4] = add(v[4], sum, t < 4);
        v[0] = add(add(sum, majority, t < 4), sum0, t < 4);
    }
    UNROLL for (u32 i = 0; i < 8; i++) state[i] += v[i];
}

// Ends a block that holds the last `count` words of a message of `bits` bits.
INLINE void sha256_pad(PRIVATE u32 *block, u32 count, u32 bits) {
    UNROLL for (u32 i = 0; i < 15; i++) if (i >= count) block[i] = i == count ? 0x80000000 : 0;
    block[15] = bits;
}

KERNEL grind_sha256d(BUFFER(0, u32, report), VALUE(1, Job, job) WORK_IDS) {
    // An item takes so many nonces that the first block, which holds none, costs nothing here.
    u32 midstate[8], block[16];
    UNROLL for (u32 i = 0; i < 8; i++) midstate[i] = SHA256_IV[i];
    UNROLL for (u32 i = 0; i < 16; i++) block[i] = swap_bytes(job.header[i]);
    sha256_compress(midstate, block);

    FOR_OFFSETS(offset, job.range) {
        u32 state[8], hash[8];
        UNROLL for (u32 i = 0; i < 8; i++) state[i] = midstate[i];
        UNROLL for (u32 i = 0; i < 3; i++) block[i] = swap_bytes(job.header[16 + i]);
        block[3] = swap_bytes((u32)nonce_at(&job.range, offset));
        sha256_pad(block, 4, 640);
        sha256_compress(state, block);

        UNROLL for (u32 i = 0; i < 8; i++) {
            block[i] = state[i];
            state[i] = SHA256_IV[i];
        }
        sha256_pad(block, 8, 256);
        sha256_compress(state, block);

        UNROLL for (u32 i = 0; i < 8; i++) hash[i] = swap_bytes(state[7 - i]);
        judge(report, &job.range, offset, hash);
    }
}
