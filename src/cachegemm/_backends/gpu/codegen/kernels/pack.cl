// Packs a stack of matrices: copies it into rows that a product kernel reads at full speed.
//
// The source has SOURCE_TYPE and any strides; the target's columns are adjacent. What is written
// is the same bits (with RAW, an unsigned type of their size), the two parts of a split float32
// (with TF32), an integer's signed bytes (with DIGITS), a scaled float64's residues (with MODULI),
// a value that the half type HALF holds exactly, a bool as 0 or 1 (with BYTE), or else the
// value in the sum's type.
//
// A work-group of SIDE x LINES work-items takes SIDE x SIDE elements. With TRANSPOSES, where the
// source's rows are its fast axis, they pass through local memory.

#ifdef RAW
typedef RAW value_t;
#define LOAD(address) (*(global const RAW *)(address))
#else
typedef sum_t value_t;
#define LOAD(address) load_sum(address, SOURCE_TYPE, 0)
#endif

#define TURNS (SIDE / LINES)

typedef struct {
    Layout from, to;
    long apart; // from one digit, residue or factor to the next
    int rows, columns;
} Move;

#if TF32
#define GROUP 16 // values whose high parts, and then low parts, fill a row of a stage
typedef float target_t;

INLINE float nearest_tf32(float value) {
    return as_float((as_uint(value) + 0x1000) & ~0x1fff);
}

// Whether the high part stays finite and the low part clear of the denormals.
INLINE bool can_split(float value) {
    return value == 0 || (fabs(value) >= 0x1p-100f && fabs(value) <= 0x1p126f);
}

INLINE void put_parts(global float *high, float value, global int *verdict) {
    const float rounded = nearest_tf32(value);
    high[0] = rounded;
    high[GROUP] = nearest_tf32(value - rounded);
    if (!can_split(value))
        *verdict = EXTREME;
}

INLINE void put(global float *high, value_t value, const Move *move, int row, global int *verdict) {
#if IS_COMPLEX(SUM_TYPE) // the three factors of _complex.py
    const float imaginary = CONJUGATES ? -value.y : value.y;
    put_parts(high, value.x, verdict);
    put_parts(high + move->apart, imaginary, verdict);
    put_parts(high + 2 * move->apart, value.x + imaginary, verdict);
    if (fabs(value.x) + fabs(value.y) > 0x1p50f) // a product of sums could overflow before the rest
        *verdict = EXTREME;
#else
    put_parts(high, value, verdict);
#endif
}
#elif DIGITS
#define GROUP 32
typedef uchar target_t;

// Adding 128 to every digit makes them the plain bytes of the sum.
INLINE value_t digits_of(value_t value) {
    const value_t halves = (value_t)0x8080808080808080;
    return (value + halves) ^ halves;
}

INLINE void put(global uchar *lowest, value_t value, const Move *move, int row, global int *notes) {
    UNROLL for (int i = 0; i < DIGITS; i++) lowest[i * move->apart] = digits_of(value) >> 8 * i;
}

// Finds the highest digit that is not zero. That of `a` waits behind the verdict, and `b` then sets
// a bit there for each diagonal of _digits.py that the two can reach.
INLINE void note_digits(const value_t *values, local int *highest, global int *verdict) {
    value_t used = 0;
    int own = 0;
    UNROLL for (int i = 0; i < TURNS; i++) used |= digits_of(values[i]);
    UNROLL for (int i = 1; i < DIGITS; i++) own += used >> 8 * i != 0;
    if (get_local_id(0) == 0)
        *highest = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_max(highest, own);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        atomic_max(verdict + !IS_B, IS_B ? (2 << (verdict[1] + *highest)) - 1 : *highest);
}
#elif defined(MODULI)
#define GROUP 32
typedef uchar target_t;

// Writes residues from -128 on. The integer is made positive, and cut into pieces of 20 bits.
INLINE void put_residues(global uchar *first, long apart, double scaled) {
    const ulong shift = 1UL << 59, whole = (long)rint(scaled) + shift;
    const uint low = whole & 0xfffff, middle = whole >> 20 & 0xfffff, high = whole >> 40 & 0xfffff;
    UNROLL for (int i = 0; i < MODULI; i++) {
        const uint p = MODULUS(i), back = 128 + p - shift % p;
        const uint sum = low + middle * ((1 << 20) % p) + high * (uint)((1UL << 40) % p) + back;
        first[i * apart] = sum % p - 128;
    }
}

