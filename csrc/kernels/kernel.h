/* The descriptors, which tell the planner, the packer and the drivers all about a kernel. */
#ifndef CG_KERNELS_KERNEL_H
#define CG_KERNELS_KERNEL_H

#include "core/matrix.h"
#include "kernels/tiles.h"

/* Kernels that are used together, and the name by which CACHEGEMM_ISA asks for them. */
typedef struct cg_isa {
    const char *name;
    unsigned features; /* that all of them need */
    int vector_bytes;
    const struct cg_loops *loops;
} cg_isa;

/* The packer's buffers take panels up to this wide. */
enum { CG_MAX_PANEL_BYTES = 256 };

typedef struct cg_kernel {
    const char *arithmetic, *variant; /* the first two parts of its name */
    const cg_isa *isa;
    unsigned features;

    /* What it reads. A word is what one lane multiplies at a time: `group` consecutive elements
     * along k, in `word` bytes. CG_BOOL stands for bits. */
    cg_type a_type, b_type;
    int group, word;
    int b_group; /* rows of b whose elements lie together in a panel */
    /* It has `tiles` alone, which takes b only in panels, and a only with adjacent words. */
    bool narrow;
    /* If not 0, b is a quantised matrix of so many bits, which is read where it lies. */
    int quantised_bits;
    /* If not NULL, a's words are what this makes of a row of floats, in whole blocks. */
    void (*round_row)(char *to, const char *from, ptrdiff_t count);

    /* When it is exact. */
    cg_type sum;
    int input_bits; /* integers: for inputs that fit in so many bits, sign included */
    bool fused;     /* floats: each multiply-add rounds once */

    /* Its shape, and what it costs: `parts` instructions and registers for each vector of sums. */
    int lanes, parts;
    int mr, nr;
    int dot_sums;                  /* registers of sums in a dot kernel */
    const struct cg_kernel *other; /* the same with another shape of tile; may be NULL */

    cg_tiles_fn *tiles, *stream, *end_stream;
    /* Like `tiles`, for any number of rows, a b without panels, and an update that overwrites.
     * May be NULL. */
    cg_tiles_fn *members;
    cg_tiles_fn *across, *tall; /* may be NULL */
    cg_tiles_fn *const *dots;   /* by the type of a, which they convert as they load; may be NULL */
    /* Copies rows of words into panels nr wide. */
    void (*to_panels)(char *to, ptrdiff_t panel_stride, const char *from, ptrdiff_t from_stride,
                      ptrdiff_t rows, ptrdiff_t cols);
    const struct cg_loops *loops;
} cg_kernel;

/* Words that hold so many elements along k. */
CG_INLINE ptrdiff_t cg_words(const cg_kernel *kernel, ptrdiff_t elements) {
    return (elements + kernel->group - 1) >> __builtin_ctz((unsigned)kernel->group);
}

/* The multiply-adds of one instruction. */
CG_INLINE int cg_terms_at_once(const cg_kernel *kernel) {
    return kernel->lanes * kernel->group / kernel->parts;
}

/* Runs and spans start at multiples of this along k. */
CG_INLINE ptrdiff_t cg_depth_unit(const cg_kernel *kernel) {
    return cg_max(kernel->group, kernel->b_group);
}

CG_INLINE bool cg_widens_b(const cg_kernel *kernel) {
    return cg_size_of(kernel->b_type) < cg_size_of(kernel->a_type);
}

/* Whether b is in the panels that the kernel reads. Signs matter only to a kernel that widens. */
CG_INLINE bool cg_is_prepacked(const cg_matrix *b, const cg_kernel *kernel) {
    return b->panel_cols == kernel->nr && !b->panel_phase && !b->row_phase &&
           cg_max(b->row_group, 1) == kernel->b_group && cg_holds(b, kernel->b_type) &&
           (!cg_widens_b(kernel) || b->type == kernel->b_type);
}

CG_INLINE bool cg_reads_bits(const cg_kernel *kernel) {
    return kernel->a_type == CG_BOOL;
}

#endif
