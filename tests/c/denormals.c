/* Multiplies bfloat16 matrices whose last elements are tiny, and whose others are zero. */
#include "denormals.h"

#include <math.h>
#include <stdlib.h>

#include "core/views.h"
#include "pack/packed.h"

enum { SIDE = 40, LAST = SIDE * SIDE - 1 };

static uint16_t power_of_two(int exponent) {
    return (uint16_t)(exponent >= -126 ? (exponent + 127) << 7 : 1 << (exponent + 133));
}

/* Returns the kernel that ran, or -1 if the product is wrong. */
static int multiply(const cg_machine *machine, int a_exponent, int b_exponent, bool packing) {
    uint16_t a[SIDE * SIDE] = {[LAST] = power_of_two(a_exponent)};
    uint16_t b[SIDE * SIDE] = {[LAST] = power_of_two(b_exponent)};
    float out[SIDE * SIDE];
    cg_packed packed = cg_lay_out_packed(machine, CG_BF16, SIDE, SIDE);
    const cg_matrix plain = cg_row_major(b, CG_BF16, SIDE * sizeof *b);
    packed.matrix.data = calloc((size_t)packed.bytes, 1);
    cg_fill_packed(machine, &packed, plain, 0, 0, SIDE, SIDE);
    const cg_problem operands = {.m = SIDE,
                                 .n = SIDE,
                                 .k = SIDE,
                                 .a = cg_row_major(a, CG_BF16, SIDE * sizeof *a),
                                 .b = packing ? packed.matrix : plain,
                                 .threads = 1};
    const cg_problem p =
        cg_plain_sums(&operands, cg_row_major(out, CG_F32, SIDE * sizeof *out), CG_F32);
    cg_report report;
    const bool right = cg_explain(&p, machine, &report) == CG_OK && cg_gemm(&p, machine) == CG_OK &&
                       out[LAST] == ldexpf(1, a_exponent + b_exponent);
    free(packed.matrix.data);
    return right ? report.kernel : -1;
}

bool keeps_denormals(const cg_machine *machine, int kernel) {
    static const int exponents[][2] = {{-130, 100}, {100, -130}, {-70, -70}, {-126, -1}};
    bool right = multiply(machine, -50, -50, true) == kernel;
    for (size_t i = 0; i < 2 * sizeof exponents / sizeof *exponents; i++)
        right &= multiply(machine, exponents[i / 2][0], exponents[i / 2][1], i % 2) >= 0;
    return right;
}
