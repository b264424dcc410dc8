// What the kernels share.
//
// Constants: GROUPS and GROUP_SIZE, the launch's shape; LOCAL_BYTES, a group's local memory; and
// ROTATE_WHOLE, for compilers that do better with a plain 64-bit rotation.

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define LOW_BITS(count) (((u64)1 << (count)) - 1)

#define KEEP_ROLLED _Pragma("unroll 1")

// Shares `count` things among a group, unrolled, so that an item's accesses overlap. `turn` counts
// an item's things; in the last turn `i` may pass `count`. Needs `item` in scope.
#define SHARE(count) CEIL_DIV(count, GROUP_SIZE)
#define FOR_SHARE(i, count) \
    UNROLL for (u32 turn = 0, i = item; turn < SHARE(count); turn++, i += GROUP_SIZE)

// Stops the build unless the condition holds. OpenCL C 1.2 has no static_assert.
#define REQUIRE(name, condition) typedef char name[(condition) ? 1 : -1]

// A kernel's one variable in local memory.
#define LOCAL_VARIABLE(type, name)                                 \
    REQUIRE(the_host_knows_its_size, sizeof(type) == LOCAL_BYTES); \
    LOCAL_STORAGE(type, name)

// Bits `low` to `low + count - 1`, at most 32, of a number whose word 0 is the least significant.
INLINE u32 bit_field(PRIVATE const u64 *words, u32 low, u32 count) {
    if (count == 0) return 0;
    u64 bits = words[low / 64] >> low % 64;
    if (low % 64 + count > 64) bits |= words[low / 64 + 1] << (64 - low % 64);
    return (u32)(bits & LOW_BITS(count));
}

INLINE u64 swap_bytes64(u64 word) {
    return join_halves(swap_bytes(low_half(word)), swap_bytes(high_half(word)));
}

// GPUs have 32-bit registers: on halves, a rotation is two instructions, or none for 32 bits.
INLINE u64 rotate_right(u64 x, u32 bits) {
    if (ROTATE_WHOLE) return x >> bits | x << (64 - bits);
    const u32 high = bits < 32 ? high_half(x) : low_half(x);
    const u32 low = bits < 32 ? low_half(x) : high_half(x);
    if (bits == 32) return join_halves(high, low);
    return join_halves(funnel_right(low, high, bits % 32), funnel_right(high, low, bits % 32));
}
