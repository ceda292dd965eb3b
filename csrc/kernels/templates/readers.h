/* How the narrow kernels load b. A reader R gives narrow_tile.inc:
 *   R_read(from, step)   a vector of the arithmetic's words. Where several steps' elements of a
 *                        column lie together, `step` says which one to take.
 *   R_USE                the part of the descriptor that says when the planner takes the kernel
 * and the constants that READS lists. Its name is that of the arithmetic, and then b's type if that
 * is another. */
#ifndef CG_READERS_H
#define CG_READERS_H

#include "arithmetic.h"

#define READS(r, type, size, group)                                                                \
    enum { r##_b_size = (size), r##_b_group = (group) };                                           \
    enum { r##_stored_type = (type) }

/* The bytes of a column that lie together: as many as this CPU's fastest kernel multiplies. */
#ifdef QUAD_SIGNS_DIFFER
#define BYTE_GROUP 4
#else
#define BYTE_GROUP 2
#endif

#define WIDENS_STORED_B .uses = CG_READING | CG_STORING, .suits = cg_suits_stored_panels
#define SPARES_ZEROS .uses = CG_RIVAL, .suits = cg_suits_real_b
#define GROUPS_BYTES .uses = CG_FASTER | CG_STORING, .suits = cg_suits_bytes
#define GROUPS_BFLOATS                                                                             \
    .uses = CG_FASTER | CG_STORING, .suits = cg_suits_bfloat_pairs, .scan_limit = CG_FINEST_VALUE

typedef int32_t signed_ints __attribute__((vector_size(VECTOR_BYTES)));

READS(f32f16, CG_F16, 2, 1);
#define f32f16_USE WIDENS_STORED_B
#define f32f16_read(from, step) ((void)(step), floats_from_f16(from))

/* In pairs, as the instructions for bfloat16 want them. */
READS(f32bf16, CG_BF16, 2, 2);
#define f32bf16_USE WIDENS_STORED_B
CG_INLINE ints f32bf16_read(const char *from, int step) {
    const ints pairs = *(const any_ints *)from;
    return step ? pairs & 0xffff0000 : pairs << 16;
}

READS(f32i8, CG_I8, 1, BYTE_GROUP);
#define f32i8_USE WIDENS_STORED_B
CG_INLINE floats f32i8_read(const char *from, int step) {
    const int bits = 32 / BYTE_GROUP;
    const ints words = BYTE_GROUP == 4 ? (ints)(*(const any_floats *)from) : pairs_from_i8(from);
    return __builtin_convertvector((signed_ints)(words << (32 - bits - bits * step)) >> (32 - bits),
                                   floats);
}

READS(i16i8, CG_I8, 1, 2);
#define i16i8_USE WIDENS_STORED_B
#define i16i8_read(from, step) ((void)(step), pairs_from_i8(from))
READS(i16u8, CG_U8, 1, 2);
#define i16u8_USE WIDENS_STORED_B
#define i16u8_read(from, step) ((void)(step), pairs_from_u8(from))

READS(i32widei16, CG_I16, 2, 1);
#define i32widei16_USE WIDENS_STORED_B
#define i32widei16_read(from, step) ((void)(step), longs_from_i16(from))
READS(i32wideu16, CG_U16, 2, 1);
#define i32wideu16_USE WIDENS_STORED_B
#define i32wideu16_read(from, step) ((void)(step), longs_from_u16(from))

/* The panels hold complex numbers, as for any other kernel. On x86 the load itself copies each real
 * part over its imaginary zero. */
READS(c64f32, CG_C64, 8, 1);
#define c64f32_USE SPARES_ZEROS
#define c64f32_read(from, step) ((void)(step), doubled_floats(from))
READS(c128f64, CG_C128, 16, 1);
#define c128f64_USE SPARES_ZEROS
#define c128f64_read(from, step) ((void)(step), doubled_doubles(from))

/* These arithmetics take b's words as they are. */
#define READ_WORDS(from, step) ((void)(step), *(const any_ints *)(from))
READS(i8, CG_I8, 1, 4);
#define i8_USE GROUPS_BYTES
#define i8_read READ_WORDS
READS(u8, CG_I8, 1, 4);
#define u8_USE GROUPS_BYTES
#define u8_read READ_WORDS
READS(bf16, CG_BF16, 2, 2);
#define bf16_USE GROUPS_BFLOATS
#define bf16_read READ_WORDS

#endif
