/* Remembers the kernel calls of lone small products, since a plan takes longer than they do.
 *
 * A caller has a table, and a key that says all that its plans depend on. Threads share the table,
 * and none waits for it: an entry's version is odd while it is being written, and a reader that
 * sees the version change makes its own plan. */
#ifndef CG_DRIVERS_PLAN_CACHE_H
#define CG_DRIVERS_PLAN_CACHE_H

#include <stdatomic.h>

#include "drivers/strips.h"
#include "kernels/loops.h"

enum { CG_PLAN_CACHE_BITS = 8, CG_MOST_KEY_WORDS = 8 };

/* What a cached plan passes through buffers on the call stack, each of them one cg_piece. */
enum {
    CG_COPIES_A = 1,
    CG_COPIES_B = 2,
    CG_COPIES_B_BY_COLUMNS = 4,
    CG_COPIES_SUMS = 8, /* which are then plain, and dense */
};

/* A product that the kernel takes in one run, with no operand converted. */
typedef struct {
    cg_tiles_fn *kernel; /* NULL if the product is not of that kind */
    ptrdiff_t rows, mr, whole_strips;
    bool transposed;
    unsigned char copies, type;
    uint64_t a_source, b_source; /* for a copy: the operand's own two strides, in 32 bits each */
    cg_tiles tiles;
} cg_cached_plan;

/* clang-format off */
#define CG_CACHED_FIELDS(F)                                                                         \
    F(kernel, cg_tiles_fn *, kernel) F(rows, ptrdiff_t, rows) F(mr, ptrdiff_t, mr)                 \
    F(whole_strips, ptrdiff_t, whole_strips) F(transposed, bool, transposed)                       \
    F(copies, unsigned char, copies) F(type, unsigned char, type)                                  \
    F(a_source, uint64_t, a_source) F(b_source, uint64_t, b_source)                                \
    F(lone, bool, tiles.lone) F(cols, ptrdiff_t, tiles.cols)                                       \
    F(k, ptrdiff_t, tiles.k) F(a_row, ptrdiff_t, tiles.a_row) F(a_k, ptrdiff_t, tiles.a_k)         \
    F(b_k, ptrdiff_t, tiles.b_k) F(b_panel, ptrdiff_t, tiles.b_panel)                              \
    F(c_row, ptrdiff_t, tiles.c_row) F(c_col, ptrdiff_t, tiles.c_col)
/* clang-format on */

#define CG_DECLARED(name, type, place) _Atomic(type) name;
typedef struct {
    _Alignas(CG_LINE) atomic_size_t version;
    _Atomic uint64_t key[CG_MOST_KEY_WORDS];
    CG_CACHED_FIELDS(CG_DECLARED)
} cg_plan_entry;
typedef cg_plan_entry cg_plan_cache[1 << CG_PLAN_CACHE_BITS];

/* The first two words of a key should hold what varies most, and the first may not be 0. */
CG_INLINE size_t cg_place_in_cache(const uint64_t *key) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    return (key[0] * golden_ratio + key[1]) * golden_ratio >> (64 - CG_PLAN_CACHE_BITS);
}

CG_INLINE cg_plan_entry *cg_entry_for(cg_plan_cache table, const uint64_t *key) {
    return &table[cg_place_in_cache(key)];
}

CG_INLINE bool cg_recall(const cg_plan_entry *e, const uint64_t *key, const int words,
                         cg_cached_plan *to) {
    const size_t version = atomic_load_explicit(&e->version, memory_order_acquire);
    uint64_t differences = version & 1;
#pragma GCC unroll 8
    for (int i = 0; i < words; i++)
        differences |= atomic_load_explicit(&e->key[i], memory_order_acquire) ^ key[i];
#define CG_LOADED(name, type, place)                                                               \
    to->place = atomic_load_explicit(&e->name, memory_order_acquire);
    CG_CACHED_FIELDS(CG_LOADED)
    return !differences && atomic_load_explicit(&e->version, memory_order_relaxed) == version;
}

/* Plans p, and remembers it under this key. Returns false, with neither done, if the call stack has
 * no room for that. */
bool cg_cache_plan(cg_plan_entry *e, const uint64_t *key, int words, const cg_problem *p,
                   const cg_machine *machine, cg_cached_plan *to);

/* Larger products are not worth a place in a table. */
CG_INLINE bool cg_is_worth_caching(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k) {
    return (size_t)((m - 1) | (n - 1) | (k - 1)) < 1 << 15 && m * n * k <= 1 << 21;
}

/* The sides of such a product, in the upper 48 bits of a word. */
CG_INLINE uint64_t cg_sides_key(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k) {
    return (uint64_t)m << 48 | (uint64_t)n << 32 | (uint64_t)k << 16;
}

CG_INLINE void cg_run_cached_plan(cg_cached_plan *r, const void *a, const void *b, void *c,
                                  const cg_update *update) {
    cg_tiles *t = &r->tiles;
    t->a = r->transposed ? b : a;
    t->b = r->transposed ? a : b;
    t->c = c;
    t->a_next = r->mr * t->a_row;
    t->c_next = r->mr * t->c_row;
    t->b_next = t->ahead.left = 0;
    t->update = update;
    t->prefetch_c = t->b_padded = false;
    for (ptrdiff_t left = r->rows, whole = r->whole_strips;; whole = 0) {
        t->count = whole ? whole : 1;
        t->rows = whole ? r->mr : cg_edge_strip(left, r->mr);
        r->kernel(t);
        const ptrdiff_t done = t->count * t->rows;
        left -= done;
        if (!left)
            return;
        t->a += done * t->a_row;
        t->c += done * t->c_row;
    }
}

/* The same for a plan that copies an operand. Returns false, with nothing done, if the call stack
 * has no room for that. */
bool cg_run_with_copies(cg_cached_plan *r, const void *a, const void *b, void *c,
                        const cg_update *update, const cg_loops *loops);

/* Computes the product if it is of this kind, and returns whether it was. */
bool cg_try_cached_plan(const cg_problem *p, const cg_machine *machine);

#endif
