// Makes the kernels' OpenCL C valid CUDA: its types, its built-in functions and its keywords.
//
// kernels/types.cl lists the macros that every runtime defines. The host sets LARGE_LOCAL_BYTES.

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef ushort half; // only ever pointed to

// Unlike CUDA's own vectors, OpenCL's have arithmetic, and are made from a scalar by repeating it.
template <class T> struct alignas(2 * sizeof(T)) Two {
    T x, y;
    Two() = default;
    Two(T both) : x(both), y(both) {}
    Two(T x, T y) : x(x), y(y) {}
    // As templates, these two leave the plain copies trivial, which a member of a union needs.
    template <class U> Two(const volatile Two<U> &from) : x(from.x), y(from.y) {}
    template <class U> void operator=(const Two<U> &from) volatile { x = from.x, y = from.y; }
    friend Two operator+(Two a, Two b) { return Two(a.x + b.x, a.y + b.y); }
    friend Two operator-(Two a, Two b) { return Two(a.x - b.x, a.y - b.y); }
    Two operator-() const { return Two(-x, -y); }
    void operator+=(Two more) { *this = *this + more; }
};

template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Four {
    T x, y, z, w;
    Four() = default;
    Four(T all) : x(all), y(all), z(all), w(all) {}
    Four(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {}
    template <class U>
    Four(const volatile Four<U> &from) : x(from.x), y(from.y), z(from.z), w(from.w) {}
    template <class U> void operator=(const Four<U> &from) volatile {
        x = from.x, y = from.y, z = from.z, w = from.w;
    }
    friend Four operator+(Four a, Four b) {
        return Four(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
    }
    friend Four operator-(Four a, Four b) {
        return Four(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w);
    }
};

#define uchar2 Two<uchar>
#define ushort2 Two<ushort>
#define uint2 Two<uint>
#define ulong2 Two<ulong>
#define float2 Two<float>
#define double2 Two<double>
#define uchar4 Four<uchar>
#define ushort4 Four<ushort>
#define uint4 Four<uint>
#define ulong4 Four<ulong>
#define float4 Four<float>
#define double4 Four<double>

template <class T> Two<T> fma(Two<T> a, Two<T> b, Two<T> c) {
    return Two<T>(fma(a.x, b.x, c.x), fma(a.y, b.y, c.y));
}

template <class T> Two<T> vload2(int index, const T *first) {
    return Two<T>(first[2 * index], first[2 * index + 1]);
}

inline float vload_half(long index, const half *first) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(first[index]));
    return value;
}

inline void vstore_half_rte(float value, int index, half *first) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(first[index]) : "f"(value));
}

inline void vstore_half_rte(double value, int index, half *first) {
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(first[index]) : "d"(value));
}

#define convert_float2(value) float2((value).x, (value).y)
#define as_float __uint_as_float
#define as_uint __float_as_uint
#define as_ulong (ulong) __double_as_longlong
#define as_double __longlong_as_double
#define atomic_inc(counter) atomicAdd(counter, 1)
#define atomic_max atomicMax
#define clz __clz
#define mul_hi __mulhi
#define as_int (int)
#define as_long (long)
#define clamp(value, low, high) min(max(value, low), high)

#define get_local_id(axis) threadIdx.x
#define get_group_id(axis) blockIdx.x
#define get_num_groups(axis) gridDim.x
#define get_global_id(axis) (blockIdx.x * blockDim.x + threadIdx.x)
#define barrier(fence) __syncthreads()
#define reqd_work_group_size(items, y, z) launch_bounds(items)

#define MAKE(type) type
#define LOCAL_ARRAY __shared__
#define LARGE_LOCAL_ARRAY(name, bytes)                                                             \
    static_assert((bytes) <= LARGE_LOCAL_BYTES, "the launch gives less local memory than this");   \
    extern __shared__ uint4 name[]
#define LOCAL_ADDRESS(pointer) (uint) __cvta_generic_to_shared(pointer)
#define PARAMETERS const __grid_constant__
#define HIDDEN
#define __asm__ asm

// From Hopper on, a kernel is started while the one before it in its stream winds down, which saves
// over a microsecond. Starting it sooner still (`launch_dependents`) spreads its work-groups
// unevenly over the compute units, and lost more often than it won.
#if __CUDA_ARCH__ >= 900
#define AWAIT_EARLIER_KERNELS asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define AWAIT_EARLIER_KERNELS
#endif

// CUDA's own `__global__` expands to the word `global`, which has to vanish.
#undef __global__
#define kernel extern "C" __attribute__((__global__))
#define global
#define local
