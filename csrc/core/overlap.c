/* The exact tests of overlap.
 *
 * Two arrays share a byte if a sum of their strides, each taken a bounded number of times, comes to
 * a certain distance. That is a knapsack problem. But in slices of one array each stride exceeds
 * what the shorter ones span, so a search from the longest stride down has two or three choices at
 * each step. */
#include "core/overlap.h"

#include "core/problem.h"

enum { LEAST_STEPS = 20 * 1000 }; /* that a search may take, however small its arrays are */

/* Adds `stride` up to `count` times. */
typedef struct {
    ptrdiff_t stride, count;
} term;

typedef struct {
    term terms[2 * CG_MAX_AXES]; /* the longest stride first */
    int used;
    ptrdiff_t reach; /* the largest sum */
    double steps_left;
} search;

static void start_search(search *s) {
    s->used = 0;
    s->reach = 0;
    s->steps_left = LEAST_STEPS;
}

static void add_term(search *s, ptrdiff_t stride, ptrdiff_t count) {
    if (!stride || !count)
        return;
    int at = 0;
    while (at < s->used && s->terms[at].stride > stride)
        at++;
    if (at == s->used || s->terms[at].stride != stride) {
        memmove(&s->terms[at + 1], &s->terms[at], (size_t)(s->used++ - at) * sizeof(term));
        s->terms[at] = (term){stride, 0};
    }
    s->terms[at].count += count;
    s->reach += stride * count;
}

/* Whether the terms from `first` on, which add up to at most `reach`, have a sum from low to high.
 * NOLINTNEXTLINE(misc-no-recursion): one level for each term */
static bool has_sum(search *s, int first, ptrdiff_t reach, ptrdiff_t low, ptrdiff_t high) {
    if (high < 0 || low > reach)
        return false;
    if (first == s->used || low <= 0 || --s->steps_left < 0)
        return true;
    const term t = s->terms[first];
    const ptrdiff_t rest = reach - t.stride * t.count, most = cg_min(high / t.stride, t.count);
    for (ptrdiff_t i = cg_ceil_div(cg_max(low - rest, 0), t.stride); i <= most; i++)
        if (has_sum(s, first + 1, rest, low - i * t.stride, high - i * t.stride))
            return true;
    return false;
}

static double count_distinct(cg_strided x) {
    double count = 1;
    for (int i = 0; i < x.axes; i++)
        count *= x.strides[i] || !x.sizes[i] ? (double)x.sizes[i] : 1;
    return count;
}

/* A byte of x, counted up from x's lowest, is a byte of y, counted down from y's highest. */
bool cg_overlap(cg_strided x, cg_strided y) {
    const cg_span of_x = cg_span_of(x), of_y = cg_span_of(y);
    if (!cg_spans_meet(of_x, of_y))
        return false;
    search s;
    start_search(&s);
    s.steps_left += count_distinct(x) + count_distinct(y);
    for (int i = 0; i < x.axes; i++)
        add_term(&s, cg_abs(x.strides[i]), x.sizes[i] - 1);
    for (int i = 0; i < y.axes; i++)
        add_term(&s, cg_abs(y.strides[i]), y.sizes[i] - 1);
    const ptrdiff_t distance = (ptrdiff_t)(of_y.high - 1 - of_x.low);
    return has_sum(&s, 0, s.reach, distance - (x.element - 1) - (y.element - 1), distance);
}

/* Whether `other` comes after `axis` when the axes are sorted from the longest stride down. */
static bool is_finer(cg_strided x, int other, int axis) {
    const ptrdiff_t longer = cg_abs(x.strides[axis]) - cg_abs(x.strides[other]);
    return longer > 0 || (longer == 0 && other > axis);
}

/* Whether two elements meet that differ along `axis`, and else only along finer axes. Those move
 * the second element by at most `spanned` bytes either way. */
CG_NOINLINE bool meet_along(cg_strided x, int axis, ptrdiff_t spanned) {
    const double elements = count_distinct(x);
    if (!elements)
        return false;
    search s;
    start_search(&s);
    s.steps_left += elements;
    const ptrdiff_t stride = cg_abs(x.strides[axis]);
    add_term(&s, stride, x.sizes[axis] - 2);
    for (int i = 0; i < x.axes; i++)
        if (is_finer(x, i, axis))
            add_term(&s, cg_abs(x.strides[i]), 2 * (x.sizes[i] - 1));
    const ptrdiff_t distance = spanned - stride;
    return has_sum(&s, 0, s.reach, distance - (x.element - 1), distance + (x.element - 1));
}

bool cg_search_own_overlap(cg_strided x) {
    for (int axis = 0; axis < x.axes; axis++) {
        if (x.sizes[axis] < 2)
            continue;
        ptrdiff_t spanned = 0;
        for (int i = 0; i < x.axes; i++)
            spanned += is_finer(x, i, axis) ? (x.sizes[i] - 1) * cg_abs(x.strides[i]) : 0;
        if (cg_abs(x.strides[axis]) < spanned + x.element && meet_along(x, axis, spanned))
            return true;
    }
    return false;
}
