/* libcachegemm: matrix products of any numeric type and layout. For C99 and C++11, or later.
 *
 * The library also exports BLAS's gemm, gemv, syrk, herk and gemmt, which <cblas.h> declares.
 * Every function may be called from several threads at once, and after a fork.
 *
 * Later releases keep what is here. They may add functions, constants, and fields at the end of
 * cachegemm_options. */
#ifndef CACHEGEMM_H
#define CACHEGEMM_H

#include <stddef.h>

#define CACHEGEMM_VERSION "0.3.0"

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* After an error, nothing has been written, not even a handle. */
typedef enum {
    CACHEGEMM_OK = 0,
    CACHEGEMM_NO_MEMORY = 1,
    CACHEGEMM_NULL_POINTER = 2,
    CACHEGEMM_BAD_SHAPE = 3,  /* a size is negative, or does not fit the other matrices */
    CACHEGEMM_BAD_TYPE = 4,   /* unknown, or not allowed beside the other types */
    CACHEGEMM_BAD_OPTION = 5, /* size, activation, mode, threads or stack */
    CACHEGEMM_BAD_FACTOR = 6, /* a value of alpha, alphas or beta */
    CACHEGEMM_OVERLAP = 7,    /* out overlaps itself, as in a stack without a stack_stride */
    CACHEGEMM_NOT_REPRODUCIBLE = 8,
    CACHEGEMM_BAD_QUANTISATION = 9
} cachegemm_status;

/* A bool is one byte, and a complex number is its real part followed by its imaginary part. */
typedef enum {
    CACHEGEMM_BOOL = 1,
    CACHEGEMM_INT8 = 2,
    CACHEGEMM_UINT8 = 3,
    CACHEGEMM_INT16 = 4,
    CACHEGEMM_UINT16 = 5,
    CACHEGEMM_INT32 = 6,
    CACHEGEMM_UINT32 = 7,
    CACHEGEMM_INT64 = 8,
    CACHEGEMM_UINT64 = 9,
    CACHEGEMM_FLOAT16 = 10,
    CACHEGEMM_BFLOAT16 = 11,
    CACHEGEMM_FLOAT32 = 12,
    CACHEGEMM_FLOAT64 = 13,
    CACHEGEMM_COMPLEX64 = 14,
    CACHEGEMM_COMPLEX128 = 15
} cachegemm_type;

typedef enum {
    CACHEGEMM_DEFAULT_MODE = 0, /* whichever cachegemm_get_mode returns */
    CACHEGEMM_STANDARD = 1,
    CACHEGEMM_REPRODUCIBLE = 2, /* the same bits on every machine, for any threads and layout */
    /* Less accurate: large products may use Strassen's method, and with quantised weights a is
     * rounded to 8 bits, in groups of 32. */
    CACHEGEMM_FAST = 3,
    /* A row of the result has the same bits alone and in any batch or stack, for any threads. */
    CACHEGEMM_BATCH_INVARIANT = 4
} cachegemm_mode;

/* These need a real float result. CACHEGEMM_REPRODUCIBLE allows only the first two. */
typedef enum {
    CACHEGEMM_NO_ACTIVATION = 0,
    CACHEGEMM_RELU = 1,
    CACHEGEMM_GELU = 2,
    CACHEGEMM_GELU_TANH = 3,
    CACHEGEMM_SILU = 4,
    CACHEGEMM_SIGMOID = 5,
    CACHEGEMM_TANH = 6
} cachegemm_activation;

/* A view of memory that the caller owns. Strides are in bytes, of any sign and alignment: element
 * (i, j) of a stack's matrix s lies at data + s * stack_stride + i * row_stride + j * col_stride.
 */
typedef struct {
    const void *data; /* written to only where the matrix is `out` */
    cachegemm_type type;
    int conjugate; /* if not 0, an input is conjugated as it is read */
    ptrdiff_t rows, cols;
    ptrdiff_t row_stride, col_stride;
    ptrdiff_t stack_stride; /* with 0, all products of a stack share this matrix */
} cachegemm_matrix;

/* A matrix whose rows follow each other without gaps, and the view of a matrix's transpose. */
cachegemm_matrix cachegemm_row_major(const void *data, cachegemm_type type, ptrdiff_t rows,
                                     ptrdiff_t cols);
cachegemm_matrix cachegemm_transposed(cachegemm_matrix matrix);

