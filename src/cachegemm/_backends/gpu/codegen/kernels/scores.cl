// The direct scores, which define a search's answer. They have the bits of csrc/search/rerank.c.
//
// A score is lower for a better point: the squared distance, one minus the cosine, or minus the
// product. Its rank is an integer in the same order, with NaN last. rerank.h explains the rest.

#define NAN_RANK 0x7fffffffffffffffL
#define LEAST_RANK (-NAN_RANK - 1)
#define LEAST_SQUARE 0x1p-960
#define MOST_SQUARE 0x1p1000
#define SQUARE_SHIFT (1L << 62)
#define DOUBLE_NAN as_double(0x7ff8000000000000L)
#define PARTIAL_SUMS 16
// Only values of float64 have squares that leave the range, unless they are infinite.
#define IS_WIDE (POINT_TYPE == FLOAT64 || (METRIC == EUCLIDEAN && QUERY_TYPE == FLOAT64))

INLINE long rank_of_square(double square) {
    return (long)as_ulong(square) - SQUARE_SHIFT;
}

// For a distance whose square lies beyond `limit`, which is one of the two.
INLINE long rank_beyond(double limit, double distance) {
    return rank_of_square(limit) + ((long)as_ulong(distance) - (long)as_ulong(sqrt(limit)));
}

INLINE long rank_of(double score) {
    const long bits = as_ulong(score);
    if (isnan(score))
        return NAN_RANK;
    if (METRIC != EUCLIDEAN)
        return bits < 0 ? LEAST_RANK - bits : bits;
    if (score < LEAST_SQUARE)
        return rank_beyond(LEAST_SQUARE, 0);
    return score > MOST_SQUARE ? rank_beyond(MOST_SQUARE, sqrt(score)) : rank_of_square(score);
}

// For a squared distance beyond the limits, this is an upper bound.
INLINE double score_of(long rank) {
    if (rank == NAN_RANK)
        return DOUBLE_NAN;
    if (METRIC != EUCLIDEAN)
        return as_double(rank < 0 ? LEAST_RANK - rank : rank);
    if (rank > rank_of_square(MOST_SQUARE))
        return FLOAT_INFINITY;
    return as_double(max(rank, rank_of_square(LEAST_SQUARE)) + SQUARE_SHIFT);
}

INLINE double distance_of(long rank) {
    const double score = score_of(rank);
    if (METRIC != EUCLIDEAN || rank == NAN_RANK)
        return METRIC == DOT ? 0 - score : score;
    if (rank == rank_of_square(score) && score <= MOST_SQUARE)
        return sqrt(score);
    const double limit = fmin(score, MOST_SQUARE);
    return as_double(rank - rank_of_square(limit) + (long)as_ulong(sqrt(limit)));
}

INLINE bool is_out_of_range(double square) {
    return square < LEAST_SQUARE || square > MOST_SQUARE;
}

INLINE double rescaling(double square) {
    return square < 1 ? 0x1p600 : 0x1p-600;
}

INLINE double total_of(double *sums) {
    EACH(level, 4) EACH(i, 8) if (i < 8 >> level) sums[i] += sums[i + (8 >> level)];
    return sums[0];
}

// A query in float64, with zeros up to a whole set of partial sums.
typedef struct {
    global const double *values;
    double square;
} Query;

INLINE double query_square(global const double *values, int d) {
    double sums[PARTIAL_SUMS] = {0};
    for (int first = 0; first < d; first += PARTIAL_SUMS)
        EACH(i, PARTIAL_SUMS) sums[i] += values[first + i] * values[first + i];
    return total_of(sums);
}

INLINE void add_terms(const Search *job, Query query, Source points, int point, double factor,
                      int first, int end, double *sums, double *squares) {
    double values[PARTIAL_SUMS];
    EACH(i, 2) {
        load_eight(points, POINT_TYPE, POINTS_IN_CHUNKS, job->points, point, first + 8 * i, end,
                   values + 8 * i);
    }
    EACH(i, PARTIAL_SUMS) {
        const double2 pair = ((global const double2 *)(query.values + first))[i / 2];
        const double of_query = i % 2 ? pair.y : pair.x;
        const double own = (METRIC == EUCLIDEAN ? of_query - values[i] : values[i]) * factor;
        sums[i] += (METRIC == EUCLIDEAN ? own : of_query) * own;
        if (METRIC == COSINE)
            squares[i] += own * own;
    }
}

// Returns the pair's sum, and for a cosine the point's squared length. `factor` scales the point,
// or the differences.
INLINE double2 sum_directly(const Search *job, Query query, Source points, int point,
                            double factor) {
    double sums[PARTIAL_SUMS] = {0}, squares[PARTIAL_SUMS] = {0};
    int first = 0;
    _Pragma("unroll 2") for (; first + PARTIAL_SUMS <= job->d; first += PARTIAL_SUMS) {
        add_terms(job, query, points, point, factor, first, first + PARTIAL_SUMS, sums, squares);
    }
    if (first < job->d)
        add_terms(job, query, points, point, factor, first, job->d, sums, squares);
    return MAKE(double2)(total_of(sums), total_of(squares));
}

INLINE double cosine_distance(double product, double square, double other) {
    if (square == 0 || other == 0)
        return isnan(product) ? product : 1;
    const double both = square * other;
    if (!(both >= 0x1p-1022 && isfinite(both)) && isfinite(square + other)) {
        const int left = ilogb(square) / 2, right = ilogb(other) / 2;
        product = ldexp(product, -left - right);
        square = ldexp(square, -2 * left);
        other = ldexp(other, -2 * right);
    }
    const double distance = 1 - product / sqrt(square * other);
    return distance < 0 ? 0 : distance > 2 ? 2 : distance;
}

INLINE long rank_directly(const Search *job, Query query, Source points, int point) {
    double2 sums = sum_directly(job, query, points, point, 1);
    if (METRIC == DOT)
        return rank_of(-sums.x);
    const double square = METRIC == COSINE ? sums.y : sums.x;
    if (IS_WIDE && is_out_of_range(square)) {
        const double factor = rescaling(square);
        sums = sum_directly(job, query, points, point, factor);
        if (METRIC == EUCLIDEAN) {
            const double distance = sqrt(sums.x) / factor;
            return factor > 1 ? rank_beyond(LEAST_SQUARE, fmin(distance, sqrt(LEAST_SQUARE)))
                              : rank_beyond(MOST_SQUARE, fmax(distance, sqrt(MOST_SQUARE)));
        }
    }
    return rank_of(METRIC == COSINE ? cosine_distance(sums.x, query.square, sums.y) : sums.x);
}
