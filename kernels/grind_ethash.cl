// Ethash. Built with FILL, this makes the data set from the light cache; otherwise it searches.
// The cache has CACHE_ITEMS items of 64 bytes, and the data set PAGES pages of two items.

CONSTANT const u64 KECCAK_ROUND_CONSTANTS[24] = {
    0x0000000000000001, 0x0000000000008082, 0x800000000000808a, 0x8000000080008000,
    0x000000000000808b, 0x0000000080000001, 0x8000000080008081, 0x8000000000008009,
    0x000000000000008a, 0x0000000000000088, 0x0000000080008009, 0x000000008000000a,
    0x000000008000808b, 0x800000000000008b, 0x8000000000008089, 0x8000000000008003,
    0x8000000000008002, 0x8000000000000080, 0x000000000000800a, 0x800000008000000a,
    0x8000000080008081, 0x8000000000008080, 0x0000000080000001, 0x8000000080008008,
};

// To the left, by lane.
CONSTANT const u32 KECCAK_ROTATIONS[25] = {
    0, 1, 62, 28, 27, 36, 44, 6, 55, 20, 3, 10, 43, 25, 39, 41, 45, 15, 21, 8, 18, 2, 61, 56, 14,
};

typedef struct {
    Range range;
    u64 header[4];
} Job;

// Keccak, with its original padding, of the `count` words that `lanes` starts with, which are fewer
// than a block. The digest takes their place.
INLINE void keccak(PRIVATE u64 *lanes, u32 count, u32 digest_words) {
    UNROLL for (u32 i = 0; i < 25; i++) if (i >= count) lanes[i] = i == count;
    lanes[24 - 2 * digest_words] ^= (u64)1 << 63;

    for (u32 round = 0; round < 24; round++) {
        u64 columns[5], moved[25];
        UNROLL for (u32 x = 0; x < 5; x++)
            columns[x] = lanes[x] ^ lanes[x + 5] ^ lanes[x + 10] ^ lanes[x + 15] ^ lanes[x + 20];
        UNROLL for (u32 i = 0; i < 25; i++) {
            const u32 x = i % 5, y = i / 5;
            const u64 lane =
                lanes[i] ^ columns[(x + 4) % 5] ^ rotate_right(columns[(x + 1) % 5], 63);
            moved[y + 5 * ((2 * x + 3 * y) % 5)] =
                i ? rotate_right(lane, 64 - KECCAK_ROTATIONS[i]) : lane;
        }
        UNROLL for (u32 i = 0; i < 25; i++) {
            const u32 row = i - i % 5;
            lanes[i] = moved[i] ^ (~moved[row + (i + 1) % 5] & moved[row + (i + 2) % 5]);
        }
        lanes[0] ^= KECCAK_ROUND_CONSTANTS[round];
    }
}

INLINE u32 fnv(u32 a, u32 b) { return a * 0x01000193 ^ b; }

INLINE u64 fnv_halves(u64 a, u64 b) {
    return join_halves(fnv(high_half(a), high_half(b)), fnv(low_half(a), low_half(b)));
}

// Mixes 16 bytes of memory into two words.
INLINE void fnv_piece(PRIVATE u64 *words, const u64x2 piece) {
    words[0] = fnv_halves(words[0], piece.x);
    words[1] = fnv_halves(words[1], piece.y);
}

#if FILL

KERNEL grind_ethash(BUFFER(0, u64, items), BUFFER(1, const u64x2, cache), VALUE(2, Range, range)
                    WORK_IDS) {
    FOR_OFFSETS(offset, range) {
        const u32 number = (u32)nonce_at(&range, offset);
        u64 mix[25];
        UNROLL for (u32 i = 0; i < 8; i++)
            mix[i] = ((GLOBAL const u64 *)cache)[number % CACHE_ITEMS * 8 + i];
        mix[0] ^= number;
        keccak(mix, 8, 8);
        for (u32 first = 0; first < 256; first += 16)
            UNROLL for (u32 j = 0; j < 16; j++) {
                const u32 parent =
                    fnv(number ^ (first + j), bit_field(mix, 32 * j, 32)) % CACHE_ITEMS;
                UNROLL for (u32 i = 0; i < 4; i++) fnv_piece(mix + 2 * i, cache[parent * 4 + i]);
            }
        keccak(mix, 8, 8);
        UNROLL for (u32 i = 0; i < 8; i++) items[(u64)number * 8 + i] = mix[i];
    }
}

#else

// Neighbouring items form a team. Each holds 16 bytes of every member's 128-byte mix, so that a
// page is one read by the whole team, and an item has a read in flight for each member.
#define TEAM 8

typedef struct {
    u64 seeds[GROUP_SIZE][8 + 1]; // the 1 spreads them over the banks
    u32 posts[2][GROUP_SIZE];     // by turns, so that a step needs only one barrier
    u32 mix_hashes[GROUP_SIZE][TEAM];
} Group;

KERNEL grind_ethash(BUFFER(0, u32, report), BUFFER(1, const u64x2, pages), VALUE(2, Job, job)
                    WORK_IDS) {
    LOCAL_VARIABLE(Group, group);
    const u32 offset = GROUP * GROUP_SIZE + ITEM, member = ITEM % TEAM, team = ITEM - member;

    u64 lanes[25];
    UNROLL for (u32 i = 0; i < 4; i++) lanes[i] = job.header[i];
    lanes[4] = nonce_at(&job.range, offset);
    keccak(lanes, 5, 8);
    UNROLL for (u32 i = 0; i < 8; i++) group.seeds[ITEM][i] = lanes[i];
    local_barrier();

    u64 mixes[TEAM][2];
    u32 seed_starts[TEAM];
    UNROLL for (u32 m = 0; m < TEAM; m++) {
        UNROLL for (u32 i = 0; i < 2; i++) mixes[m][i] = group.seeds[team + m][member % 4 * 2 + i];
        seed_starts[m] = low_half(group.seeds[team + m][0]);
    }

    for (u32 first = 0; first < 64; first += 4)
        UNROLL for (u32 j = 0; j < 4; j++) {
            // The member that holds the step's word of the mixes tells the others which pages.
            if (member == first / 4 % TEAM)
                UNROLL for (u32 m = 0; m < TEAM; m++)
                    group.posts[j % 2][team + m] =
                        fnv((first + j) ^ seed_starts[m], bit_field(mixes[m], 32 * j, 32)) % PAGES;
            local_barrier();
            UNROLL for (u32 m = 0; m < TEAM; m++)
                fnv_piece(mixes[m], pages[(u64)group.posts[j % 2][team + m] * TEAM + member]);
        }

    UNROLL for (u32 m = 0; m < TEAM; m++) {
        const u32 start = fnv(low_half(mixes[m][0]), high_half(mixes[m][0]));
        group.mix_hashes[team + m][member] =
            fnv(fnv(start, low_half(mixes[m][1])), high_half(mixes[m][1]));
    }
    local_barrier();

    UNROLL for (u32 i = 0; i < 8; i++) lanes[i] = group.seeds[ITEM][i];
    UNROLL for (u32 i = 0; i < 4; i++)
        lanes[8 + i] =
            join_halves(group.mix_hashes[ITEM][2 * i + 1], group.mix_hashes[ITEM][2 * i]);
    keccak(lanes, 12, 4);
    if (offset < job.range.count) judge_bytes(report, &job.range, offset, lanes);
}

#endif
