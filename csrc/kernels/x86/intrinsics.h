/* The compiler's intrinsics for the instruction sets that the file is compiled for.
 *
 * gcc takes half a second over <immintrin.h>, mostly for sets that no kernel uses. So the releases
 * of gcc that this was tried with get only the parts that are needed. */
#ifndef CG_INTRINSICS_H
#define CG_INTRINSICS_H

#if defined(__clang__) || __GNUC__ > 15 || defined(__AVX512BF16__)
#include <immintrin.h>
#else
#define _IMMINTRIN_H_INCLUDED /* the parts refuse to be included without it */
/* Each part needs those before it. */
/* clang-format off */
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <fmaintrin.h>
#include <f16cintrin.h>
#include <avxvnniintrin.h>
#ifdef __AVX512F__
#include <avx512fintrin.h>
#include <avx512vlintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vnniintrin.h>
#endif
/* clang-format on */
#endif

#endif
