// Multiplies one stage with `mma.sync`, a warp at a time: compute capability 8.0 and up.
//
// MMA is the instruction. It takes a slice of k: 32 bytes, or eight float64. On Hopper it adds
// those eight as a chain of FMAs would, in their order, so it can serve mode "reproducible".

#define STAGES_IN_USE 0 // by products still running when `multiply_stage` returns
#define SLICE (ELEMENT_BYTES == 8 ? 8 : 32 / ELEMENT_BYTES)

#if ELEMENT_BYTES == 8
typedef double word_t;
#else
typedef uint word_t;
#endif

// This work-item's share of 16 lines of one slice, in quarters of 8 lines by half a slice. For
// `a` the quarters go through the lines first, and for `b` through k, as the instruction wants.
typedef struct {
    word_t at[4];
} Fragment;

INLINE uint quarter_offset(bool is_b, bool along_k, uint quarter) {
    const uint line_half = is_b ? quarter / 2 : quarter % 2;
    const uint k_half = is_b ? quarter % 2 : quarter / 2;
    return offset_of(along_k, line_half * 8, k_half * (SLICE / 2));
}

INLINE Fragment read_fragment(bool is_b, uint stage, int line, int slice) {
    const bool along_k = is_b ? B_ALONG_K : A_ALONG_K;
    const uint lane = item_id() % 32, first = is_b ? warp_column() : warp_row();
    const uint start = stage + (is_b ? B_START : 0), step = offset_of(along_k, line, slice * SLICE);
    Fragment f;
#if ELEMENT_BYTES == 8
    const uint own = swizzled(offset_of(along_k, first + lane / 4, lane % 4));
    UNROLL for (int quarter = 0; quarter < 4; quarter++) {
        const uint more = swizzled(step + quarter_offset(is_b, along_k, quarter));
        const uint address = start + displaced(own, more);
        __asm__ volatile("ld.shared.f64 %0, [%1];" : "=d"(f.at[quarter]) : "r"(address));
    }
#else
    // Each group of eight lanes names the eight rows of one quarter.
    const uint own = swizzled(offset_of(along_k, first, 0) + lane % 8 * ROW_BYTES +
                              quarter_offset(is_b, along_k, lane / 8));
#define LDMATRIX(variant)                                                                          \
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4" variant ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                     : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])                  \
                     : "r"(start + displaced(own, step)))
    if (along_k)
        LDMATRIX("");
    else
        LDMATRIX(".trans");
#endif
    return f;
}

// Adds the product of 16 lines of `a` and 8 of `b` to four sums.
INLINE void multiply_block(part_t *sums, const word_t *a, const word_t *b) {
#if NARROW_MMA // all that compute capability 8.0 has for float64: 8 x 8, with half a slice
    UNROLL for (int quarter = 0; quarter < 4; quarter++) {
        part_t *pair = sums + quarter % 2 * 2;
        __asm__ volatile(MMA " {%0, %1}, {%2}, {%3}, {%0, %1};"
                         : "+d"(pair[0]), "+d"(pair[1])
                         : "d"(a[quarter]), "d"(b[quarter / 2]));
    }
#else
    __asm__ volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : SUM_REGISTER(sums[0]), SUM_REGISTER(sums[1]), SUM_REGISTER(sums[2]),
                       SUM_REGISTER(sums[3])
                     : WORD_REGISTER(a[0]), WORD_REGISTER(a[1]), WORD_REGISTER(a[2]),
                       WORD_REGISTER(a[3]), WORD_REGISTER(b[0]), WORD_REGISTER(b[1]));
#endif
}

typedef struct {
    Fragment a[WARP_ROWS / 16], b[WARP_COLUMNS / 16];
} Slice;

INLINE void read_slice(uint stage, int slice, Slice *into) {
    UNROLL for (int j = 0; j < WARP_COLUMNS / 16; j++) {
#if B_WIDENS
        const Integers integers = read_integers(stage, 16 * j, slice);
        EACH(i, 4) into->b[j].at[i] = widened_pair(&integers, i / 2, i % 2);
#else
        into->b[j] = read_fragment(true, stage, 16 * j, slice);
#endif
    }
    UNROLL for (int i = 0; i < WARP_ROWS / 16; i++) {
        into->a[i] = read_fragment(false, stage, 16 * i, slice);
    }
}

INLINE void multiply_slices(part_t *sums, const Slice *left, const Slice *right) {
    UNROLL for (int i = 0; i < WARP_ROWS / 16; i++) {
        UNROLL for (int j = 0; j < WARP_COLUMNS / 8; j++) {
            multiply_block(sums + (i * WARP_COLUMNS / 8 + j) * 4, left->a[i].at,
                           right->b[j / 2].at + j % 2 * 2);
        }
    }
}

// Conjugates a float64 fragment, of whose slice so many terms exist. Past those both operands are
// +0, and `a` becomes -0: a chain can underflow to -0, and only a product of -0 leaves it so.
INLINE void set_signs(Fragment *f, bool is_b, bool conjugates, int terms) {
#if ELEMENT_BYTES == 8
    const int lane = item_id() % 32;
    UNROLL for (int quarter = 0; quarter < 4; quarter++) {
        const bool exists = (is_b ? quarter % 2 : quarter / 2) * 4 + lane % 4 < terms;
        const bool flips = exists ? PARTS == 2 && conjugates && lane / 4 % 2 : !is_b;
        f->at[quarter] = as_double(as_ulong(f->at[quarter]) ^ (ulong)flips << 63);
    }
#endif
}

INLINE void multiply_terms(const Job *job, part_t *sums, uint stage, int k_left, bool sets_signs) {
    UNROLL for (int slice = 0; slice < TILE_DEPTH / SLICE / (1 + TF32); slice++) {
        Slice high, low;
        read_slice(stage, slice, &high);
        if (sets_signs) {
            const int terms = k_left - slice * SLICE;
            UNROLL for (int i = 0; i < WARP_ROWS / 16; i++) {
                set_signs(&high.a[i], false, job->conjugate_a, terms);
            }
            UNROLL for (int j = 0; j < WARP_COLUMNS / 16; j++) {
                set_signs(&high.b[j], true, job->conjugate_b, terms);
            }
        }
        if (TF32) {
            read_slice(stage, slice + 2, &low);
            multiply_slices(sums, &low, &high);
            multiply_slices(sums, &high, &low);
        }
        multiply_slices(sums, &high, &high);
    }
}

// Only REPRODUCIBLE minds the signs of zeros. Otherwise subtiles.cl conjugates the sums, for less.
INLINE void multiply_stage(const Job *job, part_t *sums, uint stage, int k_left) {
    const bool conjugates = PARTS == 2 && (job->conjugate_a || job->conjugate_b);
    if (REPRODUCIBLE && (conjugates || k_left < TILE_DEPTH))
        multiply_terms(job, sums, stage, k_left, true);
    else
        multiply_terms(job, sums, stage, k_left, false);
}

INLINE void publish_copies(void) {}
INLINE void release_stage(void) {}
INLINE void await_sums(part_t *sums) {}
