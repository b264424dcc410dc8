// What the kernels need from their language, in CUDA C++. dialect_opencl.h explains each name.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef uint2 u32x2;
typedef uint4 u32x4;
typedef ulonglong2 u64x2;

#define GLOBAL
#define LOCAL
#define PRIVATE
#define CONSTANT static __constant__
#define INLINE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")

// The compiler does not know the size of dynamic shared memory, so the host tells it how many
// groups are to run at once. It then keeps the registers few enough. With 0, it chooses.
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE, RESIDENT_GROUPS)
#define BUFFER(number, type, name) type *__restrict__ name
#define VALUE(number, type, name) const type name
#define IN_VALUE
#define WORK_IDS
#define ITEM threadIdx.x
#define GROUP blockIdx.x

// More than 48 KiB can only be had as dynamic memory, whose size the launch gives.
extern __shared__ u64x2 dynamic_memory[];
#define LOCAL_STORAGE(type, name) type &name = *(type *)dynamic_memory

#define local_barrier() __syncthreads()

#define global_add atomicAdd
#define global_max atomicMax
#define global_xor atomicXor
#define local_add atomicAdd
#define local_exchange atomicExch
#define local_max atomicMax

INLINE u32 low_half(u64 word) { return (u32)word; }
INLINE u32 high_half(u64 word) { return (u32)(word >> 32); }
INLINE u64 join_halves(u32 high, u32 low) { return (u64)high << 32 | low; }

INLINE u32 funnel_right(u32 high, u32 low, u32 bits) { return __funnelshift_r(low, high, bits); }

INLINE u32 swap_bytes(u32 x) { return __byte_perm(x, 0, 0x0123); }

INLINE u32 add_aside(u32 a, u32 b) { return a * gridDim.y + b; }
