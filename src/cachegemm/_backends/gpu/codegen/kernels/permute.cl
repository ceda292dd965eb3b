// Copies a tensor of any axes and strides to another layout, in words of type WORD.
//
// Without TRANSPOSES, neighbouring work-items take neighbouring words in the order of the axes.
// With it, the axes before `split` make up the columns of a matrix, and run along the source. The
// others make up its rows, and run along the target. A work-group then takes a square of SIDE x
// SIDE words through local memory.

// Strides and offsets are in words. The first axis varies fastest. This matches _job.py.
typedef struct {
    long from, to;
    long columns, rows; // without TRANSPOSES, there is one row
    int split, count;
    struct {
        long size, from, to;
    } axes[MOST_AXES];
} Permutation;

typedef struct {
    long from, to;
} Offsets;

// Finds the nth combination of some axes. Dividing is far cheaper in 32 bits.
INLINE Offsets offsets_of(const Permutation *p, int first, int end, ulong nth) {
    Offsets found = {0, 0};
    ROLLED for (int i = first; i < end - 1; i++) {
        const ulong size = p->axes[i].size;
        const ulong rest = (nth | size) >> 32 ? nth / size : (uint)nth / (uint)size;
        found.from += (long)(nth - rest * size) * p->axes[i].from;
        found.to += (long)(nth - rest * size) * p->axes[i].to;
        nth = rest;
    }
    found.from += (long)nth * p->axes[end - 1].from;
    found.to += (long)nth * p->axes[end - 1].to;
    return found;
}

#define ITEMS (SIDE * LINES)
#define TURNS (TRANSPOSES ? SIDE / LINES : FLAT_TURNS)
#define EACH_TURN(i) UNROLL for (int i = 0; i < TURNS; i++)

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
permute(PARAMETERS Permutation p, global const WORD *source, global WORD *target) {
    AWAIT_EARLIER_KERNELS;
    const uint id = get_local_id(0) % ITEMS, group = get_group_id(0);
    source += p.from, target += p.to;
    WORD words[TURNS]; // all loads come before the first store, so that they are in flight together
#if TRANSPOSES
    LOCAL_ARRAY WORD square[SIDE][SIDE + (sizeof(WORD) < 4 ? 4 / sizeof(WORD) : 1)];
    LOCAL_ARRAY Offsets lines[2][SIDE]; // of the square's columns, and of its rows
    const uint across = (p.columns + SIDE - 1) / SIDE, lane = id % SIDE, line = id / SIDE;
    const long left = (long)(group % across) * SIDE, top = (long)(group / across) * SIDE;
    // Lines past the edge repeat the last one, which is safe to read.
    for (uint is_row = line; is_row < 2; is_row += LINES) {
        const long nth = min((is_row ? top : left) + lane, (is_row ? p.rows : p.columns) - 1);
        lines[is_row][lane] = offsets_of(&p, is_row ? p.split : 0, is_row ? p.count : p.split, nth);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    source += lines[0][lane].from, target += lines[1][lane].to;
    EACH_TURN(i) words[i] = source[lines[1][line + i * LINES].from];
    EACH_TURN(i) square[line + i * LINES][lane] = words[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_TURN(i) {
        if (top + lane < p.rows && left + line + i * LINES < p.columns)
            target[lines[0][line + i * LINES].to] = square[lane][line + i * LINES];
    }
#else
    const long first = (long)group * TURNS * ITEMS + id;
    long places[TURNS];
    EACH_TURN(i) {
        const Offsets own = offsets_of(&p, 0, p.count, min(first + i * ITEMS, p.columns - 1));
        words[i] = source[own.from], places[i] = own.to;
    }
    EACH_TURN(i) {
        if (first + i * ITEMS < p.columns)
            target[places[i]] = words[i];
    }
#endif
}
