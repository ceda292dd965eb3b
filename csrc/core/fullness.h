/* The rule that keeps mode "fast" accurate, on the CPU and on a GPU. cffi reads this file too.
 *
 * The fast methods add a line (a row of a, or a column of b) to others before they multiply. With
 * all lines scaled to like norms, the error for a row x and a column y is a multiple of
 * norm(x) * norm(y). That is only as good as the standard product's, a multiple of |x| . |y|, if
 * the large elements of x meet large elements of y. The rule proves that from each line alone:
 *
 *   clip      CG_CLIP times the root mean square of the line's elements
 *   fullness  the mean of min(|element| / clip, 1): 0.8 for normal values, 0.43 after a ReLU
 *   overlap   fullness(x) + fullness(y) - 1
 *
 * Numbers from 0 to 1 have s * t >= s + t - 1, so |x| . |y| >= overlap * norm(x) * norm(y) / 4.
 *
 * A complex line counts as a real one of twice the length. A line of zeros counts as full, since it
 * is scaled back by 0. One with a NaN, an infinity, or a root mean square out of range is never
 * full enough. */
#ifndef CG_CORE_FULLNESS_H
#define CG_CORE_FULLNESS_H

static const double CG_CLIP = 0.5;

/* The least overlap for each method. The more error a method has, the more it needs. */
static const double CG_WINOGRAD_OVERLAP = 0.0625;
static const double CG_STRASSEN_OVERLAP = 0.125;
static const double CG_THIRD_LEVEL_OVERLAP = 0.5;

/* With a root mean square from 2^-range to 2^range, no square, sum or scale leaves the type. */
enum { CG_FLOAT_RANGE = 40, CG_DOUBLE_RANGE = 400 };

#endif
