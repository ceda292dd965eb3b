/* Packs operands: any type and strides, into a kernel's words.
 *
 * A source is read in its own order, into words that lie in that order. Those are then copied or
 * transposed into place. So the number of loops is types plus layouts, not their product. */
#include "pack/panels.h"

/* Up to this depth, transposing a panel takes no longer than the calls that lead there. */
enum { SHORT_PANEL_WORDS = 32, SHORTEST_GROUPED = 16 };

typedef struct {
    _Alignas(CG_LINE) char bytes[2 * CG_PIECE];
} word_buffer;

/* What an operand is packed into: one kernel's words, of a's type or of b's. */
typedef struct {
    const cg_kernel *kernel;
    cg_type type;
} word_kind;

CG_INLINE word_kind words_of_b(const cg_kernel *kernel) {
    return (word_kind){kernel, kernel->b.type};
}

/* Bools become bits straight from their own memory if its rows are contiguous, and else by pieces.
 */
void cg_pack_bits(const cg_loops *loops, char *to, ptrdiff_t to_stride, cg_matrix from,
                  ptrdiff_t rows, ptrdiff_t cols, bool along_k) {
    cg_rows_fn *pack = along_k ? loops->bits_along : loops->bits_across;
    if (from.col_stride == 1 && !from.panel_cols && !cg_is_scattered(&from)) {
        pack(to, to_stride, from.data, from.row_stride, rows, cols);
        return;
    }
    cg_piece buffer;
    const ptrdiff_t height = along_k ? cg_min(rows, 32) : 32, width = CG_PIECE / height / 32 * 32;
    for (ptrdiff_t i = 0; i < rows; i += height)
        for (ptrdiff_t j = 0; j < cols; j += width) {
            const ptrdiff_t high = cg_min(height, rows - i), wide = cg_min(width, cols - j);
            cg_copy(loops, cg_row_major(buffer.bytes, CG_BOOL, wide), cg_from(from, i, j), high,
                    wide);
            pack(to + (along_k ? i * to_stride + j / 8 : i / 32 * to_stride + 4 * j), to_stride,
                 buffer.bytes, wide, high, wide);
        }
}

/* `from` is count by k, and each of its rows becomes a row of words. Zeros fill the last word. */
static void words_along_k(word_kind kind, char *to, ptrdiff_t to_stride, cg_matrix from,
                          ptrdiff_t count, ptrdiff_t k) {
    const cg_kernel *kernel = kind.kernel;
    if (cg_is_bits(&kernel->a)) {
        cg_pack_bits(kernel->loops, to, to_stride, from, count, k, true);
        return;
    }
    const ptrdiff_t last = (cg_words(kernel, k) - 1) * kernel->word;
    for (ptrdiff_t i = 0; k & (kernel->group - 1) && i < count; i++)
        memset(to + i * to_stride + last, 0, sizeof(uint32_t));
    cg_copy(kernel->loops, cg_row_major(to, kind.type, to_stride), from, count, k);
}

static void groups_across_k(word_kind kind, char *to, ptrdiff_t to_stride, cg_matrix from,
                            ptrdiff_t k, ptrdiff_t length) {
    const cg_loops *loops = kind.kernel->loops;
    const ptrdiff_t group = kind.kernel->group, size = cg_size_of(kind.type);
    const bool ready = cg_holds(&from, kind.type) && !from.panel_cols && from.col_stride == size;
    const ptrdiff_t in_place = ready ? k / group * group : 0;
    for (ptrdiff_t p = 0; p < in_place; p += group, to += to_stride)
        loops->interleave[size](to, from.data + p * from.row_stride, from.row_stride, length);
    const ptrdiff_t row_bytes = size * length, height = cg_round_down(CG_PIECE / row_bytes, group);
    word_buffer buffer;
    for (ptrdiff_t top = in_place; top < k; top += height) {
        const ptrdiff_t high = cg_min(height, k - top);
        cg_copy(loops, cg_row_major(buffer.bytes, kind.type, row_bytes), cg_from(from, top, 0),
                high, length);
        memset(buffer.bytes + high * row_bytes, 0, (size_t)((-high & (group - 1)) * row_bytes));
        for (ptrdiff_t p = 0; p < high; p += group, to += to_stride)
            loops->interleave[size](to, buffer.bytes + p * row_bytes, row_bytes, length);
    }
}

