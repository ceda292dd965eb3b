/* Copies between a plain matrix and one that is scattered over a tensor's axes.
 *
 * A range of a scattered matrix's rows is a few boxes of the tensor: the end of one line, some
 * whole lines, the start of another. So is a range of its columns. Each pair of boxes is then
 * copied face by face, where a face is the two axes along which the two matrices' memory runs. A
 * face is an ordinary matrix, so it gets the vector loops for copying, transposing and converting.
 */
#include "pack/scatter.h"

enum {
    SMALL_FACE = 48,  /* elements; with fewer, a call for each face would take most of the time */
    TABLE_SIZE = 128, /* elements whose offsets are listed instead */
    STREAM_BYTES = CG_KIB, /* the hardware fetches ahead in lines at least this long */
    MOST_FETCHED = 256,    /* cache lines of the next face */
};

/* An axis of a box, with its stride in each of the two. */
typedef struct {
    ptrdiff_t size, tensor, plain;
} edge;

typedef struct {
    const cg_loops *loops;
    cg_matrix tensor, plain; /* their types and byte orders */
    bool gathering;          /* the tensor is read */
} copy;

/* The largest box that starts at `index` and has at most `*count` elements. It adds its edges and
 * sets `*count` to its size. Returns its offset in the tensor. */
static ptrdiff_t take_box(const cg_extent *axes, ptrdiff_t index, ptrdiff_t *count,
                          ptrdiff_t plain_stride, edge *edges, int *edge_count) {
    ptrdiff_t offset = 0, taken = 1;
    for (bool growing = true; axes->size && (growing || index); axes++) {
        const ptrdiff_t place = index < axes->size ? index : index % axes->size;
        index = index < axes->size ? 0 : index / axes->size;
        offset += place * axes->stride;
        if (!growing)
            continue;
        const ptrdiff_t rest = axes->size - place;
        const ptrdiff_t size = rest * taken <= *count ? rest : *count / taken;
        if (size > 1)
            edges[(*edge_count)++] = (edge){size, axes->stride, taken * plain_stride};
        taken *= size;
        growing = size == axes->size;
    }
    *count = taken;
    return offset;
}

/* Broadcast axes come last. */
static size_t distance(ptrdiff_t stride) {
    return (size_t)cg_abs(stride) - 1;
}

static void move_to(edge *edges, int from, int to) {
    const edge moved = edges[from];
    for (; from > to; from--)
        edges[from] = edges[from - 1];
    edges[to] = moved;
}

/* Puts the edges in the order of the tensor's memory, but the plain matrix's nearest one second. */
static void sort_edges(edge *edges, int count) {
    for (int i = 1; i < count; i++) {
        int place = i;
        while (place > 0 && distance(edges[i].tensor) < distance(edges[place - 1].tensor))
            place--;
        move_to(edges, i, place);
    }
    int nearest = 0;
    for (int i = 1; i < count; i++)
        nearest = distance(edges[i].plain) < distance(edges[nearest].plain) ? i : nearest;
    if (nearest > 1)
        move_to(edges, nearest, 1);
}

/* A walk over every combination of some edges. */
typedef struct {
    const edge *edges;
    int count;
    ptrdiff_t tensor, plain; /* offsets */
    ptrdiff_t places[CG_MAX_AXES];
} walk;

static void start_walk(walk *w, const edge *edges, int count) {
    w->edges = edges;
    w->count = count;
    w->tensor = w->plain = 0;
    for (int i = 0; i < count; i++)
        w->places[i] = 0;
}

/* Returns false after the last. */
CG_INLINE bool advance(walk *w) {
    for (int i = 0; i < w->count; i++) {
        const edge *e = &w->edges[i];
        w->tensor += e->tensor;
        w->plain += e->plain;
        if (++w->places[i] < e->size)
            return true;
        w->places[i] = 0;
        w->tensor -= e->size * e->tensor;
        w->plain -= e->size * e->plain;
    }
    return false;
}

typedef struct {
    ptrdiff_t to, from;
} offsets;

CG_INLINE void move_listed(const size_t size, char *to, const char *from, const offsets *table,
                           int count) {
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): both have data */
        memcpy(to + table[i].to, from + table[i].from, size);
}

