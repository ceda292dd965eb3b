// Takes every kernel's sums to the result: alpha, beta, bias, activation, rounding and the store.
//
// An element's total is opened, has runs folded into it, and is closed. With REPRODUCIBLE, the
// total starts at `beta * out` and each fold applies alpha; otherwise closing applies both.

typedef struct {
    const Job *job;
    Target out;
    Source alphas;
    Source bias;
    global sum_t *carried;
    global vector_t *slots;
    // Constants, with which a kernel drops the tests that it has made for a whole tile.
    bool is_inside, is_aligned;
} Epilogue;

#define EPILOGUE {&job, out, alphas, bias, carried, slots, false, false}

// Unrolled, a loop over the epilogue keeps the sums in registers; but only a short one can be.
#if UNROLLS_EPILOGUE
#define EPILOGUE_LOOP UNROLL
#else
#define EPILOGUE_LOOP ROLLED
#endif

INLINE Form form_of(const Epilogue *e) {
#ifdef FIXED_FORM
    return MAKE(Form){FIXED_FORM};
#else
    return e->job->form;
#endif
}

INLINE long index_at(Layout layout, Place place) {
    return index_of(layout, place.member, place.row, place.column);
}

// Moves a place past the edge to the nearest element, which is safe to read.
INLINE Place inside(const Epilogue *e, Place place) {
    if (e->is_inside)
        return place;
    const Job *job = e->job;
    return MAKE(Place){place.member, min(place.row, job->m - 1), min(place.column, job->n - 1)};
}

// Returns `factor * value + addend`. A real factor does not mix the parts of a complex value,
// so that an infinite part leaves the other alone.
INLINE scale_t scale_add(scale_t factor, scale_t value, scale_t addend) {
#if IS_INTEGER(SCALE_TYPE)
    return factor * value + addend;
#elif IS_COMPLEX(SCALE_TYPE)
    if (REPRODUCIBLE) // whose formula takes the factor's real part first
        addend = fma((scale_t)factor.x, value, addend);
    if (factor.y != 0)
        addend =
            fma(MAKE(scale_t)(-factor.y, factor.y), MAKE(scale_t)(value.y, value.x), addend);
    return REPRODUCIBLE ? addend : fma((scale_t)factor.x, value, addend);
#else
    return fma(factor, value, addend);
#endif
}

INLINE scale_t alpha_at(const Epilogue *e, Place place) {
    if (form_of(e).alphas_type == NO_TYPE)
        return e->job->alpha.value;
    return load_scale(e->alphas, form_of(e).alphas_type, index_at(e->job->alphas, place));
}

// Where its own alpha is zero an element takes no run, so that no infinity or NaN reaches it.
INLINE bool takes_no_run(const Epilogue *e, scale_t alpha) {
#if IS_COMPLEX(SCALE_TYPE)
    return form_of(e).alphas_type != NO_TYPE && alpha.x == 0 && alpha.y == 0;
#else
    return form_of(e).alphas_type != NO_TYPE && alpha == 0;
#endif
}

INLINE scale_t scaled_out(const Epilogue *e, Place place) {
    if (!form_of(e).reads_out)
        return 0;
    const scale_t old = load_scale(e->out, form_of(e).result_type, index_at(e->job->out, place));
    return scale_add(e->job->beta.value, old, (scale_t)(-0.0f)); // adding -0 changes nothing
}

INLINE sum_t open_total(const Epilogue *e, Place place) {
    if (form_of(e).resumes)
        return e->carried[index_at(e->job->carried, inside(e, place))];
#if REPRODUCIBLE
    return scaled_out(e, inside(e, place));
#else
    return 0;
#endif
}

INLINE sum_t fold(const Epilogue *e, Place place, sum_t total, sum_t run) {
#if REPRODUCIBLE
    const scale_t alpha = alpha_at(e, inside(e, place));
    return takes_no_run(e, alpha) ? total : scale_add(alpha, run, total);
#elif SUM_TYPE == BOOL
    return total | run; // counts of true products, which must never wrap to 0
#else
    return total + run;
#endif
}

INLINE scale_t to_scale(sum_t total) {
#if SUM_TYPE == INT32
    const int value = as_int(total);
#elif SUM_TYPE == INT64
    const long value = as_long(total);
#elif SUM_TYPE == BOOL
    const sum_t value = total != 0;
#else
    const sum_t value = total;
#endif
#if IS_COMPLEX(SCALE_TYPE) && IS_INTEGER(SUM_TYPE)
    return MAKE(scale_t)((real_t)value, 0);
#else
    return value;
#endif
}