/* `from` is k by length, and each group of its rows becomes a row of words, which for a grouped
 * kernel must fit in a word_buffer. */
static void words_across_k(word_kind kind, char *to, ptrdiff_t to_stride, cg_matrix from,
                           ptrdiff_t k, ptrdiff_t length) {
    const cg_kernel *kernel = kind.kernel;
    if (kernel->group == 1)
        cg_copy(kernel->loops, cg_row_major(to, kind.type, to_stride), from, k, length);
    else if (cg_is_bits(&kernel->a))
        cg_pack_bits(kernel->loops, to, to_stride, from, k, length, false);
    else
        groups_across_k(kind, to, to_stride, from, k, length);
}

/* Grouping takes a call for every word across k, so a few columns are better gathered along k. */
static bool too_short_to_group(const cg_kernel *kernel, ptrdiff_t length) {
    return kernel->group > 1 && !cg_is_bits(&kernel->a) && length < SHORTEST_GROUPED;
}

/* Whether `from` is the kernel's words already. */
static bool is_words(word_kind kind, const cg_matrix *from) {
    return kind.kernel->group == 1 && cg_holds(from, kind.type) && !from->panel_cols;
}

/* Copies rows by cols words so that the rows of `from` become the columns of `to`. */
static void transpose_words(const cg_kernel *kernel, char *to, ptrdiff_t to_stride, cg_matrix from,
                            ptrdiff_t rows, ptrdiff_t cols) {
    cg_copy(kernel->loops, cg_transposed(cg_row_major(to, from.type, to_stride)), from, rows, cols);
}

CG_NOINLINE void encode_rows(const cg_kernel *kernel, const cg_format *format, char *to,
                             ptrdiff_t row_stride, cg_matrix from, ptrdiff_t rows, ptrdiff_t k) {
    cg_piece buffer;
    const ptrdiff_t room = CG_PIECE / cg_size_of(format->type);
    for (ptrdiff_t i = 0; i < rows; i++)
        for (ptrdiff_t p = 0; p < k; p += room) {
            const ptrdiff_t count = cg_min(room, k - p);
            format->encode(
                to + i * row_stride + cg_words(kernel, p) * kernel->word,
                cg_read(kernel->loops, &buffer, format->type, cg_from(from, i, p), 1, count),
                count);
        }
}

/* rows by k, into rows of words. */
static void pack_rows(const cg_kernel *kernel, const cg_format *format, char *to,
                      ptrdiff_t row_stride, cg_matrix from, ptrdiff_t rows, ptrdiff_t k) {
    const word_kind kind = {kernel, format->type};
    if (format->encode) {
        encode_rows(kernel, format, to, row_stride, from, rows, k);
        return;
    }
    if (cg_runs_along_rows(&from, rows, k) || too_short_to_group(kernel, rows) ||
        cg_is_scattered(&from)) {
        words_along_k(kind, to, row_stride, from, rows, k);
        return;
    }
    from = cg_transposed(from);
    if (is_words(kind, &from)) {
        transpose_words(kernel, to, row_stride, from, k, rows);
        return;
    }
    word_buffer buffer;
    const ptrdiff_t room = (ptrdiff_t)sizeof buffer / kernel->word, width = cg_min(rows, room / 8);
    const ptrdiff_t depth = room / width / 8 * 8 * kernel->group, stride = width * kernel->word;
    for (ptrdiff_t p = 0; p < k; p += depth)
        for (ptrdiff_t i = 0; i < rows; i += width) {
            const ptrdiff_t deep = cg_min(depth, k - p), wide = cg_min(width, rows - i);
            words_across_k(kind, buffer.bytes, stride, cg_from(from, p, i), deep, wide);
            transpose_words(kernel, to + i * row_stride + cg_words(kernel, p) * kernel->word,
                            row_stride, cg_row_major(buffer.bytes, kernel->sum, stride),
                            cg_words(kernel, deep), wide);
        }
}

