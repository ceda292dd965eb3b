// Both ends of a float64 product by residues (see _residues.py): `measure` chooses each line's
// scale, pack.cl writes the residues, any kernel multiplies them, and `assembled` joins the
// products, for assemble.cl.

#define SLICES 16 // work-items that share a line; a work-group takes as many lines
// Within these magnitudes, no square or sum of squares overflows or is denormal.
#define SMALLEST 0x1p-400
#define LARGEST 0x1p400
// Rounding a line to integers costs its small elements their low bits. It is not ordinary if the
// geometric mean of its non-zero magnitudes lies more binades than this under their quadratic one.
#define WIDEST_SPREAD 6
// Nor is a line whose zeros leave fewer elements than this, as in a triangular matrix. It picks a
// few of the other operand's, which may be small ones.
#define FEWEST_TERMS 16

typedef struct {
    Layout from;
    int lines, k, along_k;
} Measure;

typedef struct {
    double squares;
    int binades, count; // the exponents of the non-zero magnitudes added up, and their number
} Tally;

INLINE bool add_to(Tally *tally, double value) {
    const double size = fabs(value);
    tally->squares = fma(size, size, tally->squares);
    tally->binades += size == 0 ? 0 : (int)(as_ulong(size) >> 52) - 1023;
    tally->count += size != 0;
    return size == 0 || (size >= SMALLEST && size <= LARGEST);
}

// Writes for each line the power of two that brings its norm just under LARGEST_NORM.
kernel void measure(PARAMETERS Measure job, Source source, global int *exponents,
                    global int *verdict) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY Tally tallies[SLICES][SLICES + 1];
    const int fast = get_local_id(0) % SLICES, slow = get_local_id(0) / SLICES;
    const int own = job.along_k ? slow : fast, slice = job.along_k ? fast : slow;
    const int line = min((int)get_group_id(0) * SLICES + own, job.lines - 1);
    Tally tally = {0, 0, 0};
    bool is_ordinary = true;
    _Pragma("unroll 8") for (int p = slice; p < job.k; p += SLICES) {
        const sum_t value = load_sum(source, SOURCE_TYPE, index_of(job.from, 0, line, p));
#if IS_COMPLEX(SUM_TYPE)
        is_ordinary &= add_to(&tally, value.x);
        is_ordinary &= add_to(&tally, value.y);
#else
        is_ordinary &= add_to(&tally, value);
#endif
    }
    tallies[own][slice] = tally;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!slice && get_group_id(0) * SLICES + own < job.lines) {
        for (int i = 1; i < SLICES; i++) {
            tally.squares += tallies[own][i].squares;
            tally.binades += tallies[own][i].binades;
            tally.count += tallies[own][i].count;
        }
        exponents[line] = tally.count ? ilogb(LARGEST_NORM / sqrt(tally.squares)) : 0;
        if (tally.count) { // an exponent is half a binade under the logarithm, on average
            const double geometric = (double)tally.binades / tally.count + 0.5;
            is_ordinary &= 0.5 * log2(tally.squares / tally.count) - geometric <= WIDEST_SPREAD;
            is_ordinary &= tally.count >= min(job.k, FEWEST_TERMS);
        }
    }
    if (!is_ordinary)
        *verdict = EXTREME;
}

// Returns the integer, smaller than half the moduli's product, that has these residues. It is
// their weighted sum, less the nearest multiple of that product. All but the last line is exact.
INLINE double joined(global const short *residues, long apart) {
    const int weights[MODULI][4] = {WEIGHTS}, fractions[MODULI] = {FRACTIONS};
    const int whole[4] = PRODUCT_OF_MODULI;
    long limbs[4] = {0, 0, 0, 0};
    int multiple = 1 << (FRACTION_BITS - 1);
    UNROLL for (int i = 0; i < MODULI; i++) {
        const int residue = residues[i * apart];
        multiple += residue * fractions[i];
        UNROLL for (int j = 0; j < 4; j++) limbs[j] += (long)residue * weights[i][j];
    }
    UNROLL for (int j = 0; j < 4; j++) limbs[j] -= (long)(multiple >> FRACTION_BITS) * whole[j];
    // Two halves, the lower one signed, so that a small negative value does not cancel.
    const long base = 1L << LIMB_BITS, middle = limbs[1] + (limbs[0] >> LIMB_BITS);
    const long carry = (middle + base / 2) >> LIMB_BITS;
    const long low = (limbs[0] & (base - 1)) + (middle - carry * base) * base;
    const long high = limbs[2] + carry + limbs[3] * base;
    return fma((double)high, (double)(base * base), (double)low);
}

// `a` holds the products in padded rows. `b` holds the columns' exponents, and `slots` the rows'.
INLINE Chunk assembled(const Job *job, Source a, Source b, Source slots, Place place) {
    Chunk sums;
    UNROLL for (int i = 0; i < CHUNK; i++) {
        const int row = place.row, own = min(place.column + i, job->n - 1);
        global const short *first = (global const short *)a + index_of(job->a, 0, row, own);
        const int exponent = ((global const int *)slots)[row] + ((global const int *)b)[own];
        const double real = ldexp(joined(first, job->a.member), -exponent);
#if IS_COMPLEX(SUM_TYPE)
        sums.at[i] = MAKE(sum_t)(real, ldexp(joined(first + job->n, job->a.member), -exponent));
#else
        sums.at[i] = real;
#endif
    }
    return sums;
}