// The last argument has each row's exponent. _residues.py says how complex lines are laid out.
INLINE void put(global uchar *first, value_t value, const Move *move, int row,
                global int *exponents) {
    const double scale = ldexp(1.0, exponents[row]);
#if IS_COMPLEX(SUM_TYPE)
    const double real = value.x * scale, imaginary = (CONJUGATES ? -value.y : value.y) * scale;
    const int part = (move->columns + GROUP - 1) / GROUP * GROUP;
    put_residues(first, move->apart, real);
    put_residues(first + part, move->apart, IS_B ? -imaginary : imaginary);
    if (IS_B) {
        put_residues(first + move->rows * move->to.row, move->apart, imaginary);
        put_residues(first + move->rows * move->to.row + part, move->apart, real);
    }
#else
    put_residues(first, move->apart, value * scale);
#endif
}
#elif defined(HALF)
#define GROUP 1
typedef ushort target_t;

INLINE void put(global ushort *target, float value, const Move *move, int row, global int *notes) {
    *target = HALF == FLOAT16 ? half_bits(value) : as_uint(value) >> 16;
}
#else
#define GROUP 1
#ifdef BYTE
typedef uchar target_t;
#else
typedef value_t target_t;
#endif

INLINE void put(global target_t *target, value_t value, const Move *move, int row,
                global int *notes) {
    *target = value;
}
#endif

// Counts the turns in which a work-item's element exists, given the room left on both axes.
INLINE int turns_within(int lanes_left, int lines_left) {
    return lanes_left > 0 ? (lines_left + LINES - 1) / LINES : 0;
}

kernel __attribute__((reqd_work_group_size(SIDE * LINES, 1, 1))) void
pack(PARAMETERS Move move, Source source, global target_t *target, global int *notes) {
    AWAIT_EARLIER_KERNELS;
    const uint across = (move.columns + SIDE - 1) / SIDE, down = (move.rows + SIDE - 1) / SIDE;
    const uint group = get_group_id(0), member = group / across / down;
    const int top = group / across % down * SIDE, left = group % across * SIDE;
    const int lane = get_local_id(0) % SIDE, line = get_local_id(0) / SIDE;

    // All loads come before the first store, so that they are in flight together.
    value_t values[TURNS];
    const int row = top + (TRANSPOSES ? lane : line), column = left + (TRANSPOSES ? line : lane);
    const int loads = TRANSPOSES ? turns_within(move.rows - row, move.columns - column)
                                 : turns_within(move.columns - column, move.rows - row);
    const long step = LINES * SOURCE_BYTES * (TRANSPOSES ? move.from.column : move.from.row);
    source += index_of(move.from, member, row, column) * SOURCE_BYTES;
    if (loads >= TURNS)
        UNROLL for (int i = 0; i < TURNS; i++, source += step) values[i] = LOAD(source);
    else
        UNROLL for (int i = 0; i < TURNS; i++, source += step) values[i] =
            i < loads ? LOAD(source) : (value_t)0;
#if TRANSPOSES
    LOCAL_ARRAY value_t square[SIDE][SIDE + (sizeof(value_t) < 4 ? 4 / sizeof(value_t) : 1)];
    UNROLL for (int i = 0; i < TURNS; i++) square[lane][line + i * LINES] = values[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < TURNS; i++) values[i] = square[line + i * LINES][lane];
#endif
    // The last group of values that are taken apart is filled up with zeros.
    const int group_start = (left + lane) / GROUP * GROUP;
    const int stores = turns_within(move.columns - group_start, move.rows - top - line);
    const long stride = LINES * move.to.row;
    target += index_of(move.to, member, top + line, 0) + left + lane + TF32 * group_start;
    if (stores >= TURNS)
        UNROLL for (int i = 0; i < TURNS; i++, target += stride)
            put(target, values[i], &move, top + line + i * LINES, notes);
    else
        UNROLL for (int i = 0; i < TURNS; i++, target += stride) if (i < stores)
            put(target, values[i], &move, top + line + i * LINES, notes);
#if DIGITS
    LOCAL_ARRAY int highest[1];
    note_digits(values, highest, notes);
#endif
}
