/* The kernels of mode "fast" for the real ARITHMETIC, and for its COMPLEX one.
 *
 * A product leaves a core's adders idle. Winograd's identity trades a multiplication for additions:
 *
 *   a0 b0 + a1 b1 = (a0 + b1) (b0 + a1) - a0 a1 - b0 b1
 *                 = (a0 - b1) (b0 - a1) + a0 a1 + b0 b1
 *
 * The last two terms belong to a row or a column alone, so packing adds them up. Pairs of terms
 * take the two forms in turn, which keeps those sums small where all values have one sign. Each
 * pair is followed by PLAIN_STEPS ordinary multiply-adds, to balance the two kinds of unit.
 *
 * A complex line is held as three real planes: its real parts, the sums of its parts, and its
 * imaginary parts. Their three products rr, ss and ii give rr - ii, and ss - rr - ii.
 *
 * A tile whose lines fail the rule of core/fullness.h takes plain steps on the same packed data. */
#include "winograd.h"

#define W(name) CG_PASTE(X(winograd), name)
#define VEC X(vec)
#define REAL_BYTES ((ptrdiff_t)X(word))
#define LANES (VECTOR_BYTES / X(word))
#define NR (VECTORS * LANES)
#define STORE(to, value) (*(X(any_vec) *)(to) = (value))
#define FMA(a, b, sum) X(madd)(a, b, sum, 0)

/* These two take the first `count` lanes, which may be none, or more than there are. */
CG_INLINE VEC W(load)(const char *from, ptrdiff_t count) {
    if (count >= LANES)
        return LOAD(from);
    return count > 0 ? (VEC)load_part(from, count * REAL_BYTES) : (VEC){0};
}

CG_INLINE void W(store)(char *to, VEC value, ptrdiff_t count) {
    if (count >= LANES)
        STORE(to, value);
    else if (count > 0)
        store_part(to, (ints)value, count * REAL_BYTES);
}

#include "winograd_packing.inc"

typedef VEC W(sums)[ROWS][VECTORS];

/* The steps use every register, and gcc would spill some, fold loads into additions, or move sums
 * about. Each of those costs a tenth of the speed, so the instructions are written out. */
#ifdef SCHEDULED
CG_INLINE VEC W(spread)(const char *a) {
    VEC x;
    __asm__ volatile("vbroadcasts" SUFFIX " %1, %0" : "=v"(x) : "m"(*(const X(lane) *)a));
    return x;
}

CG_INLINE VEC W(row)(const char *b) {
    VEC x;
    __asm__ volatile("vmovup" SUFFIX " %1, %0" : "=v"(x) : "m"(*(const X(any_vec) *)b));
    return x;
}

CG_INLINE VEC W(combined)(VEC x, VEC y, const bool subtracts) {
    VEC z;
    if (subtracts)
        __asm__ volatile("vsubp" SUFFIX " %2, %1, %0" : "=v"(z) : "v"(x), "v"(y));
    else
        __asm__ volatile("vaddp" SUFFIX " %2, %1, %0" : "=v"(z) : "v"(x), "v"(y));
    return z;
}

CG_INLINE void W(add_product)(VEC *sum, VEC x, VEC y) {
    __asm__ volatile("vfmadd231p" SUFFIX " %1, %2, %0" : "+v"(*sum) : "v"(x), "v"(y));
}
#else
CG_INLINE VEC W(spread)(const char *a) {
    return X(spread)(a, 0);
}

CG_INLINE VEC W(row)(const char *b) {
    return LOAD(b);
}

CG_INLINE VEC W(combined)(VEC x, VEC y, const bool subtracts) {
    return subtracts ? x - y : x + y;
}

CG_INLINE void W(add_product)(VEC *sum, VEC x, VEC y) {
    *sum = FMA(x, y, *sum);
}
#endif

CG_INLINE void W(plain_step)(const int vectors, W(sums) sum, const char *const a[ROWS],
                             ptrdiff_t at, const char *b, const VEC *a_back, const VEC *b_back) {
    VEC row[VECTORS];
    EACH (v, vectors) {
        row[v] = W(row)(b + v * VECTOR_BYTES);
        row[v] = b_back ? row[v] * b_back[v] : row[v];
    }
    EACH (i, ROWS) {
        VEC x = W(spread)(a[i] + at);
        x = a_back ? x * a_back[i] : x;
        EACH (v, vectors)
            W(add_product)(&sum[i][v], x, row[v]);
    }
}