INLINE scale_t activate(int activation, scale_t value) {
#if !IS_INTEGER(SCALE_TYPE) && !IS_COMPLEX(SCALE_TYPE)
    if (activation == RELU)
        return value < 0 ? 0 : value;
    if (activation == GELU) { // by erfc, since 1 + erf cancels for negative values
        const real_t twice_below = erfc(-value * sqrt((real_t)0.5f));
        return twice_below == 0 ? -0.0f : 0.5f * value * twice_below; // also for minus infinity
    }
    if (activation == TANH) // some drivers stop short of 1
        return fabs(value) > 20 ? copysign((real_t)1, value) : tanh(value);
    if (activation >= GELU_TANH) { // x / (1 + exp(-z)), with an exponent that is never positive
        // Each constant is the sum of floats, since a device may have no wider literals.
        const real_t linear = (real_t)0x1.988454p+0f - 0x1.857936p-25f;
        const real_t cubic = (real_t)0x1.2444f2p-4f + 0x1.49b16ap-29f - 0x1.8p-54f;
        const real_t z = activation == GELU_TANH ? value * (linear + cubic * value * value) : value;
        const real_t x = activation == SIGMOID ? 1 : value, e = exp(-fabs(z));
        return z < 0 ? (e == 0 ? 0 : x * e / (1 + e)) : x / (1 + e);
    }
#endif
    return value;
}

INLINE scale_t result_at(const Epilogue *e, Place place, sum_t total) {
    scale_t value = to_scale(total);
#if !REPRODUCIBLE
    scale_t alpha = alpha_at(e, place);
    if (takes_no_run(e, alpha))
        alpha = value = 0;
    value = scale_add(alpha, value, scaled_out(e, place));
#endif
    if (form_of(e).bias_type == IN_JOB)
        value += e->job->shift.value;
    else if (form_of(e).bias_type != NO_TYPE)
        value += load_scale(e->bias, form_of(e).bias_type, index_at(e->job->bias, place));
#if defined(MODULI) && SCALE_TYPE == INT32
    if (form_of(e).activation == RESIDUE) // nearly reduced: from -0.3 to 1.3 times the modulus
        return value - MODULUS(place.member) *
                           mul_hi(as_int(value), (int)(0xffffffffu / MODULUS(place.member)));
#endif
    return activate(form_of(e).activation, value);
}

