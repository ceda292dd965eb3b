/* The contract between the loops, which know no types, and the kernels, which know no loops. */
#ifndef CG_KERNEL_H
#define CG_KERNEL_H

#include "base.h"

/* Three Strassen levels add up to eight blocks into an operand, or a product into eight places. */
enum { CG_MAX_LEVELS = 3, CG_MAX_TERMS = 1 << CG_MAX_LEVELS };

/* Memory that will be needed soon: `rows` runs of `lines` cache lines, `stride` bytes apart. Memory
 * delivers more to several streams than to one, so that is only the first of CG_STREAMS such parts,
 * which lie `apart` bytes from each other and are fetched side by side. */
enum { CG_STREAMS = 4 };
typedef struct {
    const char *start;
    ptrdiff_t lines, stride, rows, apart;
} cg_region;

/* A kernel fetches `rate` lines of each part every `tick` steps along k. Spread so thinly, the
 * misses hide behind the arithmetic; in one burst they would fill the miss queue and stall. */
enum { CG_SHORTEST_TICK = 8, CG_TICK = 64 }; /* a tick is a power of two between these */
typedef struct {
    ptrdiff_t left; /* lines of the run in hand, from `next` on; 0 when all is fetched */
    const char *next;
    ptrdiff_t apart, rate, tick;
    int region_count; /* they are fetched last first */
    cg_region regions[2];
} cg_lookahead;

CG_INLINE void cg_take_next_run(cg_lookahead *ahead) {
    if (!ahead->region_count)
        return;
    cg_region *region = &ahead->regions[ahead->region_count - 1];
    ahead->next = region->start;
    ahead->left = region->lines;
    ahead->apart = region->apart;
    if (--region->rows)
        region->start += region->stride;
    else
        ahead->region_count--;
}

CG_INLINE void cg_look_ahead(cg_lookahead *ahead) {
    const ptrdiff_t lines = cg_min(ahead->rate, ahead->left);
    const char *next = ahead->next, *end = next + lines * CG_LINE;
    const ptrdiff_t apart = ahead->apart;
    do {
#pragma GCC unroll 4
        for (int part = 0; part < CG_STREAMS; part++)
            __builtin_prefetch(next + part * apart, 0, 2);
    } while ((next += CG_LINE) != end);
    ahead->next = end;
    ahead->left -= lines;
    if (!ahead->left)
        cg_take_next_run(ahead);
}

/* What becomes of sums s: c = fma(alpha, s, beta * c), or with `overwrite`, c = fma(alpha, s, beta)
 * without reading c. */
typedef struct {
    cg_scalar alpha, beta;
    bool overwrite;
} cg_update;

/* `count` strips, each the product of `rows` (at most mr) by k words of a and k by `cols` of b.
 *
 * A word is what one lane multiplies at a time: an element, or `group` consecutive ones along k.
 * Each sum is one chain of multiply-adds in order of k, from zero. Strides are in bytes. The
 * columns of b and of c are adjacent, except that those of b jump by `b_panel` at every nr-th.
 * Nothing outside the three matrices is read or written.
 *
 * A dot kernel instead puts its lanes along k, which it counts in elements (words, for bits). The
 * rows of a and the columns of b are contiguous, `b_panel` and `c_col` lie between columns. Where
 * a's elements are narrower than a word, a k short of a vector reads, and ignores, what precedes.
 *
 * A streaming kernel takes any number of rows, and `count` slabs with a k of CG_SLAB or 1.
 * It goes on with the chains at `carry`, which start as zeros, and take `parts` words for each
 * column up to a whole vector. Its other half then updates c from them. */
typedef struct {
    const char *a, *b;
    char *c;
    ptrdiff_t a_row, a_k, b_k, b_panel, c_row, c_col;
    ptrdiff_t rows, cols, k;
    ptrdiff_t count, a_next, b_next, c_next;
    const cg_update *update;
    bool prefetch_c;
    bool b_padded; /* the last panel of b may be read in its whole width */
    bool lone;     /* a strip is all of a tiny result, and may split its sums among more chains */
    char *carry;
    cg_lookahead ahead;
} cg_tiles;