CG_INLINE void W(pair_step)(const int vectors, W(sums) sum, const char *const a[ROWS], ptrdiff_t at,
                            const char *b, const bool subtracts) {
    VEC b0[VECTORS], b1[VECTORS];
    EACH (v, vectors) {
        b0[v] = W(row)(b + v * VECTOR_BYTES);
        b1[v] = W(row)(b + PANEL_BYTES + v * VECTOR_BYTES);
    }
    EACH (i, ROWS) {
        const VEC a0 = W(spread)(a[i] + at), a1 = W(spread)(a[i] + at + REAL_BYTES);
        EACH (v, vectors) {
            const VEC x = W(combined)(a0, b1[v], subtracts), y = W(combined)(b0[v], a1, subtracts);
            W(add_product)(&sum[i][v], x, y);
        }
    }
}

/* Multiplies a plane of the strip by one of the panel. */
CG_INLINE void W(multiply)(const method how, const int vectors, W(sums) sum, cg_tiles *restrict t,
                           const strip *s, const panel *p, int a_plane, int b_plane) {
    const char *a[ROWS], *b = p->data + b_plane * p->k * PANEL_BYTES;
    VEC a_back[ROWS], b_back[VECTORS];
    if (t->ahead.left)
        cg_look_ahead(&t->ahead);
    EACH (i, ROWS) {
        const char *side = s->side + s->offsets[i];
        a[i] = s->data + s->offsets[i] + a_plane * p->k * REAL_BYTES;
        a_back[i] = X(spread)(side + BACK * REAL_BYTES, 0);
        EACH (v, VECTORS) {
            const char *own = p->side + v * VECTOR_BYTES;
            b_back[v] = LOAD(own + BACK * PANEL_BYTES);
            sum[i][v] = how != IN_PAIRS || v >= vectors
                            ? (VEC){0}
                            : X(spread)(side + (START + a_plane) * REAL_BYTES, 0) +
                                  LOAD(own + (START + b_plane) * PANEL_BYTES);
        }
    }
    for (const char *end = b + p->paired * PANEL_BYTES; how != UNSCALED && b != end;) {
        EACH (step, PERIOD) {
            const char *y = b + step * PANEL_BYTES;
            EACH (line, PANEL_BYTES / CG_LINE)
                __builtin_prefetch(y + LEAD * PANEL_BYTES + line * CG_LINE, 0, 3);
            if (how != IN_PAIRS || step % (PERIOD / 2) >= 2)
                W(plain_step)(vectors, sum, a, step * REAL_BYTES, y, NULL, NULL);
            else if (step % (PERIOD / 2) == 0)
                W(pair_step)(vectors, sum, a, step * REAL_BYTES, y, step > 0);
        }
        EACH (i, ROWS)
            NEXT_ROW(a[i], PERIOD * REAL_BYTES);
        b += PERIOD * PANEL_BYTES;
    }
    const ptrdiff_t left = p->k - (how == UNSCALED ? 0 : p->paired);
    for (ptrdiff_t step = 0; step < left; step++, b += PANEL_BYTES)
        W(plain_step)(vectors, sum, a, step * REAL_BYTES, b, how == UNSCALED ? a_back : NULL,
                      how == UNSCALED ? b_back : NULL);
}

/* The same, for sums that then wait in memory. */
CG_INLINE void W(multiply_into)(const method how, const int vectors, W(sums) to,
                                cg_tiles *restrict t, const strip *s, const panel *p, int a_plane,
                                int b_plane) {
    W(sums) sum;
    W(multiply)(how, vectors, sum, t, s, p, a_plane, b_plane);
    EACH (i, ROWS)
        EACH (v, VECTORS)
            to[i][v] = sum[i][v];
}

/* One function for each, so that gcc allocates registers for each alone. */
#define MULTIPLY(name, how, vectors)                                                               \
    CG_NOINLINE void W(name)(W(sums) to, cg_tiles * t, const strip *s, const panel *p,             \
                             int a_plane, int b_plane) {                                           \
        const strip rows = *s;                                                                     \
        W(multiply_into)(how, vectors, to, t, &rows, p, a_plane, b_plane);                         \
    }
