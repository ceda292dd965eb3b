/* The descriptors, which tell the planner, the packer and the drivers all about a kernel. */
#ifndef CG_KERNELS_KERNEL_H
#define CG_KERNELS_KERNEL_H

#include "kernels/tiles.h"

/* Kernels that are used together, and the name by which CACHEGEMM_ISA asks for them. */
typedef struct cg_isa {
    const char *name;
    unsigned features; /* that all of them need */
    int vector_bytes;
    const struct cg_loops *loops;
} cg_isa;

/* The packer's buffers take panels up to this wide. */
enum { CG_MAX_PANEL_BYTES = 512 };

/* One run of an operand, which has just been packed: `lines` rows of a, or columns of a panel of b.
 * Each has `words` words, and then the room for its side data. */
typedef struct {
    char *data;
    ptrdiff_t lines, words;
    ptrdiff_t line_stride, word_stride;
    cg_type other; /* the type that the other operand has in the problem */
} cg_packed_run;

/* How a kernel reads one of its operands. */
typedef struct {
    cg_type type; /* of the elements; CG_BOOL stands for bits */
    int group;    /* b: the rows whose elements lie together in a panel */
    /* b: if not 0, it is a quantised matrix of so many bits, which is read where it lies. */
    int quantised_bits;
    /* a: if not NULL, the words are what this makes of a row of floats, in whole blocks of `block`
     * elements. */
    void (*encode)(char *to, const char *from, ptrdiff_t count);
    int block;
    /* Side data, such as sums or scales: so many bytes, in whole words, follow each run of each row
     * of a or column of b, as if k went on. `after_packing` fills them in, and may change the run.
     * Such an operand is always packed, and the kernel is `panels_only`. */
    int side_bytes;
    int side_bytes_per_word; /* and so many more for each word of the run */
    void (*after_packing)(const cg_packed_run *run);
} cg_format;

/* When the planner considers a kernel. */
typedef enum {
    CG_GENERAL = 1 << 0, /* for any operands: every sum type and operation needs one */
    CG_FASTER = 1 << 1,  /* in place of the general one, wherever it suits */
    CG_READING = 1 << 2, /* for a b that is stored in its panels, if that beats packing b again */
    CG_RIVAL = 1 << 3,   /* beside the chosen one; the route with fewer cycles wins */
    CG_STORING = 1 << 4, /* a Packed of the type that it reads is stored in its panels */
} cg_use;

struct cg_kernel;
struct cg_needs;
struct cg_microarch;
typedef bool cg_suits_fn(const struct cg_kernel *kernel, const struct cg_needs *needs,
                         const struct cg_microarch *arch);

typedef struct cg_kernel {
    const char *arithmetic, *variant; /* the first two parts of its name */
    const cg_isa *isa;
    unsigned features;

    /* When it is exact, and wanted. */
    unsigned uses; /* cg_use bits */
    cg_operation operation;
    cg_type sum;
    int input_bits;     /* integers: for inputs that fit in so many bits, sign included */
    bool fused;         /* floats: each multiply-add rounds once */
    cg_suits_fn *suits; /* if not NULL, this decides in place of the last three */
    /* If not 0, `suits` needs the bounds that a scan finds with a and b read as their formats'
     * types. A scan may stop above this limit. */
    double scan_limit;
    bool needs_full_lines; /* it gains only where lines overlap, as core/fullness.h has it */

    /* What it reads. A word is what one lane multiplies at a time: `group` consecutive elements
     * along k, in `word` bytes. */
    cg_format a, b;
    int group, word;
    bool panels_only; /* it takes b only in panels, and a only with adjacent words */

    /* Its shape, and what it costs: `parts` instructions and registers for each vector of sums. */
    int lanes, parts;
    int mr, nr;
    int ticks_per_tile;            /* if not 0, it fetches ahead so often, however long a run is */
    int dot_sums;                  /* registers of sums in the dot form */
    int lone_cols;                 /* a result of one row is `lone` up to this width */
    const struct cg_kernel *other; /* the same with another shape of tile; may be NULL */

    /* It has CG_FORM_TILE or CG_FORM_DECODE, and any of the others. */
    cg_tiles_fn *forms[CG_FORM_COUNT];
    cg_tiles_fn *end_stream;
    cg_tiles_fn *const *widening_dots; /* dot forms for a narrower a, by its type; may be NULL */
    /* Names the special body that a form gives this call to, or returns NULL. May be NULL. */
    const char *(*body)(cg_form form, const cg_tiles *tiles);
    /* Copies rows of words into panels nr wide. */
    void (*to_panels)(char *to, ptrdiff_t panel_stride, const char *from, ptrdiff_t from_stride,
                      ptrdiff_t rows, ptrdiff_t cols);
    const struct cg_loops *loops;
} cg_kernel;

/* The conditions of conditions.c. */
cg_suits_fn cg_suits_bytes, cg_suits_bfloat_pairs, cg_suits_stored_panels, cg_suits_real_b,
    cg_suits_expanding, cg_suits_rounding, cg_suits_winograd;
/* The reciprocal of float32's least normal number, and a magnitude of which 32 still fit in it. */
#define CG_FINEST_VALUE 0x1p126
#define CG_MOST_ROUNDED 0x1p121

/* Words that hold so many elements along k. */
CG_INLINE ptrdiff_t cg_words(const cg_kernel *kernel, ptrdiff_t elements) {
    return (elements + kernel->group - 1) >> __builtin_ctz((unsigned)kernel->group);
}

/* The room that each word of an operand takes when it is packed. */
CG_INLINE ptrdiff_t cg_word_room(const cg_kernel *kernel, const cg_format *format) {
    return kernel->word + format->side_bytes_per_word;
}

/* The bytes of a packed row of a, or column of b, with so many elements in runs of `run`. */
CG_INLINE ptrdiff_t cg_line_bytes(const cg_kernel *kernel, const cg_format *format,
                                  ptrdiff_t elements, ptrdiff_t run) {
    const ptrdiff_t sides =
        format->side_bytes ? cg_ceil_div(elements, run) * format->side_bytes : 0;
    if (format->encode)
        elements = cg_round_up(elements, format->block);
    return cg_words(kernel, elements) * cg_word_room(kernel, format) + sides;
}

/* The multiply-adds of one instruction. */
CG_INLINE int cg_terms_at_once(const cg_kernel *kernel) {
    return kernel->lanes * kernel->group / kernel->parts;
}

/* Runs and slices start at multiples of this along k. */
CG_INLINE ptrdiff_t cg_depth_unit(const cg_kernel *kernel) {
    return cg_max(kernel->group, kernel->b.group);
}

CG_INLINE bool cg_widens_b(const cg_kernel *kernel) {
    return cg_size_of(kernel->b.type) < cg_size_of(kernel->a.type);
}

CG_INLINE bool cg_is_bits(const cg_format *format) {
    return format->type == CG_BOOL;
}

/* Whether the format holds plain elements, so that an operand of its type can be read in place. */
CG_INLINE bool cg_is_plain_format(const cg_format *format) {
    return !cg_is_bits(format) && !format->quantised_bits && !format->encode && !format->side_bytes;
}

#endif
