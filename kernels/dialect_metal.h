// What the kernels need from their language, in Metal 2.3. dialect_opencl.h explains each name.

#include <metal_stdlib>
using metal::min;

typedef uchar u8;
typedef uint u32;
typedef ulong u64;
typedef uint2 u32x2;
typedef uint4 u32x4;
typedef ulong2 u64x2;

#define GLOBAL device
#define LOCAL threadgroup
#define PRIVATE thread
#define CONSTANT constant
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

// Unless it is told the size, Metal may take so many registers that a group no longer fits.
#define KERNEL [[max_total_threads_per_threadgroup(GROUP_SIZE)]] kernel void
#define BUFFER(number, type, name) device type *name [[buffer(number)]]
#define VALUE(number, type, name) constant type &name [[buffer(number)]]
#define IN_VALUE constant
#define WORK_IDS                                         \
    , uint item_id [[thread_position_in_threadgroup]], \
      uint group_id [[threadgroup_position_in_grid]]
#define ITEM item_id
#define GROUP group_id

#define LOCAL_STORAGE(type, name) threadgroup type name

#define local_barrier() metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup)

#define ATOMIC(name, space, operation)                                              \
    INLINE u32 name(space u32 *cell, u32 value) {                                   \
        return metal::operation((volatile space metal::atomic_uint *)cell, value,   \
                                metal::memory_order_relaxed);                       \
    }
ATOMIC(global_add, device, atomic_fetch_add_explicit)
ATOMIC(global_max, device, atomic_fetch_max_explicit)
ATOMIC(global_xor, device, atomic_fetch_xor_explicit)
ATOMIC(local_add, threadgroup, atomic_fetch_add_explicit)
ATOMIC(local_exchange, threadgroup, atomic_exchange_explicit)
ATOMIC(local_max, threadgroup, atomic_fetch_max_explicit)

INLINE u32 low_half(u64 word) { return (u32)word; }
INLINE u32 high_half(u64 word) { return (u32)(word >> 32); }
INLINE u64 join_halves(u32 high, u32 low) { return (u64)high << 32 | low; }

INLINE u32 funnel_right(u32 high, u32 low, u32 bits) { return low >> bits | high << (32 - bits); }

INLINE u32 swap_bytes(u32 x) { return x >> 24 | (x >> 8 & 0xff00) | (x & 0xff00) << 8 | x << 24; }

INLINE u32 add_aside(u32 a, u32 b) { return a + b; }
