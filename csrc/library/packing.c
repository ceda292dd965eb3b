/* The native interface's packed and quantised weights. */
#include <stdlib.h>

#include "library/matrices.h"
#include "library/settings.h"
#include "runtime/float_mode.h"

/* Whether the layout's arithmetic is safe. A view with zero strides can be of any size. */
static bool may_fit(const cachegemm_matrix *b) {
    return ((double)b->rows + CG_KIB) * ((double)b->cols + CG_KIB) < 0x1p56;
}

/* Returns a handle for this layout, with zeros as its data; NULL if memory is short. */
static cachegemm_packed *allocate(const cg_packed *layout) {
    cachegemm_packed *packed = malloc(sizeof *packed);
    char *memory = packed ? calloc((size_t)(layout->bytes + layout->alignment), 1) : NULL;
    if (!memory) {
        free(packed);
        return NULL;
    }
    *packed = (cachegemm_packed){*layout, memory};
    packed->stored.matrix.data = memory + -(uintptr_t)memory % (uintptr_t)layout->alignment;
    return packed;
}

static void fill(cg_packed *to, cg_matrix from) {
    const uint64_t float_mode = cg_use_default_float_mode();
    cg_fill_packed(&cg_get_settings()->machine, to, from, 0, 0, to->k, to->n);
    cg_restore_float_mode(float_mode);
}

cachegemm_status cachegemm_pack(const cachegemm_matrix *b, cachegemm_type type,
                                cachegemm_packed **packed) {
    cg_matrix from = {0};
    cg_type stored;
    const cachegemm_status status = packed ? cg_read_matrix(b, &from) : CACHEGEMM_NULL_POINTER;
    if (status)
        return status;
    if (!cg_read_type(type, &stored) || !cg_can_hold(stored, from.type))
        return CACHEGEMM_BAD_TYPE;
    if (!may_fit(b))
        return CACHEGEMM_NO_MEMORY;
    const cg_packed layout =
        cg_lay_out_packed(&cg_get_settings()->machine, stored, b->rows, b->cols);
    cachegemm_packed *made = allocate(&layout);
    if (!made)
        return CACHEGEMM_NO_MEMORY;
    fill(&made->stored, from);
    *packed = made;
    return CACHEGEMM_OK;
}

static bool fits_in_four_bits(const cg_matrix *q, ptrdiff_t rows, ptrdiff_t cols) {
    const int zero = q->type == CG_I8 ? 8 : 0;
    for (ptrdiff_t i = 0; i < rows; i++)
        for (ptrdiff_t j = 0; j < cols; j++)
            if ((uint8_t)(q->data[i * q->row_stride + j * q->col_stride] + zero) >= 16)
                return false;
    return true;
}

/* Reads scale or offset. */
static cachegemm_status read_side(const cachegemm_matrix *given, const cg_packed *layout,
                                  cg_matrix *to) {
    const cachegemm_status status = cg_read_matrix(given, to);
    if (status)
        return status;
    if (to->type == CG_BOOL || cg_is_complex(to->type))
        return CACHEGEMM_BAD_TYPE;
    return given->rows == layout->quantised.groups && given->cols == layout->n
               ? CACHEGEMM_OK
               : CACHEGEMM_BAD_SHAPE;
}

cachegemm_status cachegemm_pack_quantised(const cachegemm_matrix *q, int bits, ptrdiff_t group,
                                          const cachegemm_matrix *scale,
                                          const cachegemm_matrix *offset,
                                          cachegemm_packed **packed) {
    cg_matrix integers = {0}, sides[2] = {{0}, {0}};
    cachegemm_status status = packed ? cg_read_matrix(q, &integers) : CACHEGEMM_NULL_POINTER;
    if (status)
        return status;
    if (cg_signed_of(integers.type) != CG_I8)
        return CACHEGEMM_BAD_TYPE;
    if (!may_fit(q))
        return CACHEGEMM_NO_MEMORY;
    if ((bits != 4 && bits != 8) || group < 0 || (group % CG_BLOCK && group != CG_HALF_BLOCK) ||
        (bits == 4 && !fits_in_four_bits(&integers, q->rows, q->cols)))
        return CACHEGEMM_BAD_QUANTISATION;
    cg_packed layout = {
        .k = q->rows,
        .n = q->cols,
        .quantised = {.bits = bits,
                      .zero = integers.type == CG_I8 ? 1 << (bits - 1) : 0,
                      .group_rows = group ? group : cg_round_up(cg_max(q->rows, 1), CG_BLOCK),
                      .groups = group ? cg_ceil_div(q->rows, group) : 1,
                      .has_offsets = offset != NULL}};
    status = read_side(scale, &layout, &sides[0]);
    if (!status && offset)
        status = read_side(offset, &layout, &sides[1]);
    if (status)
        return status;
    const bool halves = sides[0].type == CG_F16 && (!offset || sides[1].type == CG_F16);
    layout.quantised.side_type = halves ? CG_F16 : CG_F32;
    cg_lay_out_quantised(&cg_get_settings()->machine, &layout);
    cachegemm_packed *made = allocate(&layout);
    if (!made)
        return CACHEGEMM_NO_MEMORY;
    cg_place_quantised(&made->stored, made->stored.matrix.data);
    cg_exchange_integers(&made->stored, integers, true, 0, 0, layout.k, layout.n);
    for (int side = 0; side < (offset ? 2 : 1); side++) {
        cg_packed to = cg_sides_of(&made->stored, side);
        fill(&to, sides[side]);
    }
    cg_bound_quantised(&cg_get_settings()->machine, &made->stored);
    *packed = made;
    return CACHEGEMM_OK;
}

void cachegemm_free_packed(cachegemm_packed *packed) {
    if (packed)
        free(packed->allocation);
    free(packed);
}
