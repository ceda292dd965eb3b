/* Strassen's additions, for elements of type REAL in vectors of type VECTOR. Each step takes a
 * cache line from several pieces, since memory delivers more to several streams than to one. */

#define A(name) CG_PASTE(name, REAL)
#define ELEMENT CG_PASTE(any, REAL)
#define AT(address) ((CG_PASTE(any, VECTOR) *)(address))
#define FMA CG_PASTE(fma, VECTOR)
#define PER_LINE (CG_LINE / VECTOR_BYTES)

CG_INLINE VECTOR A(row_factor)(const cg_sums *sums, const cg_offsets *place) {
    return *(const ELEMENT *)(sums->row_factors + place->row) - (VECTOR){0};
}

CG_INLINE void A(gather_one)(char *to, const char *from, const cg_sums *sums,
                             const cg_offsets *places, const int terms, ptrdiff_t bytes) {
    const char *x[CG_MAX_TERMS], *by_col[CG_MAX_TERMS];
    VECTOR by_row[CG_MAX_TERMS];
    EACH (term, terms) {
        x[term] = from + places[term].data;
        by_col[term] = sums->col_factors + places[term].col;
        by_row[term] = sums->updates[term].alpha.REAL * A(row_factor)(sums, &places[term]);
    }
    const ptrdiff_t ahead = sums->ahead;
    ptrdiff_t at = 0;
    for (; at + CG_LINE <= bytes; at += CG_LINE) {
        EACH (term, terms)
            __builtin_prefetch(x[term] + at + ahead, 0, 2);
        EACH (v, PER_LINE) {
            VECTOR total = {0};
            EACH (term, terms)
                total = FMA(by_row[term] * AT(by_col[term] + at)[v], AT(x[term] + at)[v], total);
            AT(to + at)[v] = total;
        }
    }
    for (; at < bytes; at += sizeof(ELEMENT)) {
        ELEMENT total = 0;
        EACH (term, terms)
            total += by_row[term][0] * *(const ELEMENT *)(by_col[term] + at) *
                     *(const ELEMENT *)(x[term] + at);
        *(ELEMENT *)(to + at) = total;
    }
}

static void A(gather)(cg_pieces to, const char *from, const cg_sums *sums, ptrdiff_t bytes) {
    for (ptrdiff_t i = 0; i < sums->count; i++, to.data += to.apart) {
        const cg_offsets *places = sums->places + i * sums->terms;
        switch (sums->terms) {
        case 1: A(gather_one)(to.data, from, sums, places, 1, bytes); break;
        case 2: A(gather_one)(to.data, from, sums, places, 2, bytes); break;
        case 4: A(gather_one)(to.data, from, sums, places, 4, bytes); break;
        default: A(gather_one)(to.data, from, sums, places, 8, bytes);
        }
    }
}

static void A(scatter)(char *to, const cg_sums *sums, cg_pieces from, ptrdiff_t bytes) {
    for (ptrdiff_t i = 0; i < sums->count; i++, from.data += from.apart)
        for (ptrdiff_t term = 0; term < sums->terms; term++) {
            const cg_update how = sums->updates[term];
            const cg_offsets *place = &sums->places[i * sums->terms + term];
            const VECTOR alpha = how.alpha.REAL - (VECTOR){0}, beta = how.beta.REAL - (VECTOR){0};
            const VECTOR by_row = A(row_factor)(sums, place);
            const char *by_col = sums->col_factors + place->col;
            char *c = to + place->data;
            ptrdiff_t at = 0;
            for (const char *next = c + sums->ahead; at + CG_LINE <= bytes; at += CG_LINE) {
                __builtin_prefetch(next + at, 1, 2);
                EACH (v, PER_LINE) {
                    const VECTOR x = by_row * AT(by_col + at)[v] * AT(from.data + at)[v];
                    const VECTOR kept = how.overwrite ? beta : beta * (VECTOR)AT(c + at)[v];
                    AT(c + at)[v] = FMA(alpha, x, kept);
                }
            }
            for (; at < bytes; at += sizeof(ELEMENT)) {
                const ELEMENT x = by_row[0] * *(const ELEMENT *)(by_col + at) *
                                  *(const ELEMENT *)(from.data + at);
                *(ELEMENT *)(c + at) =
                    alpha[0] * x + (how.overwrite ? beta[0] : beta[0] * *(ELEMENT *)(c + at));
            }
        }
}

CG_INLINE void A(split_as)(cg_pieces seven, cg_pieces four, const cg_role role, bool far,
                           ptrdiff_t bytes) {
    for (ptrdiff_t at = 0; at < bytes; at += CG_LINE) {
        VECTOR x[4][PER_LINE];
        EACH (quadrant, 4)
            EACH (v, PER_LINE)
                x[quadrant][v] = AT(four.data + quadrant * four.apart + at)[v];
        EACH (product, 7) {
            const int first = CG_SEVEN[product][role][0], second = CG_SEVEN[product][role][1];
            char *to = seven.data + product * seven.apart + at;
            EACH (v, PER_LINE) {
                VECTOR total = x[first - 1][v];
                if (second)
                    total = second > 0 ? total + x[second - 1][v] : total - x[-second - 1][v];
                if (far)
                    store_far(to + v * VECTOR_BYTES, (ints)total);
                else
                    AT(to)[v] = total;
            }
        }
    }
}

static void A(split)(cg_pieces seven, cg_pieces four, cg_role role, bool far, ptrdiff_t bytes) {
    if (role == CG_FACTOR_A)
        A(split_as)(seven, four, CG_FACTOR_A, far, bytes);
    else
        A(split_as)(seven, four, CG_FACTOR_B, far, bytes);
}

static void A(join)(cg_pieces four, cg_pieces seven, ptrdiff_t bytes, ptrdiff_t ahead) {
    for (ptrdiff_t at = 0; at < bytes; at += CG_LINE) {
        VECTOR total[4][PER_LINE] = {0};
        EACH (product, 7) {
            const char *from = seven.data + product * seven.apart + at;
            __builtin_prefetch(from + ahead, 0, 2);
            EACH (v, PER_LINE)
                EACH (i, 2) {
                    const int quadrant = CG_SEVEN[product][CG_PRODUCT][i];
                    if (quadrant > 0)
                        total[quadrant - 1][v] += AT(from)[v];
                    else if (quadrant < 0)
                        total[-quadrant - 1][v] -= AT(from)[v];
                }
        }
        EACH (quadrant, 4)
            EACH (v, PER_LINE)
                AT(four.data + quadrant * four.apart + at)[v] = total[quadrant][v];
    }
}

static const cg_additions A(additions) = {A(gather), A(scatter), A(split), A(join), end_far_stores};

#undef A
#undef ELEMENT
#undef AT
#undef FMA
#undef PER_LINE
#undef REAL
#undef VECTOR
