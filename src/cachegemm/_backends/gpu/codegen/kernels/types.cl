// Element types: loading any of them, and arithmetic in the two that a product computes in.
//
// The host defines a code for each type (BOOL, INT8 ... COMPLEX128, in that order), and sets
// SUM_TYPE and SCALE_TYPE to two of them. A function that takes a code folds to one case where the
// code is a constant.
//
// The kernels are in the part of OpenCL C that a header can also make valid CUDA. Each runtime puts
// its own prelude first, which defines the few things that the two spell differently (vectors have
// no swizzles in CUDA, so none are used):
//
//     MAKE(type)                      goes before a vector's (elements) or a struct's {fields}
//     LOCAL_ARRAY                     goes before the declaration of an array in local memory
//     LARGE_LOCAL_ARRAY(name, bytes)  declares one that may pass 48 KiB
//     LOCAL_ADDRESS(pointer)          an address in local memory, as PTX takes it
//     PARAMETERS                      goes before the struct that a kernel takes
//     HIDDEN                          goes before an instruction that only Hopper has
//     AWAIT_EARLIER_KERNELS           comes in every kernel, before it touches global memory

#pragma OPENCL FP_CONTRACT OFF

#define INLINE static inline __attribute__((always_inline))
// An unrolled loop's bound must be a constant where it stands, not only after inlining. Otherwise
// compilers leave the loop, and move the arrays that it indexes from registers to memory.
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define LARGER(x, y) ((x) > (y) ? (x) : (y))
#define IS_INTEGER(type) ((type) < FLOAT16)
#define IS_COMPLEX(type) ((type) >= COMPLEX64)

#if DEVICE_HAS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// `real_t` is one part of a floating scale.
#define IN_DOUBLE (SCALE_TYPE == FLOAT64 || SCALE_TYPE == COMPLEX128)
#if IN_DOUBLE
typedef double real_t;
typedef double2 complex_t;
#else
typedef float real_t;
typedef float2 complex_t;
#endif

// Integers are unsigned here, since only they may wrap. This is a macro, so that a vector's
// length can be pasted on.
#if IS_COMPLEX(SCALE_TYPE)
#define scale_t complex_t
#elif IN_DOUBLE
#define scale_t double
#elif SCALE_TYPE == FLOAT32
#define scale_t float
#elif SCALE_TYPE == INT64
#define scale_t ulong
#else
#define scale_t uint
#endif

#if SUM_TYPE == INT64 || SUM_TYPE == UINT64
typedef ulong sum_t;
typedef ulong2 vector_t;
#elif IS_INTEGER(SUM_TYPE)
typedef uint sum_t;
typedef uint4 vector_t;
#elif IN_DOUBLE
typedef scale_t sum_t;
typedef double2 vector_t;
#else
typedef scale_t sum_t;
typedef float4 vector_t;
#endif

// A chunk is the 16 bytes that one load or store moves.
#if SUM_TYPE == COMPLEX128
#define CHUNK 1
#elif SUM_TYPE == INT64 || SUM_TYPE == UINT64 || SUM_TYPE == FLOAT64 || SUM_TYPE == COMPLEX64
#define CHUNK 2
#else
#define CHUNK 4
#endif
typedef union {
    vector_t whole;
    sum_t at[CHUNK];
} Chunk;

typedef global const uchar *Source;
typedef global uchar *Target;

// Where the elements of a stack of matrices lie in a buffer, counted in elements.
typedef struct {
    long offset, member, row, column;
} Layout;

INLINE long index_of(Layout layout, int member, int row, int column) {
    return layout.offset + member * layout.member + row * layout.row + column * layout.column;
}

INLINE long load_integer(Source data, int type, long index) {
    switch (type) {
    case BOOL: return data[index] != 0;
    case INT8: return ((global const signed char *)data)[index];
    case UINT8: return data[index];
    case INT16: return ((global const short *)data)[index];
    case UINT16: return ((global const ushort *)data)[index];
    case INT32: return ((global const int *)data)[index];
    case UINT32: return ((global const uint *)data)[index];
    default: return ((global const long *)data)[index];
    }
}

INLINE real_t load_real(Source data, int type, long index) {
    switch (type) {
    case FLOAT16: return vload_half(index, (global const half *)data);
    case BFLOAT16: return as_float((uint)((global const ushort *)data)[index] << 16);
    case FLOAT32: return ((global const float *)data)[index];
#if DEVICE_HAS_DOUBLE
    case FLOAT64: return ((global const double *)data)[index];
#endif
    case UINT64: return ((global const ulong *)data)[index];
    default: return load_integer(data, type, index);
    }
}

INLINE scale_t load_scale(Source data, int type, long index) {
#if IS_INTEGER(SCALE_TYPE)
    return load_integer(data, type, index);
#elif IS_COMPLEX(SCALE_TYPE)
    if (!IS_COMPLEX(type))
        return MAKE(complex_t)(load_real(data, type, index), 0);
    const int part = type == COMPLEX64 ? FLOAT32 : FLOAT64;
    const real_t real = load_real(data, part, 2 * index);
    return MAKE(complex_t)(real, load_real(data, part, 2 * index + 1));
#else
    return load_real(data, type, index);
#endif
}

INLINE sum_t load_sum(Source data, int type, long index) {
#if IS_INTEGER(SUM_TYPE)
    return load_integer(data, type, index);
#else
    return load_scale(data, type, index);
#endif
}

INLINE ushort half_bits(real_t value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}

INLINE ushort bfloat16_bits(real_t value) {
    const float near = value;
    uint bits = as_uint(near);
    // From float64, go by the odd one of the two nearest floats, so that a tie stays a true tie.
    if (near != value)
        bits = (bits - (fabs(near) > fabs(value))) | 1;
    return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A run is a sum of products under way. A complex one keeps four real chains, which makes
// `a.T @ a` exactly symmetric, and is what mode "reproducible" prescribes.
#if IS_COMPLEX(SUM_TYPE)
typedef struct {
    real_t rr, ii, ri, ir;
} run_t;

INLINE run_t empty_run(void) {
    return MAKE(run_t){0, 0, 0, 0};
}

INLINE run_t extend(run_t run, sum_t a, sum_t b) {
    return MAKE(run_t){fma(a.x, b.x, run.rr), fma(a.y, b.y, run.ii), fma(a.x, b.y, run.ri),
                   fma(a.y, b.x, run.ir)};
}

INLINE sum_t value_of(run_t run) {
    return MAKE(sum_t)(run.rr - run.ii, run.ri + run.ir);
}

INLINE sum_t conjugate_if(bool wanted, sum_t value) {
    return MAKE(sum_t)(value.x, wanted ? -value.y : value.y);
}
#else
typedef sum_t run_t;

INLINE run_t empty_run(void) {
    return 0;
}

INLINE run_t extend(run_t run, sum_t a, sum_t b) {
#if IS_INTEGER(SUM_TYPE)
    return run + a * b;
#else
    return fma(a, b, run);
#endif
}

INLINE sum_t value_of(run_t run) {
    return run;
}

INLINE sum_t conjugate_if(bool wanted, sum_t value) {
    return value;
}
#endif
