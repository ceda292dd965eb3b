/* The classic steps from a triple loop towards a fast product, written to be read. */
#include <string.h>

#include "lab.h"

/* SIMD is a later step of the ladder, so GCC must not take it early. Clang has no such switch for a
   file: there the tile of cg_lab_packed may get 16-byte vectors. */
#if !defined(__clang__)
#pragma GCC optimize("no-tree-vectorize", "no-loop-interchange")
#endif

enum { TILE = 4 }; /* the side of the register tile in cg_lab_packed */

static size_t smaller(size_t x, size_t y) {
    return x < y ? x : y;
}

static void clear(const cg_lab_product *x) {
    for (size_t i = 0; i < x->m; i++)
        memset(x->c + i * x->ldc, 0, x->n * sizeof(float));
}

static float dot(const float *row, const float *column, size_t step, size_t length) {
    float sum = 0;
    for (size_t p = 0; p < length; p++)
        sum += row[p] * column[p * step];
    return sum;
}

/* Where b is to be found: element (p, j) is at data[p * down + j * across]. */
typedef struct {
    const float *data;
    size_t down, across;
} right_operand;

/* Walking down a column of b uses one float of each cache line that it fetches. With `scratch`, b
   is transposed first, and the walk uses whole lines. */
static right_operand prepare(const cg_lab_product *x, float *scratch) {
    if (!scratch)
        return (right_operand){x->b, x->ldb, 1};
    for (size_t p = 0; p < x->k; p++)
        for (size_t j = 0; j < x->n; j++)
            scratch[j * x->k + p] = x->b[p * x->ldb + j];
    return (right_operand){scratch, 1, x->k};
}

void cg_lab_plain(const cg_lab_product *x, float *scratch) {
    const right_operand b = prepare(x, scratch);
    for (size_t i = 0; i < x->m; i++)
        for (size_t j = 0; j < x->n; j++)
            x->c[i * x->ldc + j] = dot(x->a + i * x->lda, b.data + j * b.across, b.down, x->k);
}

/* One block of b serves every row of a. It stays in the cache only if its rows fall in different
   sets, which is up to the leading dimension. */
void cg_lab_blocked(const cg_lab_product *x, size_t block, float *scratch) {
    const right_operand b = prepare(x, scratch);
    clear(x);
    for (size_t p = 0; p < x->k; p += block) {
        const size_t depth = smaller(block, x->k - p);
        for (size_t left = 0; left < x->n; left += block) {
            const size_t right = smaller(left + block, x->n);
            for (size_t i = 0; i < x->m; i++)
                for (size_t j = left; j < right; j++)
                    x->c[i * x->ldc + j] += dot(x->a + i * x->lda + p,
                                                b.data + p * b.down + j * b.across, b.down, depth);
        }
    }
}

/* Copies `width` rows of a, or columns of b, into panels of TILE, in the order in which `tile`
   reads them. Zeros fill the last panel. */
static void pack(float *panels, const float *source, size_t width, size_t across, size_t depth,
                 size_t along) {
    for (size_t first = 0; first < width; first += TILE)
        for (size_t p = 0; p < depth; p++)
            for (size_t i = first; i < first + TILE; i++)
                *panels++ = i < width ? source[i * across + p * along] : 0;
}

/* Adds the product of two panels to c. Each value that it loads serves TILE multiply-adds. */
static void tile(const float *a, const float *b, size_t depth, float *c, size_t ldc, size_t rows,
                 size_t columns) {
    float sums[TILE][TILE] = {{0}};
    for (size_t p = 0; p < depth; p++, a += TILE, b += TILE) {
#pragma GCC unroll 16 /* which lets the sums live in registers */
        for (size_t at = 0; at < (size_t)TILE * TILE; at++)
            sums[at / TILE][at % TILE] += a[at / TILE] * b[at % TILE];
    }
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            c[i * ldc + j] += sums[i][j];
}

/* Blocks are copied to contiguous panels, so the leading dimensions stop mattering. */
void cg_lab_packed(const cg_lab_product *x, size_t block, float *scratch) {
    float *a = scratch, *b = scratch + TILE * block;
    clear(x);
    for (size_t p = 0; p < x->k; p += block) {
        const size_t depth = smaller(block, x->k - p);
        for (size_t left = 0; left < x->n; left += block) {
            const size_t width = smaller(block, x->n - left);
            pack(b, x->b + p * x->ldb + left, width, 1, depth, x->ldb);
            for (size_t i = 0; i < x->m; i += TILE) {
                const size_t rows = smaller(TILE, x->m - i);
                pack(a, x->a + i * x->lda + p, rows, x->lda, depth, 1);
                for (size_t j = 0; j < width; j += TILE)
                    tile(a, b + j * depth, depth, x->c + i * x->ldc + left + j, x->ldc, rows,
                         smaller(TILE, width - j));
            }
        }
    }
}
