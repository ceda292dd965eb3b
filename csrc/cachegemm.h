/* The C interface. cffi reads this file too, without its preprocessor lines. */
#ifndef CACHEGEMM_H
#define CACHEGEMM_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    CG_BOOL,
    CG_I8,
    CG_U8,
    CG_I16,
    CG_U16,
    CG_I32,
    CG_U32,
    CG_I64,
    CG_U64,
    CG_F16,
    CG_BF16,
    CG_F32,
    CG_F64,
    CG_C64,
    CG_C128,
    CG_TYPE_COUNT
} cg_type;

typedef enum { CG_PORTABLE, CG_AVX2, CG_AVX512, CG_NEON, CG_ISA_COUNT } cg_isa;
typedef enum { CG_STANDARD, CG_REPRODUCIBLE, CG_FAST } cg_mode;
typedef enum { CG_NO_ACTIVATION, CG_RELU, CG_GELU } cg_activation;
typedef enum { CG_OK, CG_OUT_OF_MEMORY, CG_INTERRUPTED } cg_status;
enum { CG_MAX_AXES = 64, CG_MAX_THREADS = 1024 };

/* Element (i, j) is at data + i * row_stride + j * col_stride, at any alignment. */
typedef struct {
    char *data;
    ptrdiff_t row_stride, col_stride; /* bytes, of any sign */
    cg_type type;
    bool swapped;   /* stored in the other byte order */
    bool conjugate; /* to be conjugated when read */
    /* Only b may have panels. Then every `panel_cols` columns form a matrix as above, these lie
     * `panel_stride` bytes apart, and column 0 is column `panel_phase` of the first. */
    int panel_cols, panel_phase;
    ptrdiff_t panel_stride;
} cg_matrix;

/* One axis of a stack of products: its length, and each matrix's stride along it. */
typedef struct {
    ptrdiff_t size, a, b, out, bias;
} cg_axis;

/* out = activation(alpha * a b + beta * out + bias), where a is m by k and b is k by n.
 *
 * The caller vouches for it: out overlaps neither itself nor an input, and the types are these.
 *   float or complex: sum = scale, one of F32, F64, C64 and C128, as wide as a, b and out
 *   integer or bool out: sum = scale, I32 or I64, as wide as out
 *   integer inputs, float or complex out: sum is I64 or U64, scale as in the first line */
typedef struct {
    ptrdiff_t m, n, k;
    cg_matrix a, b, out;
    cg_matrix bias;   /* m by n; data is NULL for none */
    cg_matrix alpha;  /* m by n; one stride is 0, or else both are and its type is `scale` */
    const void *beta; /* one value of type `scale` */
    cg_type sum, scale;
    cg_activation activation;
    cg_mode mode;
    int threads; /* at most this many; 0 stands for cachegemm_get_num_threads() */
    int axes;
    const cg_axis *stack;
    /* If not NULL, called on the calling thread about every 50 ms; true abandons the product. */
    bool (*interrupted)(void *context);
    void *context;
} cg_problem;

typedef struct {
    ptrdiff_t size, line, ways, shared_by; /* size is 0 where there is no such level */
} cg_cache;

/* Replacements for what the planner derives. 0 keeps the derived value; any other is clamped. */
typedef struct {
    int kernel; /* 1 + the index of a kernel to prefer wherever it is exact */
    ptrdiff_t mc, kc, nc;
    ptrdiff_t padding;      /* 1 + the cache lines added between packed rows and panels */
    ptrdiff_t thread_work;  /* multiply-adds, or their worth in traffic, that a thread must get */
    ptrdiff_t pack_rows;    /* rows of a from which b is packed */
    ptrdiff_t strassen_min; /* a sub-product's side at which one Strassen level breaks even */
} cg_tuning;

typedef struct {
    cg_isa isa; /* one for which cg_isa_available holds */
    cg_cache l1, l2, l3;
    cg_tuning tuning[CG_TYPE_COUNT]; /* by the problem's `sum` */
} cg_machine;

/* Computes the product, in the default floating-point mode, which the caller has set. Only
 * CG_INTERRUPTED leaves out partly written. */
cg_status cg_gemm(const cg_problem *problem, const cg_machine *machine);

/* What cg_gemm would do. Strings are static. */
typedef struct {
    int kernel; /* index, for cg_describe_kernel */
    const char
        *path; /* "scale", "small", "thin" or "blocked", and then "-dot", "-gram" or "-stream" */
    const char *pack_a, *pack_b;
    bool transposed; /* computed as out' = b' a'; the other fields then describe that product */
    ptrdiff_t mr, nr, mc, kc, nc;
    ptrdiff_t a_stride, b_stride; /* elements between packed rows and panels; 0 if not packed */
    ptrdiff_t k_splits;
    int strassen_levels, threads;
    ptrdiff_t workspace; /* bytes */
    double cycles;       /* a rough estimate, over all threads */
} cg_report;

cg_status cg_explain(const cg_problem *problem, const cg_machine *machine, cg_report *report);

/* The values that the planner uses for a large product, once `machine`'s tuning is applied. */
cg_tuning cg_effective_tuning(const cg_machine *machine, cg_type sum);

typedef struct {
    char name[40]; /* like f32_avx2_6x16 */
    cg_isa isa;
    cg_type sum;
    int mr, nr;
    bool available; /* on this CPU */
} cg_kernel_info;

/* Returns false past the last kernel. */
bool cg_describe_kernel(int index, cg_kernel_info *info);
bool cg_isa_available(cg_isa isa);

/* The padding rule: how many bytes apart to put rows of this many bytes. */
ptrdiff_t cg_padded_bytes(const cg_machine *machine, ptrdiff_t bytes);

/* How many times cg_gemm has been called; exact only without concurrent callers. */
size_t cg_products(void);

int cachegemm_get_num_threads(void);
void cachegemm_set_num_threads(int threads);

#endif
