// Prepares a search's vectors for the product that filters them, and derives its bounds.
//
// The product multiplies copies in FILTER_TYPE, or the points themselves if not COPIES_POINTS. From
// its sum s for a query q and a point p, the epilogue makes a merit. With e the `error`:
//
//     metric      q is taken as         merit                   the score is at least
//     euclidean   (q - centre) * zoom   s - (1 - e) |p|^2 / 2   ((1 - e) |q|^2 - 2 merit) / zoom^2
//     dot         q / 2^i, under 1      s + e |p|               -2^i merit
//     cosine      the same              s / |p| + e             1 - merit / |q|
//
// A copied point is taken like the query for "euclidean", and else divided by its length. A vector
// that is out of the filter's range has no bound, so all of its pairs are scored directly.

#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)
#define GROUP_OF_ITEMS __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
#define LANES 8     // work-items that share a vector
#define SAMPLES 15  // points from which the centre is found
#define ZOOM_ROOM 2 // before the centre, which is thus aligned
#define IS_CENTRED (METRIC == EUCLIDEAN && COPIES_POINTS)

// A block of queries and one of points. A Layout's rows are the vectors. It matches _job.py.
typedef struct {
    Layout queries, points, mask;
    long copy_pitch, merit_pitch;
    long first_query, first_point; // their numbers in the whole search
    long k, capacity;              // the latter of a query's list of candidates
    double error, tiny;            // `tiny` is what underflow may add to a squared distance
    double radius;                 // NaN for none
    int m, n, d;
    int merits, padded_n; // in a query's row; the points that those stand for
    int is_masked, leaves_itself_out, resumes, suspends;
} Search;

// Loads the terms of a vector from `first` on, with zeros past its end.
INLINE void load_eight(Source data, int type, bool in_chunks, Layout layout, int vector, int first,
                       int d, double *values) {
    const long index = index_of(layout, 0, vector, first);
    if (in_chunks && first + 8 <= d) {
        const int size = type == FLOAT32 ? 4 : 2;
        EACH(chunk, size / 2) {
            const uint4 own = ((global const uint4 *)(data + index * size))[chunk];
            const uint words[4] = {own.x, own.y, own.z, own.w};
            EACH(i, 16 / size) {
                const ushort bits = words[i * size / 4] >> i % 2 * 16;
                values[4 * chunk + i] = type == FLOAT32   ? as_float(words[i % 4])
                                        : type == FLOAT16 ? vload_half(0, (const half *)&bits)
                                                          : as_float((uint)bits << 16);
            }
        }
        return;
    }
    EACH(i, 8) values[i] = first + i < d ? load_real(data, type, index + i * layout.column) : 0;
}

INLINE bool is_kept(const Search *job, Source mask, int point) {
    return point < job->n && (!job->is_masked || mask[index_of(job->mask, 0, point, 0)]);
}

// Finds the centre, a median of some points, and before it the zoom: a power of two that brings
// their spread to the middle of float16's range. One work-group runs this.
kernel GROUP_OF_ITEMS void survey(PARAMETERS Search job, Source points, global double *centre) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY double spreads[2][ITEMS];
    double inner = 0, outer = 0;
    for (int p = get_local_id(0); p < job.d; p += ITEMS) {
        double values[SAMPLES], within[2] = {0, 0};
        EACH(i, SAMPLES) {
            const int point = (long)job.n * (2 * i + 1) / (2 * SAMPLES);
            const double value = load_real(points, POINT_TYPE, index_of(job.points, 0, point, p));
            values[i] = fabs(value) < 0x1p1000 ? value : 0;
        }
        EACH(i, SAMPLES) {
            int rank = 0;
            EACH(j, SAMPLES) rank += j < i ? values[j] <= values[i] : values[j] < values[i];
            if (rank == SAMPLES / 2)
                centre[ZOOM_ROOM + p] = values[i];
            within[0] += rank == SAMPLES - 3 ? values[i] : rank == 2 ? -values[i] : 0;
            within[1] += rank == SAMPLES - 1 ? values[i] : rank == 0 ? -values[i] : 0;
        }
        inner = fmax(inner, within[0]), outer = fmax(outer, within[1]);
    }
    spreads[0][get_local_id(0)] = inner, spreads[1][get_local_id(0)] = outer;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        for (int i = 1; i < min(ITEMS, job.d); i++)
            inner = fmax(inner, spreads[0][i]), outer = fmax(outer, spreads[1][i]);
        const double spread = inner > 0   ? inner
                              : outer > 0 ? outer
                                          : 1; // the first ignores outliers
        for (int p = job.d; p % 8; p++)
            centre[ZOOM_ROOM + p] = 0;
        centre[0] = ldexp(1.0, clamp(3 - ilogb(spread), -400, 400));
    }
}

// One of the two sides. The first two fields are constants.
typedef struct {
    int type, in_chunks;
    Source data;
    Layout layout;
    int vector; // this work-item's
    bool exists;
} Vectors;

