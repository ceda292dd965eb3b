/* Lays out the buffers that a product's blocks need. */
#include "plan/layout.h"

/* Returns the offset of `bytes` more in a workspace that has `*used`. A line is left before each
 * buffer: a dot kernel may read that far back. */
static ptrdiff_t reserve(ptrdiff_t *used, ptrdiff_t bytes) {
    if (!bytes)
        return 0;
    const ptrdiff_t offset = *used + CG_LINE;
    *used = offset + cg_round_up(bytes, CG_LINE);
    return offset;
}

static void lay_out_small(cg_layout *to, const cg_problem *p, const cg_route *route,
                          const cg_blocks *blocks) {
    const ptrdiff_t each = blocks->chunk * route->kernel->word;
    to->thread.a = reserve(&to->thread.bytes, route->a == CG_PACKED ? each * p->m * p->k : 0);
    to->thread.b = reserve(&to->thread.bytes, route->b == CG_PACKED ? each * p->k * p->n : 0);
    to->thread.c = reserve(&to->thread.bytes, route->direct ? 0 : each * p->m * p->n);
}

static void lay_out_thin(cg_layout *to, const cg_route *route, const cg_blocks *blocks) {
    const ptrdiff_t column_bytes = blocks->mc * route->kernel->word * route->kernel->parts;
    to->thread.a = reserve(&to->thread.bytes, blocks->mc * blocks->a_stride);
    to->thread.b = reserve(&to->thread.bytes, blocks->chunk * CG_SLAB * blocks->b_stride);
    to->thread.carry =
        reserve(&to->thread.bytes, route->form == CG_FORM_STREAM ? blocks->nc * column_bytes : 0);
    to->thread.c = reserve(&to->thread.bytes, blocks->mc * blocks->c_stride);
}

static void lay_out_blocked(cg_layout *to, const cg_route *route, const cg_blocks *blocks) {
    const ptrdiff_t macro_tiles = blocks->row_groups * (blocks->block_cols / blocks->nc);
    const ptrdiff_t panels = cg_div(blocks->nc, cg_panel_cols(route));
    to->product.macro_tiles = reserve(&to->product.bytes, macro_tiles * CG_LINE);
    to->thread.b = reserve(&to->thread.bytes, panels * blocks->b_stride);
    if (blocks->shares_a) {
        const ptrdiff_t rows = (blocks->threads > 1 ? 2 : 1) * blocks->mc;
        to->product.stamps =
            reserve(&to->product.bytes, rows / blocks->chunk * (ptrdiff_t)sizeof(ptrdiff_t));
        to->product.a = reserve(&to->product.bytes, rows * blocks->a_stride);
    } else {
        to->thread.a = reserve(&to->thread.bytes, blocks->chunk * blocks->a_stride);
    }
    if (blocks->keeps_sums)
        to->product.c = reserve(&to->product.bytes, blocks->mc * blocks->c_stride);
    else
        to->thread.c = reserve(&to->thread.bytes, blocks->chunk * blocks->c_stride);
}

cg_layout cg_lay_out(const cg_problem *p, const cg_route *route, const cg_division *division,
                     const cg_blocks *blocks) {
    cg_layout to = {0};
    if (route->path == CG_SMALL) {
        lay_out_small(&to, p, route, blocks);
        to.member.bytes = to.thread.bytes;
    } else if (route->path != CG_SCALE) {
        if (division->slice) { /* a total may be of a wider type than the kernel's sums */
            const ptrdiff_t size = cg_max(route->kernel->word, cg_size_of(p->sum));
            to.member.total = reserve(&to.member.bytes, division->m * division->n * size);
            to.member.partials =
                reserve(&to.member.bytes,
                        division->slice_batch * cg_partial_bytes(division, route->kernel));
        }
        (route->path == CG_THIN ? lay_out_thin : lay_out_blocked)(&to, route, blocks);
        to.product.threads = reserve(&to.product.bytes, blocks->threads * to.thread.bytes);
        to.member.products = reserve(&to.member.bytes, division->slice_threads * to.product.bytes);
    }
    to.bytes = division->member_threads * to.member.bytes;
    return to;
}
