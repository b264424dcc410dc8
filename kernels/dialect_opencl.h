// What the kernels need from their language, in OpenCL C 1.2. They use nothing else of it.

typedef uchar u8;
typedef uint u32;
typedef ulong u64;
typedef uint2 u32x2;
typedef uint4 u32x4;
typedef ulong2 u64x2;

#define GLOBAL __global
#define LOCAL __local
#define PRIVATE __private
#define CONSTANT __constant
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

// A kernel's parameters: buffers, then at most one value, numbered from 0; then WORK_IDS, with no
// comma before it, which makes ITEM (within the group) and GROUP usable in the kernel's body.
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define BUFFER(number, type, name) __global type *restrict name
#define VALUE(number, type, name) const type name
#define IN_VALUE __private // the address space of a pointer into the value
#define WORK_IDS
#define ITEM ((u32)get_local_id(0))
#define GROUP ((u32)get_group_id(0))

// Declares a variable that a group shares. Kernels use it through LOCAL_VARIABLE, in common.cl.
#define LOCAL_STORAGE(type, name) __local type name

#define local_barrier() barrier(CLK_LOCAL_MEM_FENCE)

// Relaxed 32-bit atomics. Each returns the old value.
#define global_add atomic_add
#define global_max atomic_max
#define global_xor atomic_xor
#define local_add atomic_add
#define local_exchange atomic_xchg
#define local_max atomic_max

INLINE u32 low_half(u64 word) { return as_uint2(word).x; }
INLINE u32 high_half(u64 word) { return as_uint2(word).y; }
INLINE u64 join_halves(u32 high, u32 low) { return as_ulong((uint2)(low, high)); }

// The low word of high:low shifted right by 1 to 31 bits.
INLINE u32 funnel_right(u32 high, u32 low, u32 bits) { return low >> bits | high << (32 - bits); }

INLINE u32 swap_bytes(u32 x) { return as_uint(as_uchar4(x).wzyx); }

// A sum. NVIDIA's multipliers idle while a hash keeps the other integer units busy, so there it is
// a multiplication by a 1 that the compiler cannot see through.
#ifdef __NV_CL_C_VERSION
INLINE u32 add_aside(u32 a, u32 b) { return a * (u32)get_num_groups(1) + b; }
#else
INLINE u32 add_aside(u32 a, u32 b) { return a + b; }
#endif