MULTIPLY(in_pairs, IN_PAIRS, VECTORS)
MULTIPLY(plainly, PLAINLY, VECTORS)
MULTIPLY(unscaled, UNSCALED, VECTORS)
#if VECTORS > 2 /* with one vector, the sums would wait for each other */
MULTIPLY(half_in_pairs, IN_PAIRS, VECTORS / 2)
#endif

CG_INLINE void W(product)(method how, W(sums) to, cg_tiles *t, const strip *s, const panel *p,
                          int a_plane, int b_plane) {
#if VECTORS > 2
    if (how == IN_PAIRS && 2 * p->cols <= NR) {
        W(half_in_pairs)(to, t, s, p, a_plane, b_plane);
        return;
    }
#endif
    (how == IN_PAIRS  ? W(in_pairs)
     : how == PLAINLY ? W(plainly)
                      : W(unscaled))(to, t, s, p, a_plane, b_plane);
}

CG_INLINE X(lane) W(least_fullness)(const strip *s) {
    X(lane) least = 1;
    EACH (i, ROWS) {
        const X(lane) own = ((const X(lane) *)(s->side + s->offsets[i]))[FULLNESS];
        least = own < least ? own : least;
    }
    return least;
}

CG_INLINE method W(method_for)(X(lane) of_a, const panel *p) {
    const X(lane) both = of_a + *(const X(lane) *)(p->side + FULLNESS * PANEL_BYTES);
    return both >= (X(lane))(1 + CG_WINOGRAD_OVERLAP) ? IN_PAIRS : both >= 0 ? PLAINLY : UNSCALED;
}

/* Undoes the scaling, one factor at a time, since their product could vanish. */
CG_INLINE VEC W(scaled_back)(method how, VEC sum, const strip *s, int i, const panel *p, int v) {
    if (how == UNSCALED)
        return sum;
    return sum * LOAD(p->side + BACK * PANEL_BYTES + v * VECTOR_BYTES) *
           X(spread)(s->side + s->offsets[i] + BACK * REAL_BYTES, 0);
}

/* As in tile_body.inc, all loads come before the first store. */
CG_INLINE void W(update)(const int parts, VEC sum[ROWS][2 * VECTORS], const cg_tiles *t, char *c) {
    const VEC alpha = SCALAR(t->update->alpha), beta = SCALAR(t->update->beta);
    const ptrdiff_t c_row = t->c_row;
    if (t->update->overwrite) {
        EACH (i, ROWS)
            EACH (v, parts * VECTORS)
                sum[i][v] = FMA(alpha, sum[i][v], beta);
    } else {
        const char *row = c;
        EACH (i, ROWS) {
            EACH (v, parts * VECTORS)
                sum[i][v] = FMA(alpha, sum[i][v], beta * LOAD(row + v * VECTOR_BYTES));
            NEXT_ROW(row, c_row);
        }
    }
    EACH (i, ROWS) {
        EACH (v, parts * VECTORS)
            STORE(c + v * VECTOR_BYTES, sum[i][v]);
        NEXT_ROW(c, c_row);
    }
}

CG_NOINLINE void W(update_edge)(int parts, const VEC *sum, const cg_tiles *t, char *c,
                                ptrdiff_t count) {
    const VEC alpha = SCALAR(t->update->alpha), beta = SCALAR(t->update->beta);
    for (ptrdiff_t i = 0; i < t->rows; i++, c += t->c_row, sum += parts * VECTORS)
        for (ptrdiff_t v = 0, left = count; left > 0; v++, left -= LANES) {
            char *to = c + v * VECTOR_BYTES;
            const VEC kept = t->update->overwrite ? beta : beta * W(load)(to, left);
            W(store)(to, FMA(alpha, sum[v], kept), left);
        }
}

/* `parts` is 1 for a real product, and 2 for a complex one. A `usual` tile is whole and takes
 * pairs. The loop over its terms fills nearly all of the core's slots, so any other instruction
 * shows. */