void cg_pack_slab(const cg_kernel *kernel, char *to, ptrdiff_t row_stride, cg_matrix from,
                  ptrdiff_t k, ptrdiff_t cols) {
    const ptrdiff_t width =
        kernel->group == 1 ? cols : (ptrdiff_t)sizeof(word_buffer) / kernel->word;
    for (ptrdiff_t j = 0; j < cols; j += width)
        words_across_k(words_of_b(kernel), to + j * kernel->word, row_stride, cg_from(from, 0, j),
                       k, cg_min(width, cols - j));
}

/* Whether `from` has panels of the kernel's words, which start at whole vectors. */
static bool has_word_panels(const cg_kernel *kernel, const cg_matrix *from) {
    return from->panel_cols && kernel->group == 1 && from->row_group <= 1 &&
           cg_holds(from, kernel->b.type) &&
           (from->panel_cols | from->panel_phase) % kernel->lanes == 0;
}

static void panels_from_panels(const cg_kernel *kernel, char *to, ptrdiff_t panel_stride,
                               cg_matrix from, ptrdiff_t k, ptrdiff_t cols) {
    for (ptrdiff_t j = 0, wide; j < cols; j += wide) {
        const cg_matrix part = cg_from(from, 0, j);
        const ptrdiff_t phase = j % kernel->nr;
        wide = cg_min(cg_min(part.panel_cols - part.panel_phase, kernel->nr - phase), cols - j);
        kernel->to_panels(to + j / kernel->nr * panel_stride + phase * kernel->word, panel_stride,
                          part.data, part.row_stride, k, wide);
    }
}

static void panels_from_rows(const cg_kernel *kernel, char *to, ptrdiff_t panel_stride,
                             cg_matrix from, ptrdiff_t k, ptrdiff_t cols) {
    if (from.col_stride == kernel->word && is_words(words_of_b(kernel), &from)) {
        kernel->to_panels(to, panel_stride, from.data, from.row_stride, k, cols);
        return;
    }
    word_buffer buffer;
    const ptrdiff_t room = (ptrdiff_t)sizeof buffer / kernel->word;
    /* A source with panels is read down each of them, and any other along its rows. */
    const ptrdiff_t widest =
        cg_round_down(from.panel_cols ? from.panel_cols : room / 2, kernel->nr);
    const ptrdiff_t width = cg_min(cols, widest), stride = width * kernel->word;
    const ptrdiff_t depth = room / width * kernel->group,
                    row_bytes = (ptrdiff_t)kernel->nr * kernel->word;
    for (ptrdiff_t p = 0; p < k; p += depth)
        for (ptrdiff_t j = 0; j < cols; j += width) {
            const ptrdiff_t deep = cg_min(depth, k - p), wide = cg_min(width, cols - j);
            words_across_k(words_of_b(kernel), buffer.bytes, stride, cg_from(from, p, j), deep,
                           wide);
            kernel->to_panels(to + j / kernel->nr * panel_stride + cg_words(kernel, p) * row_bytes,
                              panel_stride, buffer.bytes, stride, cg_words(kernel, deep), wide);
        }
}