typedef void cg_tiles_fn(cg_tiles *tiles);

/* Memory delivers most to four to eight streams, and six rows of a block fit in registers. */
enum { CG_DOT_COLS = 4, CG_SLAB = 6 };
/* The most rows, and vectors of sums, in a tile or strip that is `lone`. */
enum { CG_LONE_ROWS = 4, CG_LONE_VECTORS = 4 };

/* Whether a dot kernel takes these sums as a list of points, with no lanes to add up. */
enum { CG_POINT_SIDE = 4 };
CG_INLINE bool cg_are_points(cg_type sum, ptrdiff_t cols, ptrdiff_t k) {
    return (sum == CG_F32 || sum == CG_F64) && cols <= CG_POINT_SIDE && k >= 2 &&
           k <= CG_POINT_SIDE;
}

/* The columns and the rows that a dot kernel takes at a time, with so many registers of sums. It
 * reads at most eight streams of a. */
CG_INLINE ptrdiff_t cg_dot_width(ptrdiff_t cols, int parts) {
    const int most = parts == 1 ? CG_DOT_COLS : CG_DOT_COLS - 1;
    return cols <= most ? cols : cg_ceil_div(cols, cg_ceil_div(cols, most));
}

CG_INLINE int cg_dot_rows(ptrdiff_t cols, int parts, int sums) {
    return (int)cg_min(sums / (cg_dot_width(cols, parts) * parts), 8);
}

/* Strassen's seven products: for each, the quadrants of a and of b that add up to its factors, and
 * those of the result that it is added to. They are numbered 1 2 over 3 4. A negative one is
 * subtracted, and 0 is none. */
typedef enum { CG_FACTOR_A, CG_FACTOR_B, CG_PRODUCT } cg_role;
static const int CG_SEVEN[7][3][2] = {
    {{1, 4}, {1, 4}, {1, 4}},  {{3, 4}, {1, 0}, {3, -4}}, {{1, 0}, {2, -4}, {2, 4}},
    {{4, 0}, {3, -1}, {1, 3}}, {{1, 2}, {4, 0}, {-1, 2}}, {{3, -1}, {1, 2}, {4, 0}},
    {{2, -4}, {3, 4}, {1, 0}},
};

/* Evenly spaced pieces of rows. Each starts on a cache line, and has the whole of its last one. */
typedef struct {
    char *data;
    ptrdiff_t apart;
} cg_pieces;

/* `count` signed sums of `terms` pieces each, which lie anywhere. */
typedef struct {
    ptrdiff_t count, terms;
    const ptrdiff_t *offsets; /* those of the first sum, then of the second... */
    const cg_update *updates; /* by term; a gather takes its sign from alpha */
} cg_sums;

/* Strassen's additions, on pieces of `bytes` each. */
typedef struct {
    void (*gather)(cg_pieces to, const char *from, const cg_sums *sums, ptrdiff_t bytes);
    /* Updates every term of each sum from one piece. */
    void (*scatter)(char *to, const cg_sums *sums, cg_pieces from, ptrdiff_t bytes);
    /* With `far`, the stores bypass the caches. */
    void (*split)(cg_pieces seven, cg_pieces four, cg_role role, bool far, ptrdiff_t bytes);
    void (*join)(cg_pieces four, cg_pieces seven, ptrdiff_t bytes);
    /* Makes far stores visible to other threads. */
    void (*end_far_stores)(void);
} cg_additions;

typedef void cg_convert_fn(void *restrict to, const void *restrict from, ptrdiff_t count);
/* Reads rows by cols elements, whose rows are contiguous. */
typedef void cg_rows_fn(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                        ptrdiff_t rows, ptrdiff_t cols);

/* The same, but it returns false, with nothing done, for a shape that is too small for vectors. */
typedef bool cg_transpose_fn(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                             ptrdiff_t rows, ptrdiff_t cols);

