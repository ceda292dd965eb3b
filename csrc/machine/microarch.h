/* Every number that the planner has from measurement. microarch.c has a row of them for each CPU.
 */
#ifndef CG_MACHINE_MICROARCH_H
#define CG_MACHINE_MICROARCH_H

#include "machine/features.h"

/* Where one path gives way to another. Work is counted in multiply-adds. */
typedef struct {
    /* Up to these sizes the set-up of any path but the small one would show. A converted member is
     * staged whole and uses no grouped kernel, so it has to be smaller. */
    ptrdiff_t small_side, small_converted_work, slight_work, slight_converted_work;
    double large_member_work; /* from here on, a float member of a stack is faster when packed */
    ptrdiff_t gram_side;      /* below this, the tiles on the diagonal are most of the work */
    ptrdiff_t most_dot_cols;  /* with more, a tile wins even if b has to be transposed for it */
    ptrdiff_t pack_rows;      /* with fewer, b's elements are used too seldom to repay packing */
    ptrdiff_t prepacked_rows; /* up to here a stays in L2 while prepacked panels stream past */
    ptrdiff_t
        expanding_rows; /* with more, a quantised b is better expanded once than by each strip */
    ptrdiff_t widening_rows; /* with more, rounding a to 16-bit pairs is no faster than floats */
    ptrdiff_t bfloat_rows;   /* from here on, bfloat16 is faster in pairs than widened */
    /* In mode "fast", Winograd's kernels win on cubes from these sides on: for float32, float64 and
     * the complex types. They need a CPU whose adders work beside its multipliers. */
    ptrdiff_t winograd_side, double_winograd_side, complex_winograd_side;
    ptrdiff_t scan_side; /* with fewer uses of each element, a scan costs more than it saves */
    /* Rows or columns that repay grouping integers, or bits, element by element. */
    ptrdiff_t group_side, bit_group_side;
    /* Sums that would overflow a narrow kernel still take it, if slices of k this long do not. */
    ptrdiff_t shortest_narrow_slice;
    ptrdiff_t tall_terms; /* with fewer, the tall kernel does not repay its start and its end */
    ptrdiff_t reshaped_panels; /* a result up to so wide may take the kernel's other tile */
    /* Lanes run across a stack of so many members, if one part in so many of their elements lies
     * that way already. The rest has to be transposed. */
    ptrdiff_t across_members, across_parts;
} cg_path_limits;

/* Where an operand is better read in place than packed. */
typedef struct {
    /* A tile can follow so many rows of b where they lie. For every `followed_a_rows` of a, it
     * takes as many again to repay the streaming kernel's passes over its sums. */
    ptrdiff_t followed_rows, followed_a_rows;
    ptrdiff_t few_strips;   /* so many read a b that is in L2 sooner than it could be packed */
    double near_share;      /* b counts as in L2 up to this share of it */
    double row_near_share;  /* the same for one row of a, which streams faster than several */
    ptrdiff_t short_strip;  /* so many lines fit in L1, at a stride that spreads over its sets */
    ptrdiff_t few_panels;   /* so many panels do not repay packing a, whatever its stride */
    ptrdiff_t row_bytes;    /* nor does a row of the result this long, if a's stride spreads */
    ptrdiff_t stride_bytes; /* up to this stride, a block of a fits in L2 where it lies */
    ptrdiff_t dense_bytes;  /* up to this stride, a walk down columns is one stream */
    ptrdiff_t dense_rows;   /* which so many times more rows of a can follow */
    /* A product of so few multiply-adds, with a k up to `short_strip`, is over before a packed b
     * repays its set-up. */
    double brief_work;
    /* Strides that are multiples of these favour a few sets of L1, and of L2. */
    ptrdiff_t l1_period, l2_period;
} cg_packing_limits;

