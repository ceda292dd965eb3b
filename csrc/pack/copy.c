/* Copies between matrices of any strides and types, by way of a few contiguous loops. */
#include "pack/copy.h"

#include "pack/scatter.h"

/* Lines shorter than this cost more in calls and loop ends than they do in elements. */
enum { SHORT_LINE = 16 };

/* What a copy of bytes needs to know of a matrix. */
typedef struct {
    char *data;
    ptrdiff_t row_stride, col_stride;
} lines;

CG_INLINE lines lines_of(const cg_matrix *m) {
    return (lines){m->data, m->row_stride, m->col_stride};
}

CG_INLINE lines turned(lines x) {
    return (lines){x.data, x.col_stride, x.row_stride};
}

/* Where rows are short, the inner loop runs down a band of columns that stays in L1. */
CG_INLINE void move_elements(const size_t size, lines to, lines from, ptrdiff_t rows,
                             ptrdiff_t cols) {
    enum { BAND = 64 };
    const bool down = cols < SHORT_LINE && rows > cols;
    const lines target = down ? turned(to) : to, source = down ? turned(from) : from;
    const ptrdiff_t height = down ? cols : rows, length = down ? rows : cols;
    for (ptrdiff_t start = 0, band = down ? BAND : length; start < length; start += band)
        for (ptrdiff_t i = 0, count = cg_min(band, length - start); i < height; i++) {
            char *restrict x = target.data + i * target.row_stride + start * target.col_stride;
            const char *y = source.data + i * source.row_stride + start * source.col_stride;
#pragma GCC unroll 4
            for (ptrdiff_t j = 0; j < count; j++)
                /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): both have data */
                memcpy(x + j * target.col_stride, y + j * source.col_stride, size);
        }
}

/* Copies bytes between matrices of one element size. Rows are the direction to read in. */
CG_INLINE void move_bytes(const cg_loops *loops, ptrdiff_t size, lines to, lines from,
                          ptrdiff_t rows, ptrdiff_t cols) {
    if (from.col_stride == size && to.col_stride == size && cols >= SHORT_LINE) {
        for (ptrdiff_t i = 0; i < rows; i++)
            /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): both have data */
            memcpy(to.data + i * to.row_stride, from.data + i * from.row_stride,
                   (size_t)(cols * size));
        return;
    }
    if (from.col_stride == 2 * size && to.col_stride == size && cols >= SHORT_LINE &&
        (size == 4 || size == 8)) {
        for (ptrdiff_t i = 0; i < rows; i++)
            (size == 4 ? loops->alternate4 : loops->alternate8)(
                to.data + i * to.row_stride, from.data + i * from.row_stride, cols);
        return;
    }
    cg_transpose_fn *transpose = loops->transpose[size];
    if (transpose && from.col_stride == size && to.row_stride == size &&
        transpose(to.data, to.col_stride, from.data, from.row_stride, rows, cols))
        return;
    switch (size) {
    case 1: move_elements(1, to, from, rows, cols); break;
    case 2: move_elements(2, to, from, rows, cols); break;
    case 4: move_elements(4, to, from, rows, cols); break;
    case 8: move_elements(8, to, from, rows, cols); break;
    default: move_elements(16, to, from, rows, cols);
    }
}

static void move(const cg_loops *loops, const cg_matrix *to, const cg_matrix *from, ptrdiff_t rows,
                 ptrdiff_t cols) {
    move_bytes(loops, cg_size_of(from->type), lines_of(to), lines_of(from), rows, cols);
}

/* NOLINTBEGIN(clang-analyzer-core.CallAndMessage): the analyser takes pieces to be empty */
static void swap_bytes(char *values, cg_type type, ptrdiff_t count) {
    const ptrdiff_t size = cg_size_of(cg_real_of(type));
    for (const char *end = values + count * cg_size_of(type); values < end; values += size) {
        if (size == 2)
            *(uint16_t *)values = __builtin_bswap16(*(uint16_t *)values);
        else if (size == 4)
            *(uint32_t *)values = __builtin_bswap32(*(uint32_t *)values);
        else if (size == 8)
            *(uint64_t *)values = __builtin_bswap64(*(uint64_t *)values);
    }
}
/* NOLINTEND(clang-analyzer-core.CallAndMessage) */

/* Spreads `count` reals out in place, each followed by an imaginary zero. */
CG_INLINE void make_complex(const size_t size, char *values, ptrdiff_t count) {
    for (size_t i = (size_t)count; i-- > 0;) {
        memmove(values + 2 * i * size, values + i * size, size);
        memset(values + (2 * i + 1) * size, 0, size);
    }
}

