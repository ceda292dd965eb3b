/* Access to the processor's floating-point modes. */
#ifndef CG_RUNTIME_FLOAT_MODE_H
#define CG_RUNTIME_FLOAT_MODE_H

#include <fenv.h>

#include "core/base.h"

/* The flags that a product can raise, and that numpy looks at after a loop. */
enum { CG_FLOAT_ERRORS = FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID };

/* Ends work that only inspects values, whose errors are none of the product's. */
CG_INLINE void cg_forget_float_errors_but(int before) {
    const int raised = fetestexcept(CG_FLOAT_ERRORS) & ~before;
    if (raised)
        feclearexcept(raised);
}

/* Other libraries switch on flush-to-zero, per thread. Results must not depend on that, so a
 * product runs in the IEEE 754 default mode, and leaves the caller's mode as it found it. */
#if defined(__x86_64__)
#include <xmmintrin.h>
enum { CG_DEFAULT_FLOAT_MODE = 0x1f80, CG_FLOAT_FLAGS = 0x3f };

CG_INLINE uint64_t cg_float_mode(void) {
    return _mm_getcsr() & ~(unsigned)CG_FLOAT_FLAGS;
}

CG_INLINE void cg_set_float_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode | (_mm_getcsr() & CG_FLOAT_FLAGS));
}
#elif defined(__aarch64__)
enum { CG_DEFAULT_FLOAT_MODE = 0 };

CG_INLINE uint64_t cg_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

CG_INLINE void cg_set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
enum { CG_DEFAULT_FLOAT_MODE = FE_TONEAREST };

CG_INLINE uint64_t cg_float_mode(void) {
    return (uint64_t)fegetround();
}

CG_INLINE void cg_set_float_mode(uint64_t mode) {
    fesetround((int)mode);
}
#endif

/* Switches to the default mode, and returns the caller's for cg_restore_float_mode. */
CG_INLINE uint64_t cg_use_default_float_mode(void) {
    const uint64_t mode = cg_float_mode();
    if (mode != CG_DEFAULT_FLOAT_MODE)
        cg_set_float_mode(CG_DEFAULT_FLOAT_MODE);
    return mode;
}

CG_INLINE void cg_restore_float_mode(uint64_t mode) {
    if (mode != CG_DEFAULT_FLOAT_MODE)
        cg_set_float_mode(mode);
}

#endif
