/* The ceiling loops for any CPU: 16-byte vectors, and a multiplication apart from its addition. */

#define NAME cg_lab_portable
#define VECTOR_BYTES 16
#define CHAINS 14
#define FMA_F32(a, b, c) ((a) * (b) + (c))
#define FMA_F64(a, b, c) ((a) * (b) + (c))
#include "ceilings.inc"