/* One instruction set's loops over `count` contiguous elements. Tables are indexed by type. */
typedef struct {
    cg_convert_fn *convert[CG_C64][CG_C64]; /* [from][to]: real types; `to` is never unsigned */
    void (*conjugate[CG_C64])(void *to, const void *from,
                              ptrdiff_t count); /* by a part's type; may be in place */
    cg_transpose_fn *transpose4, *transpose8;   /* by element size */
    cg_convert_fn *alternate4, *alternate8;     /* copy every second element */
    /* Words for the grouped kernels: from two lines of int16, and from rows of bools that run along
     * k or across it. */
    void (*pair_up)(void *restrict to, const void *even, const void *odd, ptrdiff_t count);
    cg_rows_fn *bits_along, *bits_across;
    /* Whether 64 bits, in two halves, share a bit with each of `count` others. */
    bool (*all_meet)(uint32_t low, uint32_t high, const uint32_t *lows, const uint32_t *highs,
                     ptrdiff_t count);
    /* total *= *factor;  total = fma(alpha, x, total), with one alpha or one `each`;  total += x
     */
    void (*scale[CG_TYPE_COUNT])(void *restrict total, const void *factor, ptrdiff_t count);
    void (*fold[CG_TYPE_COUNT])(void *restrict total, const void *x, const void *alpha, bool each,
                                ptrdiff_t count);
    void (*add[CG_C64])(void *restrict total, const void *x, ptrdiff_t count);
    const cg_additions *additions[CG_C64];
    void (*activate[CG_GELU + 1][CG_C64])(void *total, ptrdiff_t count);
    /* A bound on |x| that is at most twice too large; infinity where there is a NaN. */
    double (*magnitude[CG_C64])(const void *x, ptrdiff_t count);
} cg_lines;

typedef enum {
    CG_HAS_AVX2 = 1, /* with FMA and F16C */
    CG_HAS_AVX_VNNI = 2,
    CG_HAS_AVX512 = 4, /* F, BW, DQ and VL */
    CG_HAS_AVX512_VNNI = 8,
    CG_HAS_NEON = 16,
} cg_feature;

typedef struct {
    const char *arithmetic, *variant; /* the first two parts of its name */
    cg_isa isa;
    unsigned features;
    cg_type input; /* a and b are converted to this; CG_BOOL stands for bits */
    cg_type sum;
    int input_bits;   /* integers: exact for inputs that fit in so many bits, sign included */
    bool fused;       /* floats: each multiply-add rounds once */
    int group, word;  /* elements and bytes in a word */
    int lanes, parts; /* words in a vector; registers that one vector of sums takes */
    int mr, nr;
    int dot_sums; /* registers of sums in a dot kernel */
    cg_tiles_fn *tiles, *stream, *end_stream;
    /* Like `tiles`, for any number of rows, a b without panels, and an update that overwrites.
     * May be NULL. */
    cg_tiles_fn *members;
    cg_tiles_fn *const *dots; /* by the type of a, which they convert as they load; may be NULL */
    /* Copies rows of words into panels nr wide. */
    void (*to_panels)(char *to, ptrdiff_t panel_stride, const char *from, ptrdiff_t from_stride,
                      ptrdiff_t rows, ptrdiff_t cols);
    const cg_lines *lines;
} cg_kernel;

/* What a product asks of its kernel. */
typedef struct {
    cg_type sum;
    bool fused;       /* floats: every multiply-add must round once */
    bool boolean;     /* only whether a sum is zero matters */
    bool ungrouped;   /* a word must be one element */
    int input_bits;   /* integers: all of a and b fit in so many, sign included */
    bool sums_fit_32; /* integers: 32-bit sums are exact, or enough */
    ptrdiff_t cols;   /* floats: of a result that might suit the other tile better; or 0 */
} cg_needs;

/* The kernel that the tuning prefers if it serves, else the fastest that does. */
const cg_kernel *cg_find_kernel(const cg_machine *machine, const cg_needs *needs);
int cg_kernel_index(const cg_kernel *kernel);

unsigned cg_cpu_features(void);

#endif
