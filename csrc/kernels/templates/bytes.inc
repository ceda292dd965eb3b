/* The kernels with four bytes to a lane, for the instruction set whose primitives came before. The
 * first two are for a signed and an unsigned a. The last reads their panels for a float a. */
#include "readers.h"

#define ARITHMETIC i8
#define READER i8
#define BYTE_SIDES
#ifdef HAS_BYTE_MATRICES
#define MATRIX_MADD add_signed_blocks
#endif
#include "narrow_tile.inc"

#define ARITHMETIC u8
#define READER u8
#define BYTE_SIDES
#ifdef HAS_BYTE_MATRICES
#define MATRIX_MADD add_unsigned_blocks
#endif
#include "narrow_tile.inc"

#ifdef HAS_BYTE_MATRICES /* a CPU with these has the dot products too, whose list has the third */
#define BYTE_KERNELS &i8_kernel, &u8_kernel
#else
#define ARITHMETIC f32
#define READER f32i8
#include "narrow_tile.inc"

#define BYTE_KERNELS &i8_kernel, &u8_kernel, &f32i8_kernel
#endif
