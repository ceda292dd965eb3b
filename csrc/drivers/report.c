/* Describes a plan for `plan()`. */
#include "drivers/drivers.h"
#include "drivers/strips.h"
#include "kernels/registry.h"

static const char *path_name(const cg_plan *plan) {
    static const char *const plain[] = {"scale", "small", "thin", "blocked"};
    const bool small = plan->route.path == CG_SMALL;
    switch (plan->route.form) {
    case CG_FORM_STREAM: return "thin-stream";
    case CG_FORM_ACROSS: return "small-across";
    case CG_FORM_TALL: return small ? "small-tall" : "blocked-tall";
    case CG_FORM_DOT: return small ? "small-dot" : "blocked-dot";
    default: return plan->division.triangle ? "blocked-gram" : plain[plan->route.path];
    }
}

/* The first call of the kernel, as the drivers will make it. Its pointers are not for use. */
static cg_tiles first_call(const cg_plan *plan) {
    const cg_problem *p = &plan->problem;
    const cg_route *route = &plan->route;
    const cg_blocks *blocks = &plan->blocks;
    const bool small = route->path == CG_SMALL, members = route->form == CG_FORM_MEMBERS;
    const ptrdiff_t word = route->kernel->word, mr = blocks->mr;
    const ptrdiff_t rows =
        route->path == CG_BLOCKED ? cg_min(blocks->chunk, plan->division.m) : plan->division.m;
    const ptrdiff_t whole = members ? 0 : cg_whole_strips(plan, rows);
    cg_tiles t = {.rows = members ? rows
                          : whole ? mr
                                  : cg_edge_strip(rows, mr),
                  .cols = small ? p->n : cg_min(blocks->nc, plan->division.n),
                  .k = cg_min(blocks->kc, plan->division.k) >> blocks->k_shift,
                  .count = cg_max(whole, 1),
                  .update = &plan->first};
    cg_start_tiles(plan, &t);
    cg_aim_a(plan, &t, &p->a, route->a == CG_PACKED ? "" : NULL);
    cg_aim_b(plan, &t, &p->b, route->b == CG_PACKED ? "" : NULL);
    if (small && route->a == CG_PACKED) {
        const bool wide =
            p->axes && cg_stages_side_by_side(&p->a, p->m, p->k, p->stack[p->axes - 1].a);
        t.a_row = (wide ? blocks->chunk : 1) * p->k * word;
    }
    t.a_next = mr * t.a_row;
    t.a_row *= blocks->interleave ? t.count : 1;
    t.ahead.left = blocks->look_ahead && !blocks->interleave;
    return t;
}

static const char *body_name(const cg_plan *plan) {
    static const char *const plain[CG_FORM_COUNT] = {
        [CG_FORM_TILE] = "tile",    [CG_FORM_DECODE] = "decode", [CG_FORM_STREAM] = "stream",
        [CG_FORM_DOT] = "dot",      [CG_FORM_TALL] = "tall",     [CG_FORM_MEMBERS] = "members",
        [CG_FORM_ACROSS] = "across"};
    const cg_route *route = &plan->route;
    if (route->path == CG_SCALE)
        return "none";
    const cg_tiles tiles = first_call(plan);
    const char *special = route->kernel->body ? route->kernel->body(route->form, &tiles) : NULL;
    return special ? special : plain[route->form];
}

void cg_report_plan(const cg_plan *plan, cg_report *report) {
    static const char *const packings[] = {"in place", "per thread", "prepacked"};
    const cg_division *division = &plan->division;
    const cg_blocks *blocks = &plan->blocks;
    const cg_kernel *kernel = plan->route.kernel;
    *report = (cg_report){
        .kernel = cg_kernel_index(kernel),
        .path = path_name(plan),
        .body = body_name(plan),
        .pack_a = blocks->shares_a ? "shared" : packings[plan->route.a],
        .pack_b = packings[plan->route.b],
        .transposed = plan->route.transposed,
        .mr = blocks->mr,
        .nr = plan->route.form == CG_FORM_DOT ? plan->problem.n : kernel->nr,
        .mc = blocks->mc,
        .kc = blocks->kc,
        .nc = blocks->nc,
        .a_stride = blocks->a_stride * kernel->group / kernel->word,
        .b_stride = blocks->b_stride * kernel->group / kernel->word,
        .k_splits = division->k ? cg_ceil_div(plan->problem.k, division->k) : 1,
        .threads = cg_count_threads(plan),
        .workspace = plan->layout.bytes,
        .m = division->m,
        .n = division->n,
        .k = division->k,
        .members = division->members,
        .grain = division->grain,
        .slice_batch = division->slice_batch,
        .chunk = blocks->chunk,
        .block_cols = blocks->block_cols,
        .row_groups = blocks->row_groups,
        .member_threads = division->member_threads,
        .slice_threads = division->slice_threads,
    };
}
