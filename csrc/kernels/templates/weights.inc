/* The list of kernels that read quantised weights, named LIST. Those that round a need quads.h, and
 * a file that is there for its byte instructions alone defines ONLY_ROUNDED. */
#ifndef ONLY_ROUNDED
#define ARITHMETIC q4
#define BITS 4
#define ROUNDED 0
#include "quantised.inc"

#define ARITHMETIC q8
#define BITS 8
#define ROUNDED 0
#include "quantised.inc"
#endif

#ifdef QUAD_BITS
#define ARITHMETIC q4i8
#define BITS 4
#define ROUNDED 1
#include "quantised.inc"

#define ARITHMETIC q8i8
#define BITS 8
#define ROUNDED 1
#include "quantised.inc"
#endif

const cg_kernel *const LIST[] = {
#ifdef QUAD_BITS
    &q4i8_kernel, &q8i8_kernel,
#endif
#ifndef ONLY_ROUNDED
    &q4_kernel, &q8_kernel,
#endif
    NULL};