/* Converts a line of elements like those of `kind`, but in native byte order. */
static void convert(const cg_loops *loops, char *to, cg_type to_type, const char *from,
                    const cg_matrix *kind, ptrdiff_t count) {
    const cg_type from_type = kind->type;
    const cg_type to_real = cg_signed_of(cg_real_of(to_type)), from_real = cg_real_of(from_type);
    const ptrdiff_t reals = count * cg_reals_in(from_type);
    const bool same = to_real == cg_signed_of(from_real);
    if (same && cg_is_complex(to_type) && !cg_is_complex(from_type)) {
        loops->as_complex[to_real](to, from, count);
        return;
    }
    if (!same)
        loops->convert[from_real][to_real](to, from, reals);
    else if (!kind->conjugate)
        /* NOLINTNEXTLINE(clang-analyzer-unix.cstring.UninitializedRead): no piece is empty */
        memcpy(to, from, (size_t)(reals * cg_size_of(to_real)));
    if (kind->conjugate)
        loops->conjugate[to_real](to, same ? from : to, count);
    if (to_type == CG_C64 && !cg_is_complex(from_type))
        make_complex(4, to, count);
    else if (to_type == CG_C128 && !cg_is_complex(from_type))
        make_complex(8, to, count);
}

/* Gathers, converts and scatters one piece, leaving out the steps that it does not need. */
static void copy_piece(const cg_loops *loops, const cg_matrix *to, const cg_matrix *from,
                       ptrdiff_t rows, ptrdiff_t cols) {
    cg_piece gathered, converted;
    const ptrdiff_t count = rows * cols;
    const char *source = from->data;
    if (from->swapped || !cg_is_dense(from, rows, cols)) {
        cg_matrix dense = cg_row_major(gathered.bytes, from->type, cols * cg_size_of(from->type));
        move(loops, &dense, from, rows, cols);
        if (from->swapped)
            swap_bytes(gathered.bytes, from->type, count);
        source = gathered.bytes;
    }
    if (!to->swapped && cg_is_dense(to, rows, cols)) {
        convert(loops, to->data, to->type, source, from, count);
        return;
    }
    convert(loops, converted.bytes, to->type, source, from, count);

    if (to->swapped)
        swap_bytes(converted.bytes, to->type, count);
    cg_matrix dense = cg_row_major(converted.bytes, to->type, cols * cg_size_of(to->type));
    move(loops, to, &dense, rows, cols);
}

static void copy_rows(const cg_loops *loops, const cg_matrix *to, const cg_matrix *from,
                      ptrdiff_t rows, ptrdiff_t cols) {
    const ptrdiff_t to_size = cg_size_of(to->type), from_size = cg_size_of(from->type);
    const bool plain = !to->swapped && !from->swapped;
    if (plain && cg_holds(from, to->type)) {
        move(loops, to, from, rows, cols);
        return;
    }
    if (plain && from->col_stride == from_size && to->col_stride == to_size && cols >= SHORT_LINE) {
        for (ptrdiff_t i = 0; i < rows; i++)
            convert(loops, to->data + i * to->row_stride, to->type,
                    from->data + i * from->row_stride, from, cols);
        return;
    }
    /* A piece that is to be written down columns needs some height. */
    const ptrdiff_t room = CG_PIECE / cg_max(to_size, from_size);
    const ptrdiff_t least_rows = cg_runs_along_rows(to, rows, cols) ? 1 : cg_min(rows, SHORT_LINE);
    const ptrdiff_t width = cg_min(cols, room / least_rows), height = room / width;
    for (ptrdiff_t i = 0; i < rows; i += height)
        for (ptrdiff_t j = 0; j < cols; j += width) {
            cg_matrix to_piece = cg_from(*to, i, j), from_piece = cg_from(*from, i, j);
            copy_piece(loops, &to_piece, &from_piece, cg_min(height, rows - i),
                       cg_min(width, cols - j));
        }
}