/* Start from CACHEGEMM_DEFAULT_OPTIONS, and set what differs. */
typedef struct {
    size_t size; /* of this struct, as the caller was compiled */
    /* The real and the imaginary part. For a real result the latter is 0. For an integer one they
     * are whole numbers, and for a bool one 0 or 1. They may not overflow the type of the sums. */
    double alpha[2], beta[2];
    /* Each is NULL, or has 1 or m rows and 1 or n columns, which are repeated to fill the result.
     * `alphas` takes the place of `alpha`, and may have any type if `alpha` could have its values.
     * `bias` is not bool, and of no higher kind than out; but whole floats serve as integers. */
    const cachegemm_matrix *alphas, *bias;
    cachegemm_activation activation;
    cachegemm_mode mode;
    ptrdiff_t threads; /* at most so many; 0 stands for cachegemm_get_num_threads() */
    ptrdiff_t stack;   /* the number of products */
} cachegemm_options;

/* clang-format off */
#define CACHEGEMM_DEFAULT_OPTIONS                                                                  \
    {sizeof(cachegemm_options), {1, 0}, {0, 0}, NULL, NULL, CACHEGEMM_NO_ACTIVATION,               \
     CACHEGEMM_DEFAULT_MODE, 0, 1}
/* clang-format on */

/* out = activation(alpha * a b + beta * out + bias), where a is m by k and b is k by n.
 *
 * The types may be mixed. Their kinds rise from bool through integer and float to complex, and
 * out's may not be lower than a's or b's. An integer out has at least their bits, of either sign.
 * Floats are summed in the widest of the three types and float32. Integer sums are exact, and wrap
 * around as out does.
 *
 * With a beta of 0, out is not read. An input that shares memory with out is copied first; disjoint
 * blocks of one array are not. `options` may be NULL. */
cachegemm_status cachegemm_gemm(const cachegemm_matrix *a, const cachegemm_matrix *b,
                                const cachegemm_matrix *out, const cachegemm_options *options);

/* A copy of b in the layout that the kernels read fastest. Threads may share it. */
typedef struct cachegemm_packed cachegemm_packed;

/* Stores one matrix b as `type`, which has to be one that out could have in a product with b.
 * A float that is too large for it becomes infinite. */
cachegemm_status cachegemm_pack(const cachegemm_matrix *b, cachegemm_type type,
                                cachegemm_packed **packed);
/* Stores the float32 matrix w[p][j] = fma(scale[p / group][j], q[p][j], offset[p / group][j]) in
 * 4 or 8 `bits` an element. q is k by n, and int8 or uint8; for 4 bits its values lie in -8 to 7
 * or 0 to 15. `group` is 16, a multiple of 32, or 0 for whole columns. `scale` and `offset` are
 * real, and ceil(k / group) by n. `offset` may be NULL. See also CACHEGEMM_FAST. */
cachegemm_status cachegemm_pack_quantised(const cachegemm_matrix *q, int bits, ptrdiff_t group,
                                          const cachegemm_matrix *scale,
                                          const cachegemm_matrix *offset,
                                          cachegemm_packed **packed);
/* As cachegemm_gemm. */
cachegemm_status cachegemm_gemm_packed(const cachegemm_matrix *a, const cachegemm_packed *b,
                                       const cachegemm_matrix *out,
                                       const cachegemm_options *options);
/* Takes NULL too. */
void cachegemm_free_packed(cachegemm_packed *packed);

/* Settings for the whole process, BLAS's routines included. The thread count is kept within 1 to
 * 1024. It starts from CACHEGEMM_NUM_THREADS, else OPENBLAS_NUM_THREADS, MKL_NUM_THREADS and their
 * kin, else OMP_NUM_THREADS, else the usable cores. BLAS's routines also keep to a lower count that
 * the program gives its own BLAS later. The mode starts from CACHEGEMM_MODE, and
 * CACHEGEMM_DEFAULT_MODE returns it to that. */
int cachegemm_get_num_threads(void);
void cachegemm_set_num_threads(int threads);
cachegemm_mode cachegemm_get_mode(void);
cachegemm_status cachegemm_set_mode(cachegemm_mode mode);

/* These return static strings. */
const char *cachegemm_status_text(cachegemm_status status);
const char *cachegemm_isa(void);     /* the kernels' instruction set, such as "avx2" */
const char *cachegemm_version(void); /* of the library that was loaded */

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
