/* The additions of Strassen's method: blocks into the factors of a batch, its products into blocks.
 *
 * Memory sets their speed, so a pass takes a piece of a row from the same place in every block, and
 * goes through both inner levels while those are in the near caches:
 *
 *   16 blocks, each a sum over the outer levels  ->  7 times 4 halfway sums  ->  49 leaves */
#include "drivers/strassen_sums.h"

enum {
    INNER_BLOCKS = 1 << 2 * CG_MAX_INNER,
    BAND = 8, /* rows of a leaf that a thread claims at once */
};

/* A signed sum of blocks. A block's number, in base 4, is its quadrant at each level, less one. */
typedef struct {
    int count, block[CG_MAX_TERMS];
    bool negative[CG_MAX_TERMS];
} terms;

static terms outer_terms(const cg_batch *batch, cg_role role) {
    terms coarse = {.count = 1};
    for (int level = 0, digits = batch->number; level < batch->outer; level++, digits /= 7) {
        const int *quadrants = CG_SEVEN[digits % 7][role];
        terms fine = {0};
        for (int i = 0; i < coarse.count; i++)
            for (int q = 0; q < 2 && quadrants[q]; q++) {
                fine.block[fine.count] = 4 * coarse.block[i] + (int)cg_abs(quadrants[q]) - 1;
                fine.negative[fine.count++] = coarse.negative[i] != (quadrants[q] < 0);
            }
        coarse = fine;
    }
    return coarse;
}

/* A pass over one of the three matrices. */
typedef struct {
    cg_matrix whole, leaf;
    ptrdiff_t rows, cols, leaves_apart;
    const char *row_factors, *col_factors;
    cg_role role;
    const cg_batch *batch;
    const cg_additions *add;
    cg_sums sums; /* one for each inner block; a piece adds the factors */
    cg_update updates[CG_MAX_TERMS];
} pass;

static void sum_blocks(const pass *p, const cg_sums *sums, cg_pieces to, cg_matrix from,
                       ptrdiff_t count, char *spare) {
    const cg_type type = p->leaf.type;
    const ptrdiff_t bytes = count * cg_size_of(type);
    if (cg_holds(&from, type) && cg_is_dense(&from, 1, count)) {
        p->add->gather(to, from.data, sums, bytes);
        return;
    }
    cg_offsets places[CG_MAX_TERMS];
    cg_sums converted = *sums;
    converted.count = 1;
    converted.ahead = 0;
    converted.places = places;
    for (ptrdiff_t block = 0; block < sums->count; block++, to.data += to.apart) {
        for (ptrdiff_t term = 0; term < sums->terms; term++) {
            cg_matrix source = from;
            places[term] = sums->places[block * sums->terms + term];
            source.data += places[term].data;
            places[term].data = term * to.apart;
            cg_copy(p->batch->loops, cg_row_major(spare + places[term].data, type, 0), source, 1,
                    count);
        }
        p->add->gather(to, spare, &converted, bytes);
    }
}

/* One step between levels, in the direction of the pass. */
static void cross_level(const pass *p, cg_pieces four, cg_pieces seven, bool leaves,
                        ptrdiff_t bytes, ptrdiff_t ahead) {
    if (p->role == CG_PRODUCT)
        p->add->join(four, seven, bytes, ahead);
    else
        p->add->split(seven, four, p->role, leaves && p->batch->far, bytes);
}

static void pass_piece(const pass *p, ptrdiff_t i, ptrdiff_t j, ptrdiff_t count, char *scratch) {
    const int inner = p->batch->inner;
    const bool summing = p->role != CG_PRODUCT;
    const ptrdiff_t bytes = count * cg_size_of(p->leaf.type), slot = cg_round_up(bytes, CG_LINE);
    const cg_matrix whole = cg_from(p->whole, i, j);
    cg_sums sums = p->sums;
    /* A piece is too short for the hardware to fetch it in time, so each fetches the next. */
    const ptrdiff_t down = j + count == p->cols, across = down ? -j : count;
    sums.ahead = down * p->whole.row_stride + across * p->whole.col_stride;
    const ptrdiff_t ahead = down * p->leaf.row_stride + across * p->leaf.col_stride;
    sums.row_factors = p->row_factors + i * cg_size_of(p->leaf.type);
    sums.col_factors = p->col_factors + j * cg_size_of(p->leaf.type);
    cg_pieces leaves = {cg_from(p->leaf, i, j).data, p->leaves_apart};
    const cg_pieces blocks = {inner ? scratch : leaves.data, slot};
    const cg_pieces quadrants = {scratch, 4 * slot},
                    halfway = {scratch + INNER_BLOCKS * slot, 4 * slot};

    if (summing)
        sum_blocks(p, &sums, blocks, whole, count, halfway.data);
    if (inner == 1)
        cross_level(p, blocks, leaves, true, slot, ahead);
    if (inner == 2) {
        if (summing)
            cross_level(p, quadrants, halfway, false, 4 * slot, 0);
        for (ptrdiff_t part = 0; part < 7; part++, leaves.data += 7 * leaves.apart)
            cross_level(p, (cg_pieces){halfway.data + part * halfway.apart, slot}, leaves, true,
                        slot, ahead);
        if (!summing)
            cross_level(p, quadrants, halfway, false, 4 * slot, 0);
    }
    if (!summing)
        p->add->scatter(whole.data, &sums, blocks, bytes);
}

