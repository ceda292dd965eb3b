// Reads a quantised `b`. runtime/_panels.py writes this layout.
//
// A weight is fma(scale, u - B_ZERO, offset), where u has B_BITS bits and no sign. B_GROUP terms of
// a column (0 for all) share a scale and perhaps an offset: their "sides". A panel has 16 columns:
//
//     | brick 0 | brick 1 | ...                ... | sides of group 1 | sides of group 0 |
//
// A brick holds 64 terms, as two blocks of 32. It is cut up as `mma.sync` wants it: lane 4 p + w of
// a warp has columns 2 p and 2 p + 1, and of each block the eight terms from 8 w on, an "octet".
// Each lane's octets follow each other, by block and then by column, but a load of 16 bytes is
// always next to the next lane's. So with 8 bits, a brick has one block after the other.
// With 4 bits, an octet's even terms fill the low half of its word, and the odd ones the high half.
//
// `b`'s Layout counts as if each column were contiguous, and went on over its share of the sides.
// Its `offset` leads to the block's first column, and its `member` is the block's first term.

#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

#if B_BITS
#define PANEL_COLUMNS 16
#define BRICK_DEPTH 64
#define BRICK_BYTES (PANEL_COLUMNS * BRICK_DEPTH * B_BITS / 8)
#define SIDES_BYTES ((B_SIDE_TYPE == FLOAT16 ? 2 : 4) * (1 + B_HAS_OFFSETS)) // of one column
#define BLOCK_SHARES_SIDES (B_GROUP % 32 == 0)
#define BRICK_SHARES_SIDES (B_GROUP % BRICK_DEPTH == 0)

// The rest of one column, from a brick on.
typedef struct {
    Source octets, sides; // its first integers, and their sides
    uint first;           // how far into their group those lie
} Column;

typedef struct {
    float scale, offset;
} Sides;

// What the passes take that expand weights, or make them.
typedef struct {
    Layout from, to;
    int columns, terms;
} TwoViews;

// Goes on by whole bricks. Where the count is a constant, so are most of the steps.
INLINE void skip_terms(Column *column, uint count, bool is_constant) {
    const uint group = LARGER(B_GROUP, 1);
    const bool ends_group = BRICK_DEPTH % group == 0 || (is_constant && count % group == 0);
    column->octets += count / BRICK_DEPTH * (long)BRICK_BYTES;
    if (B_GROUP) {
        const uint terms = count + (ends_group ? 0 : column->first);
        column->sides -= terms / group * (long)(PANEL_COLUMNS * SIDES_BYTES);
        column->first = ends_group ? column->first : terms % group;
    }
}

// A block of the matrix starts on a panel, and on a brick.
INLINE Column open_column(Source data, Layout layout, uint column) {
    const uint own = column % PANEL_COLUMNS;
    Source panel = data + (ulong)(layout.offset + (column - own) * layout.column) * B_BITS / 8;
    Source end = panel + layout.column * (PANEL_COLUMNS * B_BITS / 8);
    Column opened = {panel + own / 2 * 64 + own % 2 * B_BITS,
                     end - (PANEL_COLUMNS - own) * SIDES_BYTES, 0};
    skip_terms(&opened, layout.member, false);
    return opened;
}

// Where the octet with term k lies.
INLINE Source octet_at(Column column, uint k) {
    const uint block = k / 32 % 2 * (B_BITS == 4 ? 8 : BRICK_BYTES / 2);
    return column.octets + k / BRICK_DEPTH * (long)BRICK_BYTES + block + k / 8 % 4 * 16;
}

INLINE Source sides_at(Column column, uint k) {
    const uint group = B_GROUP ? (column.first + k) / LARGER(B_GROUP, 1) : 0;
    return column.sides - group * (long)(PANEL_COLUMNS * SIDES_BYTES);
}

// Takes the nth column's sides out of the words that hold those of a pair.
INLINE Sides sides_in(const uint *words, int nth) {
    float values[2] = {0, 0};
    EACH(i, 1 + B_HAS_OFFSETS) {
        const int at = nth * (1 + B_HAS_OFFSETS) + i;
        if (B_SIDE_TYPE == FLOAT16) {
            const ushort bits = words[at / 2] >> at % 2 * 16;
            values[i] = vload_half(0, (const half *)&bits);
        } else {
            values[i] = as_float(words[at]);
        }
    }
    return MAKE(Sides){values[0], values[1]};
}

INLINE Sides load_sides(Column column, int k) {
    Source own = sides_at(column, k);
    if (B_SIDE_TYPE == FLOAT16)
        return MAKE(Sides){vload_half(0, (global const half *)own),
                           B_HAS_OFFSETS ? vload_half(1, (global const half *)own) : 0};
    global const float *values = (global const float *)own;
    return MAKE(Sides){values[0], B_HAS_OFFSETS ? values[1] : 0};
}

// The lowest bit of an octet's nth term.
INLINE uint place_in_octet(uint nth) {
    return B_BITS == 4 ? nth / 2 * 4 + nth % 2 * 16 : nth * 8;
}

// Loads `count` weights from term k on, all of one octet.
INLINE void load_weights(Column column, uint k, int count, float *weights) {
    const Sides sides = load_sides(column, k);
    global const uint *words = (global const uint *)octet_at(column, k);
    for (int i = 0; i < count; i++) {
        const uint place = place_in_octet(k % 8 / count * count + i);
        const uint u = words[B_BITS == 4 ? 0 : place / 32] >> place % 32 & ((1 << B_BITS) - 1);
        // As the low bits of 2**23, an integer needs no conversion, which is slow on most cards.
        weights[i] = fma(sides.scale, as_float(0x4b000000 | u) - (0x1p23f + B_ZERO), sides.offset);
    }
}

INLINE sum_t weight_as_sum(float weight) {
#if IS_COMPLEX(SUM_TYPE)
    return MAKE(sum_t)(weight, 0);
#else
    return weight;
#endif
}
#endif
