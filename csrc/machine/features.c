/* Finds out which instructions this CPU and its operating system support. */
#include "machine/features.h"

#include <stdatomic.h>

#include "machine/machine.h"
#include "system/cpus.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

static unsigned detect(void) {
    enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xe6, AVX_VNNI = 1 << 4, AVX512_BF16 = 1 << 5 };
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!all(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !all(b, bit_AVX2))
        return 0;
    saved |= cg_ask_about_cpu().zmm_on_demand ? SAVES_ZMM : 0;
    unsigned features = CG_HAS_AVX2;
    if (all(saved, SAVES_ZMM) && all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        features |= CG_HAS_AVX512 | (all(c, bit_AVX512VNNI) ? CG_HAS_AVX512_VNNI : 0);
    if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d)) {
        features |= all(a, AVX_VNNI) ? CG_HAS_AVX_VNNI : 0;
        features |= features & CG_HAS_AVX512 && all(a, AVX512_BF16) ? CG_HAS_AVX512_BF16 : 0;
    }
#ifdef CG_SIMDE /* the tests' build, in which AVX2 emulates the rest */
    features |= CG_HAS_AVX_VNNI | CG_HAS_AVX512 | CG_HAS_AVX512_VNNI | CG_HAS_AVX512_BF16;
#endif
    return features;
}

cg_cpu_id cg_identify_cpu(void) {
    unsigned a, b, c, d;
    __cpuid(0, a, b, c, d);
    const cg_vendor vendor = b == signature_AMD_ebx     ? CG_AMD
                             : b == signature_INTEL_ebx ? CG_INTEL
                                                        : CG_OTHER_VENDOR;
    __cpuid(1, a, b, c, d);
    return (cg_cpu_id){vendor, (int)((a >> 8 & 0xf) + (a >> 20 & 0xff)),
                       (int)((a >> 4 & 0xf) | (a >> 12 & 0xf0))};
}
#else
static unsigned detect(void) {
#if defined(__aarch64__)
    const cg_cpu_facts has = cg_ask_about_cpu();
    return CG_HAS_NEON | (has.dot ? CG_HAS_NEON_DOT : 0) | (has.i8mm ? CG_HAS_NEON_I8MM : 0) |
           (has.bf16 ? CG_HAS_NEON_BF16 : 0);
#else
    return 0;
#endif
}

cg_cpu_id cg_identify_cpu(void) {
    return (cg_cpu_id){CG_OTHER_VENDOR, 0, 0};
}
#endif

ptrdiff_t cg_cpu_family(void) {
    return cg_ask_about_cpu().family;
}

bool cg_cpu_has(unsigned wanted) {
    enum { KNOWN = 1 << 30 };
    static atomic_uint known; /* cpuid takes microseconds in a virtual machine */
    unsigned features = atomic_load_explicit(&known, memory_order_relaxed);
    if (!features) {
        features = detect() | KNOWN;
        atomic_store_explicit(&known, features, memory_order_relaxed);
    }
    return (wanted & ~features) == 0;
}