/* `from` is cols by k, with so few words along k that a panel at a time would be all overhead. */
static void panels_from_short_columns(const cg_kernel *kernel, char *to, ptrdiff_t panel_stride,
                                      cg_matrix from, ptrdiff_t cols, ptrdiff_t k) {
    word_buffer transposed;
    const ptrdiff_t words = cg_words(kernel, k), column_bytes = words * kernel->word;
    const ptrdiff_t width = (ptrdiff_t)sizeof transposed / column_bytes / kernel->nr * kernel->nr;
    for (ptrdiff_t j = 0; j < cols; j += width) {
        const ptrdiff_t wide = cg_min(width, cols - j), stride = wide * kernel->word;
        cg_matrix columns = cg_from(from, j, 0);
        word_buffer buffer;
        if (!is_words(words_of_b(kernel), &from)) {
            words_along_k(words_of_b(kernel), buffer.bytes, column_bytes, columns, wide, k);
            columns = cg_row_major(buffer.bytes, kernel->sum, column_bytes);
        }
        transpose_words(kernel, transposed.bytes, stride, columns, wide, words);
        kernel->to_panels(to + j / kernel->nr * panel_stride, panel_stride, transposed.bytes,
                          stride, words, wide);
    }
}

/* `from` is at most nr by k: the panel's columns. */
static void panel_from_columns(const cg_kernel *kernel, char *to, cg_matrix from, ptrdiff_t cols,
                               ptrdiff_t k) {
    const ptrdiff_t row_bytes = (ptrdiff_t)kernel->nr * kernel->word;
    /* The kernel multiplies whole vectors, and Intel's cores take 40 times as long over leftovers
     * that read as denormals. */
    if (cols % kernel->lanes)
        memset(to, 0, (size_t)(cg_words(kernel, k) * row_bytes));
    if (is_words(words_of_b(kernel), &from) || (kernel->group == 1 && cg_is_scattered(&from))) {
        cg_copy(kernel->loops, cg_transposed(cg_row_major(to, kernel->b.type, row_bytes)), from,
                cols, k);
        return;
    }
    word_buffer buffer;
    const ptrdiff_t height = cg_min(cols, 8), words = (ptrdiff_t)sizeof buffer / 8 / kernel->word;
    const ptrdiff_t depth = words * kernel->group, stride = words * kernel->word;
    for (ptrdiff_t j = 0; j < cols; j += height)
        for (ptrdiff_t p = 0; p < k; p += depth) {
            const ptrdiff_t high = cg_min(height, cols - j), deep = cg_min(depth, k - p);
            words_along_k(words_of_b(kernel), buffer.bytes, stride, cg_from(from, j, p), high,
                          deep);
            transpose_words(kernel, to + cg_words(kernel, p) * row_bytes + j * kernel->word,
                            row_bytes, cg_row_major(buffer.bytes, kernel->sum, stride), high,
                            cg_words(kernel, deep));
        }
}

/* Columns that are dense words already go straight to the loop that transposes. Returns how many.
 */
static ptrdiff_t whole_panels_from_columns(const cg_kernel *kernel, char *to,
                                           ptrdiff_t panel_stride, const cg_matrix *from,
                                           ptrdiff_t k, ptrdiff_t cols) {
    const ptrdiff_t nr = kernel->nr, word = kernel->word;
    cg_transpose_fn *transpose = kernel->loops->transpose[word];
    ptrdiff_t j = 0;
    if (is_words(words_of_b(kernel), from) && from->row_stride == word && k * word >= 16)
        while (j + nr <= cols &&
               transpose(to, nr * word, from->data + j * from->col_stride, from->col_stride, nr, k))
            j += nr, to += panel_stride;
    return j;
}

static void expand_panels(const cg_kernel *kernel, char *to, ptrdiff_t panel_stride, cg_matrix from,
                          ptrdiff_t k, ptrdiff_t cols) {
    const ptrdiff_t row_bytes = (ptrdiff_t)kernel->nr * kernel->word;
    for (ptrdiff_t j = 0; j < cols; j += kernel->nr, to += panel_stride) {
        const ptrdiff_t wide = cg_min(kernel->nr, cols - j);
        if (wide % kernel->lanes) /* as in panel_from_columns */
            memset(to, 0, (size_t)(k * row_bytes));
        cg_copy(kernel->loops, cg_row_major(to, kernel->b.type, row_bytes), cg_from(from, 0, j), k,
                wide);
    }
}