/* For short axes, such as a quantum state's: the first `listed` edges go by a table. */
CG_NOINLINE void copy_by_table(const copy *c, char *tensor, char *plain, const edge *edges,
                               int listed, int count) {
    offsets table[TABLE_SIZE];
    int size = 0;
    walk w;
    start_walk(&w, edges, listed);
    do
        table[size++] = c->gathering ? (offsets){w.plain, w.tensor} : (offsets){w.tensor, w.plain};
    while (advance(&w));
    start_walk(&w, edges + listed, count - listed);
    do {
        char *to = c->gathering ? plain + w.plain : tensor + w.tensor;
        const char *from = c->gathering ? tensor + w.tensor : plain + w.plain;
        switch (cg_size_of(c->plain.type)) {
        case 1: move_listed(1, to, from, table, size); break;
        case 2: move_listed(2, to, from, table, size); break;
        case 4: move_listed(4, to, from, table, size); break;
        case 8: move_listed(8, to, from, table, size); break;
        default: move_listed(16, to, from, table, size);
        }
    } while (advance(&w));
}

static void fetch_face(const char *start, const edge face[2]) {
    const ptrdiff_t bytes = face[0].size * face[0].tensor;
    if (bytes <= 0 || bytes >= STREAM_BYTES || face[0].tensor > CG_LINE)
        return;
    const ptrdiff_t lines = cg_min(face[1].size, MOST_FETCHED * CG_LINE / (bytes + CG_LINE));
    for (ptrdiff_t i = 0; i < lines; i++, start += face[1].tensor)
        for (const char *at = start - (uintptr_t)start % CG_LINE; at < start + bytes; at += CG_LINE)
            __builtin_prefetch(at, 0, 2);
}

static void copy_by_faces(const copy *c, char *tensor, char *plain, const edge *edges, int count) {
    cg_matrix x = c->tensor, y = c->plain;
    x.col_stride = edges[0].tensor;
    x.row_stride = edges[1].tensor;
    y.col_stride = edges[0].plain;
    y.row_stride = edges[1].plain;
    walk w;
    start_walk(&w, edges + 2, count - 2);
    for (bool more = true; more;) {
        x.data = tensor + w.tensor;
        y.data = plain + w.plain;
        more = advance(&w);
        if (more)
            fetch_face(tensor + w.tensor, edges);
        cg_copy(c->loops, c->gathering ? y : x, c->gathering ? x : y, edges[1].size, edges[0].size);
    }
}

static void copy_box(const copy *c, char *tensor, char *plain, edge *edges, int count) {
    sort_edges(edges, count);
    while (count < 2)
        edges[count++] = (edge){1, 0, 0};
    const bool alike = cg_holds(&c->tensor, c->plain.type) && cg_holds(&c->plain, c->tensor.type);
    if (count == 2 || !alike || edges[0].size * edges[1].size >= SMALL_FACE) {
        copy_by_faces(c, tensor, plain, edges, count);
        return;
    }
    int listed = 0;
    for (ptrdiff_t size = 1; listed < count && size * edges[listed].size <= TABLE_SIZE;)
        size *= edges[listed++].size;
    copy_by_table(c, tensor, plain, edges, listed, count);
}

void cg_copy_scattered(const cg_loops *loops, const cg_matrix *to, const cg_matrix *from,
                       ptrdiff_t rows, ptrdiff_t cols) {
    const bool gathering = cg_is_scattered(from);
    const cg_matrix *tensor = gathering ? from : to, *plain = gathering ? to : from;
    copy c = {loops, *tensor, *plain, gathering};
    c.tensor.row_axes = c.tensor.col_axes = NULL;
    for (ptrdiff_t i = 0, high = rows; i < rows; i += high)
        for (ptrdiff_t j = 0, wide; j < cols; j += wide) {
            edge edges[CG_MAX_AXES]; /* each is at least 2 long, and their product is an index */
            int count = 0;
            high = rows - i;
            wide = cols - j;
            ptrdiff_t offset = take_box(tensor->row_axes, tensor->first_row + i, &high,
                                        plain->row_stride, edges, &count);
            offset += take_box(tensor->col_axes, tensor->first_col + j, &wide, plain->col_stride,
                               edges, &count);
            copy_box(&c, tensor->data + offset, cg_from(*plain, i, j).data, edges, count);
        }
}