static void pass_band(void *argument, int thread, ptrdiff_t index) {
    const pass *p = argument;
    const ptrdiff_t room = CG_PIECE / cg_size_of(p->leaf.type);
    for (ptrdiff_t i = index * BAND; i < cg_min((index + 1) * BAND, p->rows); i++)
        for (ptrdiff_t j = 0; j < p->cols; j += room)
            pass_piece(p, i, j, cg_min(room, p->cols - j),
                       p->batch->scratch + (ptrdiff_t)thread * CG_BATCH_SCRATCH);
    p->add->end_far_stores();
}

static cg_offsets place_of(const pass *p, ptrdiff_t block) {
    ptrdiff_t row = 0, col = 0;
    for (int level = 0; block; level++, block /= 4) {
        row += (block / 2 % 2) << level;
        col += (block % 2) << level;
    }
    const ptrdiff_t i = row * p->rows, j = col * p->cols, size = cg_size_of(p->leaf.type);
    return (cg_offsets){cg_from(p->whole, i, j).data - p->whole.data, i * size, j * size};
}

static void transpose_pass(pass *p, cg_offsets *places) {
    const pass old = *p;
    p->whole = cg_transposed(old.whole);
    p->leaf = cg_transposed(old.leaf);
    p->rows = old.cols;
    p->cols = old.rows;
    p->row_factors = old.col_factors;
    p->col_factors = old.row_factors;
    for (ptrdiff_t i = 0; i < p->sums.count * p->sums.terms; i++)
        places[i] = (cg_offsets){places[i].data, places[i].col, places[i].row};
}

/* `p` comes with its matrices, factors and updates. */
static void run_pass(pass p, const cg_batch *batch, const terms *outer) {
    cg_offsets places[INNER_BLOCKS * CG_MAX_TERMS];
    p.batch = batch;
    p.add = batch->loops->additions[cg_real_of(p.leaf.type)];
    p.sums = (cg_sums){1 << 2 * batch->inner, outer->count, places, .updates = p.updates};
    for (ptrdiff_t block = 0; block < p.sums.count; block++)
        for (int term = 0; term < outer->count; term++)
            places[block * outer->count + term] =
                place_of(&p, outer->block[term] * p.sums.count + block);
    if (p.leaf.col_stride != cg_size_of(p.leaf.type))
        transpose_pass(&p, places);
    cg_for_each(batch->team, cg_ceil_div(p.rows, BAND), pass_band, &p);
}

static void sum_factor(pass p, const cg_batch *batch) {
    const terms outer = outer_terms(batch, p.role);
    for (int term = 0; term < outer.count; term++)
        p.updates[term].alpha = cg_scalar_of(p.leaf.type, outer.negative[term] ? -1 : 1);
    run_pass(p, batch, &outer);
}

void cg_sum_factors(const cg_batch *batch) {
    const cg_problem *whole = &batch->whole, *leaf = &batch->leaves;
    const cg_scales *by = &batch->scales;
    sum_factor((pass){whole->a, leaf->a, leaf->m, leaf->k, batch->apart.a, by->rows, by->terms,
                      .role = CG_FACTOR_A},
               batch);
    sum_factor((pass){whole->b, leaf->b, leaf->k, leaf->n, batch->apart.b, by->terms, by->cols,
                      .role = CG_FACTOR_B},
               batch);
}

void cg_add_products(cg_batch *batch) {
    const cg_problem *whole = &batch->whole, *leaf = &batch->leaves;
    const double alpha = cg_real_at(whole->sum, whole->alpha.data);
    const terms outer = outer_terms(batch, CG_PRODUCT);
    pass p = {whole->out, leaf->out, leaf->m, leaf->n, batch->apart.out, .role = CG_PRODUCT};
    p.row_factors = batch->scales.rows_back;
    p.col_factors = batch->scales.cols_back;
    for (int term = 0; term < outer.count; term++) {
        const uint64_t bit = (uint64_t)1 << outer.block[term];
        const double beta = batch->begun & bit ? 1 : cg_real_at(whole->sum, whole->beta);
        p.updates[term] =
            (cg_update){cg_scalar_of(whole->sum, outer.negative[term] ? -alpha : alpha),
                        cg_scalar_of(whole->sum, beta), beta == 0};
        batch->begun |= bit;
    }
    run_pass(p, batch, &outer);
}