/* Cycles. They are rough: they only rank routes, and size a team. */
typedef struct {
    double call, epilogue; /* once */
    double second_route;   /* to weigh the product the other way round */
    double copy, from_memory, short_runs,
        sharing; /* for a byte; `sharing` moves it between cores */
    double convert, transpose, gather, expand, repack; /* for an element */
    double widen;     /* the multiply-adds that widening a vector of b displaces */
    double latency;   /* of one step of a chain */
    double lone_gain; /* from splitting a tiny result's chains */
    double vector_step,
        lone_vector_step; /* of a tile's row: for each vector, or for its only one */
    /* One step of a dot kernel's column: with one group of columns, with several, and with several
     * whose loads cross a cache line in each of at least `crossing_rows` rows. */
    double dot_step, grouped_dot_step, crossing_dot_step;
    ptrdiff_t crossing_rows;
    double tall_step, tall_row,
        tall_end; /* of the tall kernel: a step at least, a row in it, a row's end */
    /* Adding up a result's lanes: once, and for each byte of a vector of 8-byte words or of others.
     * In a stack it costs more, since it forgoes the kernel that is made for stacks. */
    double dot_end, dot_end_byte8, dot_end_byte, stack_dot_end;
    double point_step;     /* for a vector of points */
    ptrdiff_t many_points; /* with fewer, a product is done before a plan for it would be */
    double gram_share;     /* of the whole product, for one triangle and its mirror image */
    ptrdiff_t far_stride;  /* bytes: from here on, a walk down columns goes in short runs */
} cg_costs;

/* The sizes of blocks, beside what the caches dictate. Runs are counted in words. */
typedef struct {
    ptrdiff_t shortest_run, longest_run; /* short runs update the result too often */
    ptrdiff_t unreused_run; /* where no strip of a is reused, L1 does not limit a run */
    ptrdiff_t streamed_run;
    ptrdiff_t longest_boxed_run; /* a run grows up to this, to end where a tensor's axes do */
    ptrdiff_t strided_run_parts; /* a run shrinks so, where each step of a takes a line or two */
    double run_stretch;          /* rather than one more, short, run */
    ptrdiff_t chunk_bytes;       /* rows of a that are packed and used while in the near caches */
    ptrdiff_t streamed_bytes;    /* the same where a is read in place, in a few long streams */
    ptrdiff_t scratch_bytes;     /* of sums that wait for the epilogue */
    ptrdiff_t across_bytes; /* of a batch whose members lie in lanes, and are read again from L2 */
    ptrdiff_t slabs_bytes;  /* of b, packed at once and used while in L1 */
    ptrdiff_t thin_panels;  /* that the thin path takes together */
    /* At least so many rows and strips, so that each read of a's columns is whole lines. */
    ptrdiff_t transposed_rows, transposed_strips;
    /* For each thread. More would pack b less often, but each row of the result may lie in a page
     * of its own, and a TLB holds 1,500 or so. */
    ptrdiff_t rows_in_reach;
    ptrdiff_t most_cols;  /* of a block of b, however short its runs */
    ptrdiff_t few_uses;   /* up to so many rows, a block of b gets half of its usual room */
    ptrdiff_t short_sums; /* up to this k, writing the result takes much of the time */
    /* With such a k, a result of up to so many times L2's size gains nothing by being fetched. */
    ptrdiff_t near_l2s;
    ptrdiff_t unfetched_rows; /* up to so many, the hardware alone keeps up on the thin path */
    ptrdiff_t far_l2s;        /* operands of so many times L2's size are fetched ahead */
} cg_block_limits;

/* What is worth a thread. */
typedef struct {
    ptrdiff_t
        thread_work; /* with fewer multiply-adds, handing work over costs more than it saves */
    double work_per_cycle;     /* the pace at which that is reckoned */
    ptrdiff_t float_pace;      /* how many times faster than that this CPU's float kernels are */
    ptrdiff_t task_cycles;     /* a claim's cost disappears in this much work */
    ptrdiff_t brief_cycles;    /* about what it takes a sleeping thread to get to work */
    ptrdiff_t tasks;           /* for each thread, so that a slow one holds up little */
    ptrdiff_t thin_tasks;      /* the same for prepacked panels on the thin path */
    ptrdiff_t quantised_tasks; /* and for quantised ones, where each task has to pack a again */
    double inner_surplus;      /* threads work within items that could feed so many times as many */
    ptrdiff_t moved_l2s;       /* a result up to so many times L2's size moves between cores */
    double least_share;        /* of a product's cycles that count, whatever that move costs */
    ptrdiff_t rows_for_own_b;  /* a thread with fewer spends longer copying b again than it saves */
    ptrdiff_t rows_to_help;    /* left in another thread's task, to repay packing its b again */
    /* The least of a row that is worth a thread: on the thin path, as a part, and as a block. */
    ptrdiff_t stream_bytes, part_bytes, block_bytes;
    ptrdiff_t wanted_parts; /* a product with fewer independent parts has its k cut up */
    /* Long enough that adding up the partial results costs about a hundredth of making them. */
    ptrdiff_t shortest_slice, shortest_thin_slice;
} cg_thread_limits;