CG_INLINE void W(tile)(const int parts, const bool usual, const method how, cg_tiles *restrict t,
                       const strip *s, const panel *p, char *c) {
    W(sums) products[PLANES], only, ir;
    VEC(*rr)[VECTORS] = parts == 1 ? only : products[REAL_PLANE];
    VEC(*ss)[VECTORS] = products[SUM_PLANE], (*ii)[VECTORS] = products[IMAGINARY_PLANE];
    if (t->prefetch_c) {
        const char *row = c;
        EACH (i, ROWS) {
            prefetch_row(row, parts * PANEL_BYTES);
            NEXT_ROW(row, t->c_row);
        }
    }
    if (usual && parts == 1) {
        W(multiply)(IN_PAIRS, VECTORS, rr, t, s, p, REAL_PLANE, REAL_PLANE);
    } else if (usual) {
        for (int plane = 0; plane < PLANES; plane++)
            W(multiply_into)(IN_PAIRS, VECTORS, products[plane], t, s, p, plane, plane);
    } else {
        W(product)(how, rr, t, s, p, REAL_PLANE, REAL_PLANE);
        if (parts == 2)
            W(product)(how, ii, t, s, p, IMAGINARY_PLANE, IMAGINARY_PLANE);
        if (parts == 2 && how == IN_PAIRS) {
            W(product)(how, ss, t, s, p, SUM_PLANE, SUM_PLANE);
        } else if (parts == 2) {
            W(product)(how, ss, t, s, p, REAL_PLANE, IMAGINARY_PLANE);
            W(product)(how, ir, t, s, p, IMAGINARY_PLANE, REAL_PLANE);
        }
    }
    __asm__ volatile("" ::: "memory"); /* or gcc loads the scales early, and spills them */
    VEC sum[ROWS][2 * VECTORS];
    EACH (i, ROWS)
        EACH (v, VECTORS) {
            const VEC re =
                W(scaled_back)(how, parts == 1 ? rr[i][v] : rr[i][v] - ii[i][v], s, i, p, v);
            sum[i][parts * v] = re;
            if (parts == 2) {
                const VEC other = how == IN_PAIRS ? -(rr[i][v] + ii[i][v]) : ir[i][v];
                const VEC im = W(scaled_back)(how, ss[i][v] + other, s, i, p, v);
                sum[i][2 * v] = SHUFFLE(re, im, FIRST_ZIPPED);
                sum[i][2 * v + 1] = SHUFFLE(re, im, LAST_ZIPPED);
            }
        }
    if (usual || (t->rows == ROWS && p->cols == NR)) {
        W(update)(parts, sum, t, c);
        return;
    }
    VEC edge[ROWS * 2 * VECTORS];
    EACH (i, ROWS)
        EACH (v, parts * VECTORS)
            edge[i * parts * VECTORS + v] = sum[i][v];
    W(update_edge)(parts, edge, t, c, parts * p->cols);
}

CG_NOINLINE void W(any_real_tile)(method how, cg_tiles *t, strip s, panel p, char *c) {
    W(tile)(1, false, how, t, &s, &p, c);
}

CG_NOINLINE void W(any_complex_tile)(method how, cg_tiles *t, strip s, panel p, char *c) {
    W(tile)(2, false, how, t, &s, &p, c);
}

/* The tiles of one strip from column j on, as long as they are usual. Returns where it stopped. */
CG_INLINE ptrdiff_t W(usual_tiles)(const int parts, cg_tiles *restrict t, const strip s, panel p,
                                   char *c, ptrdiff_t j, X(lane) least) {
    for (; j + NR <= t->cols && W(method_for)(least, &p) == IN_PAIRS; j += NR) {
        W(tile)(parts, true, IN_PAIRS, t, &s, &p, c);
        p.data += t->b_panel;
        p.side += t->b_panel;
        c += parts * PANEL_BYTES;
    }
    return j;
}

#define USUAL_TILES(name, parts)                                                                   \
    CG_NOINLINE ptrdiff_t W(name)(cg_tiles * t, const strip *s, const panel *p, char *c,           \
                                  ptrdiff_t j, X(lane) least) {                                    \
        return W(usual_tiles)(parts, t, *s, *p, c, j, least);                                      \
    }
USUAL_TILES(usual_real_tiles, 1)
USUAL_TILES(usual_complex_tiles, 2)

