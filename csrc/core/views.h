/* Views of a problem: its parts, its members, its transpose, and what kind it is. */
#ifndef CG_CORE_VIEWS_H
#define CG_CORE_VIEWS_H

#include "core/matrix.h"
#include "core/scalars.h"

/* Copies the stack into `axes`, which it is not in yet, with as few as will do. Members that share
 * an operand become more rows or columns of one product. */
void cg_simplify(cg_problem *p, cg_axis axes[CG_MAX_AXES]);
/* Turns out = a b into out' = b' a'. Its stack goes to `axes`, which may be where it was. */
void cg_transpose(cg_problem *p, cg_axis *axes);
/* Joins the first `count` members along `axis` into the rows of out, bias and alpha, if it can. */
bool cg_join_rows(cg_problem *p, const cg_axis *axis, ptrdiff_t count);
cg_problem cg_member(const cg_problem *p, ptrdiff_t index);
/* The product for rows by cols of the result, from (i, j) on. */
cg_problem cg_window(const cg_problem *p, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols);
/* The product over `count` terms of each sum, from `first` on. */
cg_problem cg_slice(const cg_problem *p, ptrdiff_t first, ptrdiff_t count);
/* The same operands, with their plain sums of type `sum` going to `to`. */
cg_problem cg_plain_sums(const cg_problem *p, cg_matrix to, cg_type sum);
const void *cg_one(cg_type type);

/* A length of at most `most` along k, and a multiple of `unit`, that cuts scattered inputs into
 * few boxes; `unit` if there is none. */
ptrdiff_t cg_depth_grain(const cg_problem *p, ptrdiff_t unit, ptrdiff_t most);

/* Whether b is a's transpose, with or without conjugation. */
bool cg_is_gram(const cg_problem *p);

/* A memset that hides its size from gcc, which would use `rep stos`. That instruction takes as long
 * to start as a tiny product does to run. */
CG_INLINE void cg_clear(void *data, size_t size) {
    __asm__("" : "+r"(size));
    memset(data, 0, size);
}

CG_INLINE ptrdiff_t cg_count_members(const cg_problem *p) {
    ptrdiff_t members = 1;
    for (int i = 0; i < p->axes; i++)
        members *= p->stack[i].size;
    return members;
}

CG_INLINE bool cg_has_scattered_input(const cg_problem *p) {
    return cg_is_scattered(&p->a) || cg_is_scattered(&p->b);
}

CG_INLINE bool cg_has_one_alpha(const cg_problem *p) {
    return !p->alpha.row_stride && !p->alpha.col_stride && !p->alpha_by_member;
}

CG_INLINE bool cg_is_empty_sum(const cg_problem *p) {
    return p->k == 0 || (cg_has_one_alpha(p) && cg_equals(p->scale, p->alpha.data, 0));
}

CG_INLINE bool cg_is_unscaled(const cg_problem *p) {
    return cg_has_one_alpha(p) && cg_equals(p->scale, p->alpha.data, 1) &&
           cg_equals(p->scale, p->beta, 0);
}

/* Both such modes take the arithmetic of "reproducible", which no shape can change. They differ
 * only in the activations that they allow. */
CG_INLINE bool cg_promises_bits(cg_mode mode) {
    return mode == CG_REPRODUCIBLE || mode == CG_BATCH_INVARIANT;
}

/* Whether the order of the sums is prescribed. That of integers makes no difference. */
CG_INLINE bool cg_has_fixed_runs(const cg_problem *p) {
    return cg_promises_bits(p->mode) && !cg_is_integer(p->sum);
}

#endif