typedef struct {
    ptrdiff_t side;    /* of a sub-product at which one level breaks even */
    double cold_share; /* a leaf's start on cold caches takes as long as a cube of this share */
    /* What a level may cost. It loses accuracy, and its passes slow down when other programs load
     * the memory, so a smaller gain can become a loss. */
    double worthwhile;
} cg_strassen_limits;

/* The search for nearest neighbours. */
typedef struct {
    ptrdiff_t most_queries; /* in a block: more would push its products out of the near caches */
    ptrdiff_t own_queries;  /* with so many for each thread, threads share the queries */
    /* Points come in about so many blocks, which are shuffled, and in blocks between these sizes.
     * Each packs the queries again. */
    ptrdiff_t point_blocks, fewest_points, most_points;
    ptrdiff_t first_points; /* that show whether the products dismiss enough; then twice as many */
    ptrdiff_t direct_share; /* they do not if one pair in so many has to be scored directly */
    ptrdiff_t staged_bytes; /* of points that are read a second time while in L2 */
    /* Reading a point costs as much as so many queries, and filtering a product as so many terms.
     */
    ptrdiff_t reading_queries, filter_terms;
    ptrdiff_t thread_shares; /* of `thread_work` that repay a thread's own lists */
    /* A sample pays from this k on, while a query has at most so many terms for each neighbour. Its
     * step is a prime, so as to miss the data's own periods; its margin is in standard deviations.
     */
    ptrdiff_t sampled_k, sample_step;
    double sampled_terms, sample_margin;
    /* Bytes pay above this width, with about so many points for a neighbour. A point that is not a
     * row takes `column_reads` times as long to read, and then so many times more are needed. */
    ptrdiff_t byte_width, byte_points, column_reads;
    ptrdiff_t rounding_queries; /* that repay rounding the points for them */
    ptrdiff_t stored_queries;   /* up to so many multiply stored integers, without that rounding */
    ptrdiff_t byte_queries;     /* in a block, which shares one rounding */
    ptrdiff_t own_terms;        /* for each neighbour: one more query is shared, to round less */
    ptrdiff_t lone_queries;     /* up to so many are too few for a tile of bytes or bits */
    ptrdiff_t lone_width;       /* from here on, one query sums its differences faster directly */
    ptrdiff_t gather_queries;   /* copying a point that a mask keeps costs as much as so many */
    /* closest.c pays from so many queries on, among points of up to so many values in all. */
    ptrdiff_t closest_queries, closest_values;
} cg_search_limits;

/* What `accelerate` counts in a piece of work; or the price of one of each, in nanoseconds.
 * The functions that count, in python/accelerate/, say what they are for each way. */
typedef struct {
    double calls, members;
    double lines;             /* starts of an inner loop */
    double steps, slow_steps; /* of arithmetic */
    double tails;             /* what is left over from an unrolled loop, or from whole tiles */
    /* Bytes of the operands that are read with their memory's grain, and against it; bytes of the
     * result; and those of all three that L2 does not hold, and that L3 does not. */
    double along, across, written, far, distant;
    double teams;          /* calls that take several threads, which divide the nine counts above */
    double serial, shared; /* the steps and the bytes that this has taken off a thread */
} cg_work;