/* k by cols of b, into panels nr wide. */
static void pack_panels(const cg_kernel *kernel, char *to, ptrdiff_t panel_stride, cg_matrix from,
                        ptrdiff_t k, ptrdiff_t cols) {
    if (from.quantised) {
        expand_panels(kernel, to, panel_stride, from, k, cols);
        return;
    }
    if (has_word_panels(kernel, &from)) {
        panels_from_panels(kernel, to, panel_stride, from, k, cols);
        return;
    }
    if (from.panel_cols ||
        (cg_runs_along_rows(&from, k, cols) && !too_short_to_group(kernel, cols))) {
        panels_from_rows(kernel, to, panel_stride, from, k, cols);
        return;
    }
    const ptrdiff_t done = whole_panels_from_columns(kernel, to, panel_stride, &from, k, cols);
    to += done / kernel->nr * panel_stride;
    from = cg_from(from, 0, done);
    cols -= done;
    const ptrdiff_t fitting = (ptrdiff_t)sizeof(word_buffer) / kernel->nr / kernel->word;
    if (cg_words(kernel, k) <= cg_min(SHORT_PANEL_WORDS, fitting)) {
        panels_from_short_columns(kernel, to, panel_stride, cg_transposed(from), cols, k);
        return;
    }
    for (ptrdiff_t j = 0; j < cols; j += kernel->nr, to += panel_stride)
        panel_from_columns(kernel, to, cg_transposed(cg_from(from, 0, j)),
                           cg_min(kernel->nr, cols - j), k);
}

/* Side data follows each run, so a format that has any is packed run by run. */
static ptrdiff_t packed_at_once(const cg_plan *plan, const cg_format *format, ptrdiff_t k) {
    return format->side_bytes ? plan->blocks.kc : k;
}

void cg_pack_a(const cg_plan *plan, char *to, const cg_matrix *from, ptrdiff_t rows, ptrdiff_t k) {
    const cg_kernel *kernel = plan->route.kernel;
    const cg_format *format = &kernel->a;
    const ptrdiff_t stride = plan->blocks.a_stride, run = packed_at_once(plan, format, k);
    for (ptrdiff_t p = 0; p < k; p += run) {
        const ptrdiff_t count = cg_min(run, k - p);
        pack_rows(kernel, format, to, stride, cg_from(*from, 0, p), rows, count);
        if (format->after_packing)
            format->after_packing(&(cg_packed_run){to, rows, cg_words(kernel, count), stride,
                                                   kernel->word, plan->problem.b.type});
        to += cg_line_bytes(kernel, format, count, run);
    }
}

void cg_pack_b(const cg_plan *plan, char *to, const cg_matrix *from, ptrdiff_t k, ptrdiff_t cols) {
    const cg_kernel *kernel = plan->route.kernel;
    const cg_format *format = &kernel->b;
    const ptrdiff_t stride = plan->blocks.b_stride, nr = kernel->nr,
                    run = packed_at_once(plan, format, k);
    if (plan->route.form == CG_FORM_DOT) {
        pack_rows(kernel, format, to, stride, cg_transposed(*from), cols, k);
        return;
    }
    for (ptrdiff_t p = 0; p < k; p += run) {
        const ptrdiff_t count = cg_min(run, k - p);
        pack_panels(kernel, to, stride, cg_from(*from, p, 0), count, cols);
        for (ptrdiff_t j = 0; format->after_packing && j < cols; j += nr)
            format->after_packing(&(cg_packed_run){to + j / nr * stride, cg_min(nr, cols - j),
                                                   cg_words(kernel, count), kernel->word,
                                                   nr * kernel->word, plan->problem.a.type});
        to += nr * cg_line_bytes(kernel, format, count, run);
    }
}
