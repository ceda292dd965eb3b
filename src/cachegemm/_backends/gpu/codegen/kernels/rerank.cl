// Finds a query's neighbours from its row of merits. A work-group takes one query.
//
// Each merit is the greatest of a set of MAXIMA points. A first round scores the points of about
// the k best sets directly. That gives a k-th score, and so a threshold that a merit has to reach.
// A second round scores the few other sets that reach it. However many those are, they pass through
// a queue and a list of fixed sizes, so hard data costs time alone.

#define QUEUE 512 // sets that wait to be scored
#define BATCH 16  // merits that a work-item loads at once
#define MOST_FLOAT 0x1.fffffep127f
#define FENCES (CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#if LOCAL_CANDIDATES
#define LISTED local
#else
#define LISTED global
#endif

// A place that no point has taken has the last rank, and the index -1.
typedef struct {
    long rank;
    ulong index;
} Candidate;
#define NO_CANDIDATE MAKE(Candidate){NAN_RANK, ~0UL}

INLINE bool is_better(Candidate x, Candidate y) {
    return x.rank < y.rank || (x.rank == y.rank && x.index < y.index);
}

// A bitonic sort, in which every exchange goes the same way. So missing places count as the worst.
INLINE void sort(LISTED Candidate *list, uint count) {
    uint size = 2, apart = 1;
    while (size / 2 < count) {
        for (uint pair = get_local_id(0); pair < count; pair += ITEMS) {
            const uint low = 2 * pair - (pair & (apart - 1));
            const uint high = low ^ (2 * apart == size ? size - 1 : apart);
            if (low >= count)
                break;
            if (high < count && is_better(list[high], list[low])) {
                const Candidate better = list[high];
                list[high] = list[low], list[low] = better;
            }
        }
        barrier(FENCES);
        apart /= 2;
        if (!apart)
            apart = size, size *= 2;
    }
}

// The number of a work-item's nth set. It takes four neighbours at a time.
INLINE int own_set(int nth) {
    return (nth / 4 * ITEMS + get_local_id(0)) * 4 + nth % 4;
}

// maxima.cl says which points a set has.
INLINE int point_of(int set, int nth) {
    return MAXIMA == 1 ? set : set / 4 * 4 * MAXIMA + nth / 2 * 8 + set % 4 * 2 + nth % 2;
}

// Loads a work-item's merits from the nth on. That of a point without a bound becomes infinity.
INLINE void load_merits(const Search *job, global const float *row, int nth, float *merits) {
    EACH(i, BATCH / 4) {
        const int set = own_set(nth + 4 * i);
        const float4 own =
            set < job->merits ? *(global const float4 *)(row + set) : MAKE(float4)(0);
        const float values[4] = {own.x, own.y, own.z, own.w};
        EACH(j, 4) {
            merits[4 * i + j] =
                set + j < job->merits ? fmin(values[j], FLOAT_INFINITY) : -FLOAT_INFINITY;
        }
    }
}

// Returns a merit that about k sets reach, and sets this work-item's greatest. For a small k that
// is the k-th of those. Otherwise it is the median, of maxima over so few sets that this comes out.
INLINE float guessed_merit(const Search *job, global const float *row, float *greatest,
                           local float *maxima) {
    const int id = get_local_id(0), place = min(job->k, (long)ITEMS / 2) - 1;
    const int sampled = job->k <= ITEMS / 2 ? job->merits : job->merits / (2 * job->k);
    float own = *greatest = -FLOAT_INFINITY;
    _Pragma("unroll 2") for (int nth = 0; own_set(nth) < job->merits; nth += BATCH) {
        float merits[BATCH];
        load_merits(job, row, nth, merits);
        EACH(i, BATCH) {
            *greatest = fmax(*greatest, merits[i]);
            own = nth + i < sampled ? *greatest : own;
        }
    }
    maxima[id] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    int above = 0;
    for (int i = 0; i < ITEMS; i++)
        above += maxima[i] > own || (maxima[i] == own && i < id);
    if (above == place)
        maxima[ITEMS] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    return maxima[ITEMS];
}

// Returns the least merit with which a point may still beat the k-th, and be within the radius.
// Points that the mask leaves out have less, unless the query has no bound.
INLINE float threshold_of(const Search *job, global const double *bounds, Candidate last) {
    if (bounds[1] == 0)
        return -FLOAT_INFINITY;
    const double reach = METRIC == EUCLIDEAN ? job->radius * job->radius
                         : METRIC == DOT     ? -job->radius
                                             : job->radius;
    const double merit = (bounds[0] - fmin(score_of(last.rank), reach)) / bounds[1];
    const double finite = fmin(fmax(merit, -(double)MOST_FLOAT), (double)MOST_FLOAT);
    return fmax(finite - fabs(finite) * 0x1p-22 - 0x1p-120, -(double)MOST_FLOAT);
}

INLINE bool is_within(const Search *job, long rank) {
    if (isnan(job->radius))
        return true;
    return METRIC == DOT ? distance_of(rank) >= job->radius : distance_of(rank) <= job->radius;
}

