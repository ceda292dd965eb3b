/* Replaces MinGW's functions for the floating-point flags with ones that know only SSE's.
 *
 * MinGW's also set the x87 unit's flags, which Microsoft's runtime, and so numpy, never clears. An
 * error would then be found again after every later product. */
#include <fenv.h>

#if defined(_WIN32) && defined(__x86_64__)
#include <xmmintrin.h>

static unsigned in_register(int flags) {
    return (flags & FE_INVALID ? _MM_EXCEPT_INVALID : 0) |
           (flags & FE_DIVBYZERO ? _MM_EXCEPT_DIV_ZERO : 0) |
           (flags & FE_OVERFLOW ? _MM_EXCEPT_OVERFLOW : 0) |
           (flags & FE_UNDERFLOW ? _MM_EXCEPT_UNDERFLOW : 0) |
           (flags & FE_INEXACT ? _MM_EXCEPT_INEXACT : 0);
}

int fetestexcept(int flags) {
    const unsigned status = _mm_getcsr();
    int raised = 0;
    for (int flag = 1; flag <= FE_ALL_EXCEPT; flag *= 2)
        raised |= status & in_register(flag) ? flag : 0;
    return raised & flags;
}

int feclearexcept(int flags) {
    _mm_setcsr(_mm_getcsr() & ~in_register(flags));
    return 0;
}

int feraiseexcept(int flags) {
    _mm_setcsr(_mm_getcsr() | in_register(flags));
    return 0;
}
#endif
