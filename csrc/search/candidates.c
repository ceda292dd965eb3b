/* Candidates pile up unsorted, and a full list is cut to about its better half. That takes a few
 * cycles for each, where a heap would mispredict a branch on every level. Bounds alone usually make
 * the cut, so that only the last survivors are scored directly. Those of bytes are so wide that
 * they would leave a crowd. Then the k likeliest are scored, which gives a limit with no doubt in
 * it. */
#include "search/candidates.h"

enum { SHORT_RUN = 8, FETCHED_AHEAD = 4 };

static int64_t median(int64_t x, int64_t y, int64_t z) {
    return cg_max(cg_min(x, y), cg_min(cg_max(x, y), z));
}

/* Moves the values below the pivot to the front, without a branch, and returns where they end. */
static ptrdiff_t partition(int64_t *values, ptrdiff_t from, ptrdiff_t to, int64_t pivot) {
    for (ptrdiff_t i = from; i < to; i++) {
        const int64_t value = values[i];
        values[i] = values[from];
        values[from] = value;
        from += value < pivot;
    }
    return from;
}

/* Returns a value that at least k of them reach, and at most `most` lie below. Pivots come from
 * scattered places, so that no natural order makes it slow. */
static int64_t select_value(int64_t *values, ptrdiff_t count, ptrdiff_t k, ptrdiff_t most) {
    if (k == 1) {
        int64_t least = *values;
        for (ptrdiff_t i = 1; i < count; i++)
            least = cg_min(least, values[i]);
        return least;
    }
    uint64_t state = (uint64_t)count;
    for (ptrdiff_t from = 0, to = count;;) {
        int64_t picks[3];
        for (int i = 0; i < 3; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            picks[i] = values[from + (ptrdiff_t)((state >> 32) * (uint64_t)(to - from) >> 32)];
        }
        const int64_t pivot = median(picks[0], picks[1], picks[2]);
        const ptrdiff_t below = partition(values, from, to, pivot);
        if (below > most) {
            to = below;
            continue;
        }
        if (below + 1 >= k || pivot == CG_NAN_RANK)
            return pivot;
        from = below > from ? below : partition(values, from, to, pivot + 1);
        if (from >= k)
            return pivot;
    }
}

static void drop_losers(cg_candidates *list) {
    const cg_place limit = list->limit;
    cg_candidate *kept = list->items;
    for (const cg_candidate *x = kept, *end = x + list->count; x < end; x++) {
        const cg_candidate candidate = *x;
        *kept = candidate;
        kept += !cg_precedes(limit, (cg_place){candidate.low, candidate.index});
    }
    list->count = kept - list->items;
}

/* Keeps those that may be among the best k, and perhaps `excess` more. */
static void cut_by_bounds(const cg_collector *collector, cg_candidates *list, ptrdiff_t excess) {
    if (list->count > collector->k) {
        int64_t *highs = (int64_t *)collector->spare;
        for (ptrdiff_t i = 0; i < list->count; i++)
            highs[i] = list->items[i].high;
        const int64_t rank =
            select_value(highs, list->count, collector->k, collector->k - 1 + excess);
        cg_tighten(list, (cg_place){rank, INT64_MAX});
    }
    drop_losers(list);
}

CG_INLINE bool comes_first(const cg_candidate *x, const cg_candidate *y) {
    return cg_precedes((cg_place){x->low, x->index}, (cg_place){y->low, y->index});
}

/* A merge sort. `spare` has room for half of them. */
static void sort(cg_candidate *items, ptrdiff_t count, cg_candidate *spare) {
    if (count <= SHORT_RUN) {
        for (ptrdiff_t i = 1, j; i < count; i++) {
            const cg_candidate item = items[i];
            for (j = i; j > 0 && comes_first(&item, &items[j - 1]); j--)
                items[j] = items[j - 1];
            items[j] = item;
        }
        return;
    }
    const ptrdiff_t half = count / 2;
    sort(items, half, spare);
    sort(items + half, count - half, spare);
    memcpy(spare, items, (size_t)half * sizeof *items);
    ptrdiff_t left = 0, right = half;
    while (left < half && right < count) {
        const bool from_right = comes_first(&items[right], &spare[left]);
        const cg_candidate *sources[] = {&spare[left], &items[right]};
        items[left + right - half] = *sources[from_right];
        left += !from_right;
        right += from_right;
    }
    memcpy(items + left + right - half, spare + left, (size_t)(half - left) * sizeof *items);
}