/* The ways to compute something, each of which has its own prices. */
typedef enum {
    CG_OWN_CALL,
    CG_OWN_COPIES,
    CG_OWN_SMALL_COPIES,
    CG_OWN_SMALL,
    CG_OWN_MEMBERS,
    CG_OWN_TINY_MEMBERS,
    CG_OWN_SMALL_DOTS,
    CG_OWN_ACROSS,
    CG_OWN_TILES,
    CG_OWN_FEW_ROWS,
    CG_OWN_DOTS,
    CG_OWN_POINTS,
    CG_OWN_TALL,
    CG_OWN_INTEGERS,
    CG_OWN_EINSUM,
    CG_OWN_TENSORDOT,
    CG_OWN_DIFFERENCES,
    CG_OWN_COSINES,
    CG_OWN_BITS,
    CG_NUMPY_CALL,
    CG_NUMPY_UFUNC,
    CG_NUMPY_DOT,
    CG_NUMPY_TENSORDOT,
    CG_NUMPY_COPY,
    CG_NUMPY_MIRROR,
    CG_NUMPY_BOOLS,
    CG_NUMPY_INTEGERS,
    CG_NUMPY_HALVES,
    CG_NUMPY_FLOATS,
    CG_EINSUM_CALL,
    CG_EINSUM_BOOLS,
    CG_EINSUM_INTEGERS,
    CG_EINSUM_HALVES,
    CG_EINSUM_FLOATS,
    CG_EINSUM_COMPLEX,
    CG_OPENBLAS_SINGLE,
    CG_OPENBLAS_DOUBLE,
    CG_OPENBLAS_COMPLEX,
    CG_OPENBLAS_GRAM,
    CG_OPENBLAS_ROWS,
    CG_OPENBLAS_COLUMNS,
    CG_OPENBLAS_COMPLEX_ROWS,
    CG_OPENBLAS_COMPLEX_COLUMNS,
    CG_OPENBLAS_DOT,
    CG_TORCH_CALL,
    CG_TORCH_INTEGERS,
    CG_TORCH_HALVES,
    CG_TORCH_BFLOATS,
    CG_MKL_PLAIN,
    CG_MKL_TRANSPOSING,
    CG_MKL_OUTER,
    CG_MKL_SHALLOW,
    CG_MKL_THIN,
    CG_MKL_THIN_BATCH,
    CG_MKL_COMPLEX,
    CG_MKL_THIN_COMPLEX,
    CG_MKL_ROWS,
    CG_MKL_COLUMNS,
    CG_SCIPY_BLAS_CALL,
    CG_SCIPY_CALL,
    CG_SCIPY_DIFFERENCES,
    CG_SCIPY_COSINE,
    CG_SCIPY_CORRELATION,
    CG_SCIPY_JACCARD,
    CG_WAY_COUNT
} cg_way;

/* How the libraries from which `accelerate` takes work compare with the kernels. */
typedef struct {
    const cg_work *prices; /* by cg_way */
    /* Work is taken if the library is expected to need so many times as long: the loops of numpy
     * and scipy, OpenBLAS, torch's loop, and MKL. It covers the estimates' error. */
    double loop_margin, openblas_margin, torch_margin, mkl_margin;
    double mkl_sure_work; /* multiply-adds from which MKL loses, whatever the estimates say */
    double unpacked_work; /* up to so many, OpenBLAS has kernels that copy nothing */
    double double_lag;    /* its float64 arithmetic takes so many times what the prices say */
} cg_rivals;

/* rivals.c */
extern const cg_rivals cg_rivals_on_zen3, cg_rivals_on_zen4, cg_rivals_on_zen5,
    cg_rivals_with_avx512, cg_rivals_with_avx2, cg_rivals_elsewhere;

typedef struct cg_microarch {
    const char *name;
    cg_cpu_id cpu;    /* 0 in a field matches any */
    int vector_bytes; /* of the kernels in use; 0 matches any */
    cg_path_limits paths;
    cg_packing_limits packing;
    cg_costs costs;
    cg_block_limits blocks;
    cg_thread_limits threads;
    cg_search_limits search;
    cg_strassen_limits strassen;
    const cg_rivals *rivals;
} cg_microarch;

/* The first row that matches. */
const cg_microarch *cg_find_microarch(cg_cpu_id cpu, int vector_bytes);

#endif