// Queues this work-item's sets from the nth on whose merits are from `low` to `high`. Returns where
// to go on, which is before the end only if the queue is full.
INLINE int queue_sets(const Search *job, global const float *row, int nth, float low, float high,
                      local int *queue, local int *queued) {
    for (; own_set(nth) < job->merits; nth = nth / BATCH * BATCH + BATCH) {
        const int first = nth / BATCH * BATCH;
        float merits[BATCH];
        uint wanted = 0;
        load_merits(job, row, first, merits);
        EACH(i, BATCH) wanted |= (uint)(merits[i] >= low && !(merits[i] >= high)) << i;
        for (wanted &= ~0u << nth % BATCH; wanted; wanted &= wanted - 1) {
            const int own = first + 31 - clz(wanted & -wanted);
            if (own_set(own) >= job->merits)
                break;
            const int place = atomic_inc(queued);
            if (place >= QUEUE)
                return own;
            queue[place] = own_set(own);
        }
    }
    return nth;
}

// Returns a counter once all have added to it, and then perhaps starts it anew.
INLINE int read_counter(local int *counter, int restarts_from) {
    barrier(FENCES);
    const int count = *counter;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0 && count >= restarts_from)
        *counter = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    return count;
}

INLINE Query exact_query(const Search *job, Source queries, int number, global double *exact) {
    const int room = (job->d + PARTIAL_SUMS - 1) / PARTIAL_SUMS * PARTIAL_SUMS;
    global double *values = exact + (long)number * room;
    for (int p = get_local_id(0); p < room; p += ITEMS)
        values[p] =
            p < job->d ? load_real(queries, QUERY_TYPE, index_of(job->queries, 0, number, p)) : 0;
    barrier(FENCES);
    double square = METRIC == COSINE ? query_square(values, job->d) : 1;
    if (METRIC == COSINE && QUERY_TYPE == FLOAT64) {
        barrier(FENCES);
        for (int p = get_local_id(0); p < room && is_out_of_range(square); p += ITEMS)
            values[p] *= rescaling(square);
        barrier(FENCES);
        square = query_square(values, job->d);
    }
    return MAKE(Query){values, square};
}

// A query's list has its best k so far, in order, and then those that have beaten the last since.
// Between two blocks of points, the k wait in `ranks` and `indices`.
kernel GROUP_OF_ITEMS void rerank(PARAMETERS Search job, Source queries, Source points, Source mask,
                                  global const float *merits, global const double *bounds,
                                  global double *exact, global Candidate *lists, global long *ranks,
                                  global ulong *indices, Target distances) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY float maxima[ITEMS + 1];
    LOCAL_ARRAY int queue[QUEUE], counters[2];
    const int number = get_group_id(0), id = get_local_id(0);
#if LOCAL_CANDIDATES
    LOCAL_ARRAY Candidate list[LOCAL_CANDIDATES];
#else
    global Candidate *list = lists + number * job.capacity;
#endif
    const long first_result = (job.first_query + number) * job.k;
    const long itself = job.leaves_itself_out ? job.first_query + number : -1;
    global const float *row = merits + number * job.merit_pitch;
    for (long i = id; i < job.k; i += ITEMS) {
        list[i] = NO_CANDIDATE;
        if (job.resumes)
            list[i] = MAKE(Candidate){ranks[first_result + i], indices[first_result + i]};
    }
    if (id < 2)
        counters[id] = 0;
    const Query query = exact_query(&job, queries, number, exact);
    float greatest;
    const float guess = guessed_merit(&job, row, &greatest, maxima);
    const int crowd = job.capacity - job.k - ITEMS + 1; // from which on another turn may not fit

    // Each turn scores a point for each work-item. First it refills the queue, if that is used up.
    int round = 0, nth = 0, queued = 0, scored = 0;
    while (round < 2) {
        const Candidate last = list[job.k - 1];
        const float threshold = job.merits ? threshold_of(&job, bounds + 2 * number, last) : 0;
        const float low = round ? threshold : fmax(threshold, guess);
        if (scored == 0 && greatest >= low)
            nth =
                queue_sets(&job, row, nth, low, round ? guess : (float)DOUBLE_NAN, queue, counters);
        const int more = read_counter(counters, 0);
        queued = scored ? queued : more;
        const int pairs = min(queued, QUEUE) * MAXIMA, pair = scored + id;
        if (pair < pairs) {
            const int set = queue[pair / MAXIMA], point = point_of(set, pair % MAXIMA);
            if (!(row[set] < threshold) && is_kept(&job, mask, point) &&
                job.first_point + point != itself) {
                const Candidate own = {rank_directly(&job, query, points, point),
                                       (ulong)(job.first_point + point)};
                if (is_better(own, last) && is_within(&job, own.rank))
                    list[job.k + atomic_inc(counters + 1)] = own;
            }
        }
        scored = scored + ITEMS < pairs ? scored + ITEMS : 0;
        const bool ends_round = scored == 0 && queued <= QUEUE;
        const int enough = ends_round ? 1 : crowd, added = read_counter(counters + 1, enough);
        sort(list, added >= enough ? job.k + added : 0);
        if (ends_round)
            round++, nth = 0;
    }

    for (long i = id; i < job.k; i += ITEMS) {
        const Candidate own = list[i];
        const double worst = METRIC == DOT ? -FLOAT_INFINITY : FLOAT_INFINITY;
        const double distance = own.index == ~0UL ? worst : distance_of(own.rank);
        indices[first_result + i] = own.index;
        if (job.suspends)
            ranks[first_result + i] = own.rank;
        else if (DISTANCE_TYPE == FLOAT32)
            ((global float *)distances)[first_result + i] = distance;
        else
            ((global double *)distances)[first_result + i] = distance;
    }
}