CG_INLINE int64_t middle_of(const cg_candidate *x) {
    return x->low / 2 + x->high / 2;
}

/* Scores the candidates whose bounds have their middle up to `last`. */
static void score_up_to(cg_collector *collector, cg_candidates *list, int64_t last) {
    cg_candidate *items = list->items;
    int64_t *chosen = (int64_t *)collector->spare;
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < list->count; i++) {
        chosen[count] = i;
        count += (items[i].low != items[i].high) & (middle_of(&items[i]) <= last);
    }
    for (ptrdiff_t i = -FETCHED_AHEAD; i < count; i++) {
        if (i + FETCHED_AHEAD < count)
            cg_fetch_point(&collector->reranker, items[chosen[i + FETCHED_AHEAD]].index);
        if (i >= 0) {
            cg_candidate *x = &items[chosen[i]];
            x->low = x->high = cg_score(&collector->reranker, &list->query, x->index);
        }
    }
}

/* There are more than k. */
static void cut_by_likeliest(cg_collector *collector, cg_candidates *list, ptrdiff_t excess) {
    int64_t *middles = (int64_t *)collector->spare;
    const ptrdiff_t k = collector->k;
    for (ptrdiff_t i = 0; i < list->count; i++)
        middles[i] = middle_of(&list->items[i]);
    score_up_to(collector, list, select_value(middles, list->count, k, k - 1 + k / 8));
    cut_by_bounds(collector, list, excess);
}

static void cut_by_scores(cg_collector *collector, cg_candidates *list) {
    cg_candidate *items = list->items;
    score_up_to(collector, list, INT64_MAX);
    if (list->count > cg_capacity_for(collector->k))
        cut_by_bounds(collector, list, collector->k / 8);
    else
        drop_losers(list);
    sort(items, list->count, collector->spare);
    if (list->count >= collector->k) {
        list->count = collector->k;
        cg_tighten(list, (cg_place){items[collector->k - 1].low, items[collector->k - 1].index});
    }
}

void cg_make_room(cg_collector *collector, cg_candidates *list) {
    const cg_search_plan *plan = collector->reranker.plan;
    const ptrdiff_t k = collector->k, least = cg_capacity_for(k);
    const ptrdiff_t capacity = plan->bytes ? plan->capacity : least;
    cut_by_bounds(collector, list, k / 8);
    if (plan->bytes && list->count > plan->crowd * k)
        cut_by_likeliest(collector, list, k / 8);
    list->tied = 2 * list->count > k + capacity;
    if (list->tied)
        cut_by_scores(collector, list);
    list->room = cg_clamp(2 * list->count, least, capacity);
}

void cg_consider_closely(cg_collector *collector, cg_candidates *list, int64_t low, int64_t high,
                         int64_t index) {
    if (high < list->floor.rank)
        return;
    const cg_place place = {low == high ? low : cg_score(&collector->reranker, &list->query, index),
                            index};
    if (!cg_precedes(list->limit, place) && cg_precedes(list->floor, place))
        cg_append(collector, list, place.rank, place.rank, index);
}

void cg_bound(cg_collector *collector, cg_candidates *list) {
    cut_by_bounds(collector, list, 0);
    if (list->count > collector->k + collector->k / 4 + 1)
        cut_by_likeliest(collector, list, 0);
}

void cg_decide(cg_collector *collector, cg_candidates *list) {
    cg_bound(collector, list);
    cut_by_scores(collector, list);
}
