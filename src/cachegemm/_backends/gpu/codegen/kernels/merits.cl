// Says how a point's length goes into its merits, by the table in filter.cl. That file finds the
// length in float64, and maxima.cl in float32.

#define FLOAT_INFINITY as_float(0x7f800000)
#define HUGE_SQUARE (FILTER_TYPE == FLOAT16 ? 0x1p31f : 0x1p100f)

// A merit is the sum times the factor, plus the term. A copy of the point takes the scale.
typedef struct {
    float factor, term;
    real_t scale;
} Weighing;

// The squared length may be 0 only for a point of zeros, if the metric is the cosine.
INLINE Weighing weighing_of(real_t square, real_t error, bool is_kept) {
    real_t scale = 1, factor = 1, term = (error - 1) / 2 * square;
    bool is_bounded = square < HUGE_SQUARE;
    if (METRIC != EUCLIDEAN) {
        const real_t length = sqrt(square);
        const bool is_tiny = square < 0x1p-120f;
        is_bounded = square < 0x1p120f && (METRIC == DOT || !is_tiny || square == 0);
        scale = is_tiny ? 0 : 1 / length;
        factor = METRIC == DOT ? (COPIES_POINTS ? length : 1) : (COPIES_POINTS ? 1 : scale);
        term = METRIC == DOT ? error * length + 0x1p-59f : error;
    }
    return MAKE(Weighing){is_bounded ? (float)factor : 1,
                          !is_kept     ? -FLOAT_INFINITY
                          : is_bounded ? (float)term
                                       : FLOAT_INFINITY,
                          scale};
}
