// As much of CUDA C++ as dialect_cuda.h uses, for this processor. Work-items are the fibres of
// ../metal/fibres.c, which never run at once, so atomics are plain.

#define __device__
#define __global__
#define __shared__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(size, groups)

extern "C" void yield_at_barrier();
extern "C" unsigned current_item(), current_group();

struct Index {
    unsigned x, y;
};
#define threadIdx (Index{current_item(), 0})
#define blockIdx (Index{current_group(), 0})
#define gridDim (Index{0, 1})
#define __syncthreads yield_at_barrier

struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct alignas(16) ulonglong2 {
    unsigned long long x, y;
};

static unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }

static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits) {
    return ((unsigned long long)high << 32 | low) >> bits % 32;
}

static unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

static unsigned atomicExch(unsigned *cell, unsigned value) {
    const unsigned old = *cell;
    *cell = value;
    return old;
}
static unsigned atomicAdd(unsigned *cell, unsigned x) { return atomicExch(cell, *cell + x); }
static unsigned atomicXor(unsigned *cell, unsigned x) { return atomicExch(cell, *cell ^ x); }
static unsigned atomicMax(unsigned *cell, unsigned x) {
    return atomicExch(cell, *cell > x ? *cell : x);
}

// Calls a kernel with the arguments that the list points to. Braces evaluate from left to right.
template <class... Parameters> void call(void (*kernel)(Parameters...), void **list) {
    struct Call {
        Call(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
    };
    Call{kernel, *(Parameters *)*list++...};
}