INLINE void load_centred(const Search *job, const Vectors *from, global const double *centre,
                         int first, double *values) {
    load_eight(from->data, from->type, from->in_chunks, from->layout, from->vector, first, job->d,
               values);
    if (IS_CENTRED) {
        EACH(i, 4) {
            const double2 pair = ((global const double2 *)(centre + ZOOM_ROOM + first))[i];
            values[2 * i] -= pair.x, values[2 * i + 1] -= pair.y;
        }
    }
}

INLINE ushort float_half_bits(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}

// Values are rounded to float32 first, which is faster, and which the error allows for.
INLINE void store_eight(const Search *job, Target copy, int vector, int first, const double *values,
                        double factor) {
    const int size = FILTER_TYPE == FLOAT32 ? 4 : 2;
    uint words[8] = {0};
    EACH(i, 8) {
        const float value = values[i] * factor;
        const uint bits = FILTER_TYPE == FLOAT32   ? as_uint(value)
                          : FILTER_TYPE == FLOAT16 ? float_half_bits(value)
                                                   : bfloat16_bits(value);
        words[i * size / 4] |= bits << i * size % 4 * 8;
    }
    global uint4 *to = (global uint4 *)(copy + (vector * job->copy_pitch + first) * size);
    EACH(i, size / 2) {
        to[i] = MAKE(uint4)(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
    }
}

#define EACH_EIGHT(first, job, from)                                                               \
    _Pragma("unroll 2") for (int first = get_local_id(0) % LANES * 8;                              \
                             (from)->exists && first < (job)->d; first += LANES * 8)

// Returns the squared length, which is 0 only for a vector of zeros. A centred one is copied too.
INLINE double square_of(const Search *job, const Vectors *from, global const double *centre,
                        Target copy, local double *shares) {
    const int id = get_local_id(0);
    const double zoom = IS_CENTRED ? centre[0] : 1;
    double square = 0;
    EACH_EIGHT(first, job, from) {
        double values[8];
        load_centred(job, from, centre, first, values);
        EACH(i, 8) {
            square = fma(values[i], values[i], square);
            if (METRIC != EUCLIDEAN && from->type == FLOAT64 && values[i] != 0)
                square += 0x1p-1020;
        }
        if (IS_CENTRED)
            store_eight(job, copy, from->vector, first, values, zoom);
    }
    shares[id] = square;
    barrier(CLK_LOCAL_MEM_FENCE);
    square = 0;
    EACH(i, LANES) square += shares[id / LANES * LANES + i];
    return square * zoom * zoom;
}

// A vector without a bound may leave anything in its copy.
INLINE void write_copy(const Search *job, const Vectors *from, double factor, Target copy) {
    EACH_EIGHT(first, job, from) {
        double values[8];
        load_eight(from->data, from->type, from->in_chunks, from->layout, from->vector, first,
                   job->d, values);
        store_eight(job, copy, from->vector, first, values, factor);
    }
}

// Writes each point's factor and term, and its copy.
kernel GROUP_OF_ITEMS void prepare_points(PARAMETERS Search job, Source points, Source mask,
                                          global const double *centre, Target copy,
                                          global float *factors, global float *terms) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY double shares[ITEMS];
    const int point = get_global_id(0) / LANES;
    const Vectors from = {POINT_TYPE, POINTS_IN_CHUNKS, points, job.points, point, point < job.n};
    const double square = square_of(&job, &from, centre, copy, shares);
    const Weighing own = weighing_of(square, job.error, is_kept(&job, mask, point));
    if (COPIES_POINTS && !IS_CENTRED)
        write_copy(&job, &from, own.scale, copy);
    if (get_local_id(0) % LANES == 0 && point < job.padded_n) {
        if (METRIC != EUCLIDEAN)
            factors[point] = own.factor;
        terms[point] = own.term;
    }
}

// A score is at least the first of a query's bounds, less the second times the merit. That is 0
// for a query without a bound.
kernel GROUP_OF_ITEMS void prepare_queries(PARAMETERS Search job, Source queries,
                                           global const double *centre, Target copy,
                                           global double *bounds) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY double shares[ITEMS];
    const int query = get_global_id(0) / LANES;
    const Vectors from = {QUERY_TYPE, 0, queries, job.queries, query, query < job.m};
    const double zoom = IS_CENTRED ? centre[0] : 1;
    const double square = square_of(&job, &from, centre, copy, shares);
    double scale = 1, slope = 2 / zoom / zoom;
    double offset = ((1 - job.error) * square - job.tiny) / zoom / zoom;
    bool is_bounded = square < HUGE_SQUARE;
    if (METRIC != EUCLIDEAN) {
        is_bounded = square > 0x1p-900 && square < 0x1p900;
        const double length = is_bounded ? sqrt(square) : 1;
        scale = ldexp(0.5, -ilogb(length));
        offset = METRIC == COSINE;
        slope = 1 / (METRIC == COSINE ? scale * length : scale);
    }
    if (!IS_CENTRED)
        write_copy(&job, &from, scale, copy);
    if (get_local_id(0) % LANES == 0 && from.exists)
        bounds[2 * query] = offset, bounds[2 * query + 1] = is_bounded ? slope : 0;
}