CG_INLINE void W(tiles)(const int parts, cg_tiles *restrict t) {
    const ptrdiff_t words = (2 * parts - 1) * t->k, paired = t->k - t->k % PERIOD;
    strip s;
    EACH (i, ROWS) /* a low strip repeats its last row */
        s.offsets[i] = cg_min(i, t->rows - 1) * t->a_row;
    for (ptrdiff_t nth = 0; nth < t->count; nth++) {
        s.data = t->a + nth * t->a_next;
        s.side = s.data + words * REAL_BYTES;
        const X(lane) least = W(least_fullness)(&s);
        for (ptrdiff_t j = 0; j < t->cols;) {
            const char *b = t->b + j / NR * t->b_panel;
            const panel p = {b, b + words * PANEL_BYTES, cg_min(NR, t->cols - j), t->k, paired};
            const method how = W(method_for)(least, &p);
            char *c = t->c + nth * t->c_next + j * parts * REAL_BYTES;
            if (how == IN_PAIRS && t->rows == ROWS && p.cols == NR) {
                j = (parts == 1 ? W(usual_real_tiles) : W(usual_complex_tiles))(t, &s, &p, c, j,
                                                                                least);
            } else {
                (parts == 1 ? W(any_real_tile) : W(any_complex_tile))(how, t, s, p, c);
                j += NR;
            }
        }
    }
}

CG_INLINE void W(to_panels)(const int parts, char *to, ptrdiff_t panel_stride, const char *from,
                            ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t cols) {
    copy_to_panels(parts * VECTORS, to, panel_stride, from, from_stride, rows,
                   cols * parts * REAL_BYTES);
}

#define KERNEL(arithmetic_, parts_)                                                                \
    static void CG_PASTE(arithmetic_, fast_tiles)(cg_tiles * t) {                                  \
        W(tiles)(parts_, t);                                                                       \
    }                                                                                              \
    static void CG_PASTE(arithmetic_, to_panels)(char *to, ptrdiff_t panel_stride,                 \
                                                 const char *from, ptrdiff_t from_stride,          \
                                                 ptrdiff_t rows, ptrdiff_t cols) {                 \
        W(to_panels)(parts_, to, panel_stride, from, from_stride, rows, cols);                     \
    }                                                                                              \
    static void CG_PASTE(arithmetic_, prepare_a)(const cg_packed_run *run) {                       \
        W(prepare_a)(parts_, run);                                                                 \
    }                                                                                              \
    static void CG_PASTE(arithmetic_, prepare_b)(const cg_packed_run *run) {                       \
        W(prepare_b)(parts_, run);                                                                 \
    }                                                                                              \
    static const cg_kernel CG_PASTE(arithmetic_, winograd_kernel) = {                              \
        .arithmetic = CG_STRING(arithmetic_) "winograd",                                           \
        .variant = VARIANT,                                                                        \
        .isa = &ISA,                                                                               \
        .features = FEATURES,                                                                      \
        .uses = CG_FASTER,                                                                         \
        .sum = (cg_type)CG_PASTE(arithmetic_, sum),                                                \
        .suits = cg_suits_winograd,                                                                \
        .ticks_per_tile = 2 * (parts_) - 1,                                                        \
        .needs_full_lines = true,                                                                  \
        .a = FORMAT(arithmetic_, parts_, prepare_a),                                               \
        .b = FORMAT(arithmetic_, parts_, prepare_b),                                               \
        .group = 1,                                                                                \
        .word = (parts_) * X(word),                                                                \
        .panels_only = true,                                                                       \
        .lanes = LANES / (parts_),                                                                 \
        .parts = (parts_),                                                                         \
        .mr = ROWS,                                                                                \
        .nr = NR,                                                                                  \
        .forms[CG_FORM_TILE] = CG_PASTE(arithmetic_, fast_tiles),                                  \
        .to_panels = CG_PASTE(arithmetic_, to_panels),                                             \
        .loops = &LOOPS};
#define FORMAT(arithmetic, parts, hook)                                                            \
    {.type = (cg_type)CG_PASTE(arithmetic, sum),                                                   \
     .group = 1,                                                                                   \
     .side_bytes = SIDE_WORDS * (parts) * X(word),                                                 \
     .side_bytes_per_word = ((parts) - 1) * X(word),                                               \
     .after_packing = CG_PASTE(arithmetic, hook)}
KERNEL(ARITHMETIC, 1)
KERNEL(COMPLEX, 2)

#undef W
#undef VEC
#undef REAL_BYTES
#undef LANES
#undef NR
#undef STORE
#undef FMA
#undef MULTIPLY
#undef USUAL_TILES
#undef KERNEL
#undef FORMAT
#undef ARITHMETIC
#undef COMPLEX
#undef RANGE
#undef BITS
#undef SUFFIX
#undef LANE_COUNT