/* Whole blocks go straight to rows of floats. The rest takes a block at a time through a buffer. */
CG_NOINLINE void expand_panel(const cg_loops *loops, cg_matrix to, cg_matrix from, ptrdiff_t rows,
                              ptrdiff_t cols) {
    const cg_quantised *q = from.quantised;
    const bool direct = cols == CG_QUANTISED_COLS && cg_holds(&to, CG_F32) && to.col_stride == 4;
    const ptrdiff_t top = (from.data - q->data) % q->panel_stride / from.row_stride;
    for (ptrdiff_t i = 0, high; i < rows; i += high) {
        const ptrdiff_t skipped = (top + i) % CG_BLOCK;
        const char *place = from.data + (i - skipped) * from.row_stride;
        const cg_matrix part = cg_from(to, i, 0);
        if (direct && !skipped && rows - i >= CG_BLOCK) {
            high = cg_round_down(rows - i, CG_BLOCK);
            loops->expand(part.data, part.row_stride, q, place, high / CG_BLOCK);
            continue;
        }
        float block[CG_BLOCK][CG_QUANTISED_COLS];
        const cg_matrix expanded =
            cg_row_major(&block[skipped][from.panel_phase], CG_F32, sizeof *block);
        high = cg_min(CG_BLOCK - skipped, rows - i);
        loops->expand((char *)block, sizeof *block, q, place, 1);
        copy_rows(loops, &part, &expanded, high, cols);
    }
}

CG_NOINLINE void ungroup_panel(const cg_loops *loops, cg_matrix to, cg_matrix from, ptrdiff_t rows,
                               ptrdiff_t cols) {
    const ptrdiff_t size = cg_size_of(from.type), group = from.row_group;
    const ptrdiff_t room = cg_round_down(CG_PIECE / (cols * size), group);
    cg_piece plain;
    for (ptrdiff_t top = -from.row_phase; top < rows; top += room) {
        const ptrdiff_t high = cg_min(room, rows - top), first = cg_max(top, 0);
        const cg_matrix part = cg_from(to, first, 0);
        const cg_matrix source =
            cg_from(cg_row_major(plain.bytes, from.type, cols * size), first - top, 0);
        loops->ungroup[size][group](plain.bytes,
                                    from.data + (top + from.row_phase) * from.row_stride,
                                    group * from.row_stride, cg_ceil_div(high, group), cols);
        cg_copy(loops, part, source, top + high - first, cols);
    }
}

void cg_copy(const cg_loops *loops, cg_matrix to, cg_matrix from, ptrdiff_t rows, ptrdiff_t cols) {
    if (cg_is_scattered(&to) || cg_is_scattered(&from)) {
        cg_copy_scattered(loops, &to, &from, rows, cols);
        return;
    }
    if (from.panel_cols) {
        for (ptrdiff_t j = 0, width; j < cols; j += width) {
            cg_matrix panel = cg_from(from, 0, j), part = cg_from(to, 0, j);
            width = cg_min(cols - j, panel.panel_cols - panel.panel_phase);
            panel.panel_cols = 0;
            if (from.quantised)
                expand_panel(loops, part, panel, rows, width);
            else if (from.row_group > 1)
                ungroup_panel(loops, part, panel, rows, width);
            else
                cg_copy(loops, part, panel, rows, width);
        }
        return;
    }
    if (!cg_runs_along_rows(&from, rows, cols)) {
        const ptrdiff_t length = rows;
        to = cg_transposed(to);
        from = cg_transposed(from);
        rows = cols;
        cols = length;
    }
    if (from.row_stride == cols * from.col_stride && to.row_stride == cols * to.col_stride) {
        cols *= rows;
        rows = 1;
    }
    copy_rows(loops, &to, &from, rows, cols);
}

void cg_gather(const cg_loops *loops, char *to, const char *from, cg_type type,
               ptrdiff_t row_stride, ptrdiff_t col_stride, ptrdiff_t rows, ptrdiff_t cols) {
    const ptrdiff_t size = cg_size_of(type);
    const lines target = {to, cols * size, size}, source = {(char *)from, row_stride, col_stride};
    const bool along = rows == 1 || (cols > 1 && cg_abs(col_stride) <= cg_abs(row_stride));
    move_bytes(loops, size, along ? target : turned(target), along ? source : turned(source),
               along ? rows : cols, along ? cols : rows);
}

const char *cg_read(const cg_loops *loops, cg_piece *buffer, cg_type type, cg_matrix m,
                    ptrdiff_t rows, ptrdiff_t cols) {
    if (cg_holds(&m, type) && cg_is_dense(&m, rows, cols))
        return m.data;
    cg_copy(loops, cg_row_major(buffer->bytes, type, cols * cg_size_of(type)), m, rows, cols);
    return buffer->bytes;
}