#if IS_COMPLEX(SCALE_TYPE)
#define STORE_VECTOR(type, to, from) UNROLL for (int i = 0; i < CHUNK; i++) to[i] = from[i]
#elif CHUNK == 4
#define STORE_VECTOR(type, to, from)                                                               \
    *(global type##4 *)to = MAKE(type##4)(from[0], from[1], from[2], from[3])
#else
#define STORE_VECTOR(type, to, from) *(global type##2 *)to = MAKE(type##2)(from[0], from[1])
#endif

// Stores the first `count` of CHUNK values, `stride` elements apart, or all as one vector.
#define STORE(type, convert)                                                                       \
    {                                                                                              \
        type converted[CHUNK];                                                                     \
        global type *first = (global type *)out + index;                                           \
        UNROLL for (int i = 0; i < CHUNK; i++) converted[i] = convert(values[i]);                  \
        if (at_once)                                                                               \
            STORE_VECTOR(type, first, converted);                                                  \
        else                                                                                       \
            UNROLL for (int i = 0; i < CHUNK; i++) if (i < count) first[i * stride] =              \
                converted[i];                                                                      \
        return;                                                                                    \
    }

INLINE void store(Target out, int type, long index, long stride, const scale_t *values, int count,
                  bool at_once) {
    switch (type) {
#if IS_INTEGER(SCALE_TYPE)
    case BOOL: STORE(uchar, (bool))
    case INT8:
    case UINT8: STORE(uchar, (uchar))
    case INT16:
    case UINT16: STORE(ushort, (ushort))
#elif !IS_COMPLEX(SCALE_TYPE)
    case FLOAT16: STORE(ushort, half_bits)
    case BFLOAT16: STORE(ushort, bfloat16_bits)
#endif
#if SCALE_TYPE == FLOAT64
    case FLOAT32: STORE(float, (float))
#elif SCALE_TYPE == COMPLEX128
    case COMPLEX64: STORE(float2, convert_float2)
#endif
    default: STORE(scale_t, (scale_t))
    }
}

// Closes the totals of CHUNK elements of a row, and drops those that lie past the edge.
INLINE void close_totals(const Epilogue *e, Place place, const Chunk *totals) {
    const Job *job = e->job;
    const int count = e->is_inside ? CHUNK : job->n - place.column;
    if (!e->is_inside && (place.row >= job->m || count <= 0))
        return;
    if (form_of(e).suspends) {
        UNROLL for (int i = 0; i < CHUNK; i++) {
            if (i < count)
                e->carried[index_at(job->carried, moved(place, 0, i))] = totals->at[i];
        }
        return;
    }
    scale_t values[CHUNK];
    UNROLL for (int i = 0; i < CHUNK; i++) {
        values[i] = result_at(e, inside(e, moved(place, 0, i)), totals->at[i]);
    }
    store(e->out, form_of(e).result_type, index_at(job->out, place), job->out.column, values, count,
          e->is_aligned || (job->out_in_chunks && count >= CHUNK));
}

INLINE void open_totals(const Epilogue *e, Place place, Chunk *totals) {
    UNROLL for (int i = 0; i < CHUNK; i++) totals->at[i] = open_total(e, moved(place, 0, i));
}

INLINE void fold_runs(const Epilogue *e, Place place, Chunk *totals, const Chunk *runs) {
    UNROLL for (int i = 0; i < CHUNK; i++) {
        totals->at[i] = fold(e, moved(place, 0, i), totals->at[i], runs->at[i]);
    }
}

// Runs the whole epilogue on a chunk whose sums took one run.
INLINE void apply_epilogue(const Epilogue *e, Place place, const Chunk *runs) {
    Chunk totals;
    open_totals(e, place, &totals);
    fold_runs(e, place, &totals, runs);
    close_totals(e, place, &totals);
}

// The same for one element, in a launch that does not suspend.
INLINE void apply_epilogue_to_element(const Epilogue *e, Place place, sum_t run) {
    if (place.row >= e->job->m || place.column >= e->job->n)
        return;
    const scale_t values[CHUNK] = {result_at(e, place, fold(e, place, open_total(e, place), run))};
    store(e->out, form_of(e).result_type, index_at(e->job->out, place), 0, values, 1, false);
}

// Sums are stored with neighbours swapped, and swapped back when read. A vector store takes
// consecutive registers, as a vector load of `b` does; in the same order, each sum would share a
// register bank with its factor, and every FMA would wait a cycle.
INLINE vector_t swapped(vector_t sums) {
#if CHUNK == 4
    return MAKE(vector_t)(sums.y, sums.x, sums.w, sums.z);
#else
    return sums;
#endif
}

INLINE void fill_slot(const Epilogue *e, int slot, int row, int column, const Chunk *runs) {
    e->slots[(long)slot * SLOT_CHUNKS + (row * TILE_COLUMNS + column) / CHUNK] =
        swapped(runs->whole);
}

// Slots whose loads are in flight together. A reproducible fold is long, and slow to compile.
#define GATHERED (REPRODUCIBLE ? 4 : 12)

// Adds up the slots of the split tiles, in the order of k. A work-item takes one chunk.
kernel void gather(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    const Epilogue e = EPILOGUE;
    const Schedule schedule = job.schedule;
    const int tile = get_global_id(0) / SLOT_CHUNKS, chunk = get_global_id(0) % SLOT_CHUNKS;
    if (tile >= schedule.split || is_gated_off(&job, verdict))
        return;
    const Place place = moved(corner_of(schedule, schedule.whole + tile),
                              chunk * CHUNK / TILE_COLUMNS, chunk * CHUNK % TILE_COLUMNS);
    if (place.row >= job.m || place.column >= job.n)
        return;
    const int first = tile + tile * schedule.tile_steps / schedule.worker_steps;
    const int last = tile + ((tile + 1) * schedule.tile_steps - 1) / schedule.worker_steps;
    Chunk totals, runs[GATHERED];
    open_totals(&e, place, &totals);
    ROLLED for (int slot = first; slot <= last; slot += GATHERED) {
        UNROLL for (int i = 0; i < GATHERED; i++) {
            if (slot + i <= last)
                runs[i].whole = swapped(slots[(long)(slot + i) * SLOT_CHUNKS + chunk]);
        }
        UNROLL for (int i = 0; i < GATHERED; i++) {
            if (slot + i <= last)
                fold_runs(&e, place, &totals, &runs[i]);
        }
    }
    close_totals(&e, place, &totals);
}
