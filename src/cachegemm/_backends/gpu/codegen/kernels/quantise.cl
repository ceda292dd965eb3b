// Rounds a matrix of SOURCE_TYPE to quantised weights, step by step as _checks/_quantising.py does.
//
// A work-item takes one group of one column. PEAKS lists the integers to try for its largest value.

typedef struct {
    Source data;
    long first, step;
    int column, start, count; // the terms that exist; none in a panel's padding
} Group;

// Neighbouring work-items go along the source's fast axis. A spare one gets a negative column.
INLINE Group own_group(const TwoViews *job, Source source) {
    const uint depth = (job->terms + BRICK_DEPTH - 1) / BRICK_DEPTH * BRICK_DEPTH;
    const uint size = B_GROUP ? B_GROUP : depth, groups = (depth + size - 1) / size;
    const uint columns = (job->columns + PANEL_COLUMNS - 1) / PANEL_COLUMNS * PANEL_COLUMNS;
    const uint id = get_global_id(0);
    const bool along_k = job->from.row == 1;
    const int column = along_k ? id / groups : id % columns;
    const int start = (along_k ? id % groups : id / columns) * size;
    const int count = column < job->columns ? min((int)size, job->terms - start) : 0;
    return MAKE(Group){source,        index_of(job->from, 0, start, column),
                       job->from.row, id < groups * columns ? column : -1,
                       start,         count};
}

INLINE float value_at(const Group *group, int p) {
    return load_real(group->data, SOURCE_TYPE, group->first + p * group->step);
}

// Returns the value of the largest magnitude, or else a NaN that the group has.
INLINE float peak_of(const Group *group) {
    float low = 0, high = 0;
    for (int p = 0; p < group->count; p++) {
        const float value = value_at(group, p);
        if (isnan(value))
            return value;
        low = fmin(low, value), high = fmax(high, value);
    }
    return -low > high ? low : high;
}

kernel void measure(PARAMETERS TwoViews job, Source source, global float *peaks) {
    AWAIT_EARLIER_KERNELS;
    const Group group = own_group(&job, source);
    if (group.column >= 0 && group.column < job.columns)
        peaks[index_of(job.to, 0, group.start / LARGER(B_GROUP, 1), group.column)] =
            peak_of(&group);
}

// OpenCL promises the rounding of a quotient only in float64.
INLINE float quotient(float x, float y) {
#if DEVICE_HAS_DOUBLE
    volatile double divisor = y; // or compilers would go back to float32
    return x / divisor;
#else
    return x / y;
#endif
}

INLINE float nearest_integer(float value, float scale) {
    const float whole = rint(quotient(value, scale == 0 ? 1 : scale));
    return fmin(fmax(whole, -1.0f * B_ZERO), B_ZERO - 1.0f);
}

INLINE float as_stored(float scale) {
    const ushort bits = half_bits(scale);
    return B_SIDE_TYPE == FLOAT16 ? vload_half(0, (const half *)&bits) : scale;
}

INLINE float best_scale(const Group *group) {
    const float peak = peak_of(group), integers[] = {PEAKS};
    float best = 0, least = as_float(0x7f800000);
    for (uint i = 0; i < sizeof integers / sizeof(float); i++) {
        const float scale = as_stored(quotient(peak, integers[i]));
        float total = 0;
        for (int p = 0; p < group->count; p++) {
            const float value = value_at(group, p);
            const float error = quotient(nearest_integer(value, scale) * scale - value, peak);
            total += error * error;
        }
        if (total < least && peak != 0)
            best = scale, least = total;
    }
    return best;
}

kernel void quantise(PARAMETERS TwoViews job, Source source, Target target) {
    AWAIT_EARLIER_KERNELS;
    const Group group = own_group(&job, source);
    if (group.column < 0)
        return;
    const Column column = open_column(target, job.to, group.column);
    const float scale = best_scale(&group);
    if (B_SIDE_TYPE == FLOAT16)
        *(global ushort *)sides_at(column, group.start) = half_bits(scale);
    else
        *(global float *)sides_at(column, group.start) = scale;
    const int left = (job.terms + BRICK_DEPTH - 1) / BRICK_DEPTH * BRICK_DEPTH - group.start;
    for (int p = 0; p < (B_GROUP ? min(B_GROUP, left) : left); p += 8) {
        uint words[2] = {0, 0};
        EACH(i, 8) {
            const float value = p + i < group.count ? value_at(&group, p + i) : 0;
            const uint u = (int)nearest_integer(value, scale) + B_ZERO;
            words[place_in_octet(i) / 32] |= u << place_in_octet(i) % 32;
        }
        EACH(i, B_BITS / 4)((global uint *)octet_at(column, group.start + p))[i] = words[i];
    }
}
