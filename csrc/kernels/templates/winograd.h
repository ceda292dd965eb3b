/* What winograd.inc needs for any type. The including file defines the tile's ROWS and VECTORS. */
#ifndef CG_WINOGRAD_H
#define CG_WINOGRAD_H

#include <math.h>

#include "arithmetic.h"
#include "core/fullness.h"
#include "panel_copy.h"
#include "runtime/float_mode.h"

#define PANEL_BYTES ((ptrdiff_t)VECTORS * VECTOR_BYTES)

/* The steps repeat after a pair in each form. SIGNS has, at the first term of each pair, the sign
 * with which the pair's own product gets into the sum. */
enum { PERIOD = 2 * (2 + PLAIN_STEPS) };
#if PLAIN_STEPS == 1
#define SIGNS 1, 0, 0, -1, 0, 0
#elif PLAIN_STEPS == 3
#define SIGNS 1, 0, 0, 0, 0, -1, 0, 0, 0, 0
#endif

typedef enum {
    IN_PAIRS,
    PLAINLY,  /* for lines that overlap too little */
    UNSCALED, /* where a line is out of range, and so could overflow beside a scaled one */
} method;

enum { REAL_PLANE, SUM_PLANE, IMAGINARY_PLANE, PLANES };

/* The reals that follow a run's planes: its fullness, the factor that undoes its scaling, and for
 * each plane what the sums start at. They fit in three words, real or complex. */
typedef enum { FULLNESS, BACK, START } side_word;
enum { SIDE_WORDS = 3, OUT_OF_RANGE = -2, AT_ONCE = 4 };

typedef struct {
    const char *data, *side;
    ptrdiff_t offsets[ROWS];
} strip;

typedef struct {
    const char *data, *side;
    ptrdiff_t cols, k, paired; /* the terms up to `paired` are whole periods */
} panel;

enum { LEAD = 8 }; /* steps by which b is fetched ahead: the hardware is late for panels in L2 */

#if defined(SUMS_IN_REGISTERS) && !defined(CG_SIMDE)
#define SCHEDULED
#endif

/* Picks lanes of two vectors, which are numbered through, by a formula of the lane's number. */
#define EVEN(i) (2 * (i))
#define ODD(i) (2 * (i) + 1)
#define FIRST_ZIPPED(i) ((i) / 2 + (i) % 2 * LANE_COUNT)
#define LAST_ZIPPED(i) (FIRST_ZIPPED(i) + LANE_COUNT / 2)
#define NUMBERS_4(f, i) f(i), f((i) + 1), f((i) + 2), f((i) + 3)
#define NUMBERS_8(f, i) NUMBERS_4(f, i), NUMBERS_4(f, (i) + 4)
#define NUMBERS_16(f, i) NUMBERS_8(f, i), NUMBERS_8(f, (i) + 8)
#define SHUFFLE(x, y, formula)                                                                     \
    __builtin_shufflevector(x, y, CG_PASTE(NUMBERS, LANE_COUNT)(formula, 0))

#endif
