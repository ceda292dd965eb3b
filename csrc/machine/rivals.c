/* What `accelerate` expects of the kernels and of the libraries from which it takes work. */
#include "machine/microarch.h"

#include <math.h>

/* clang-format off */

/* Nanoseconds on a Zen 3, with numpy 2.4, OpenBLAS 0.3.31, scipy 1.17 and torch 2.13, from
 * `python -m bench.microarch prices`. Only their ratios matter. Two are set by hand, since too few
 * of the random calls have them: the `tails` of numpy's bools, and the `distant` of MKL's rows, which
 * come from memory at 9 GB/s if they are short and at 24 if they are long. */
static const cg_work on_zen3[CG_WAY_COUNT] = {
    [CG_OWN_CALL] = {.calls = 247, .members = 676, .lines = 847, .steps = 50, .slow_steps = 175,
        .tails = 20.4, .across = 0.00649, .written = 0.0233, .serial = 146},
    [CG_OWN_COPIES] = {.calls = 158, .members = 58.7, .lines = 0.236, .steps = 0.182,
        .slow_steps = 0.11, .tails = 0.0524, .along = 0.0379, .across = 0.0126, .written = 0.756,
        .serial = 0.167, .shared = 0.0125},
    [CG_OWN_SMALL_COPIES] = {.calls = 147, .members = 49.4, .lines = 0.214, .steps = 0.294,
        .slow_steps = 0.224, .along = 0.00965, .across = 0.0131, .written = 0.854, .serial = 0.0922,
        .shared = 0.0388},
    [CG_OWN_SMALL] = {.lines = 3.01, .steps = 0.0941, .slow_steps = 0.118, .tails = 0.012,
        .along = 0.0124, .written = 0.0214},
    [CG_OWN_MEMBERS] = {.calls = 108, .lines = 6.87, .slow_steps = 0.207, .tails = 0.0467,
        .along = 0.0207, .across = 0.0196, .written = 0.0104, .far = 0.00815, .distant = 0.0635,
        .teams = 2010, .serial = 0.0223, .shared = 0.0191},
    [CG_OWN_TINY_MEMBERS] = {.calls = 101, .members = 0.559, .lines = 0.572, .slow_steps = 0.286,
        .tails = 0.486, .across = 0.0031, .far = 0.0173, .teams = 2260, .serial = 0.017,
        .shared = 0.0188},
    [CG_OWN_SMALL_DOTS] = {.calls = 91.6, .lines = 0.475, .slow_steps = 0.302, .tails = 1.04,
        .along = 0.0125, .across = 0.0179, .written = 0.1, .far = 0.00278, .distant = 0.0193,
        .teams = 2150, .serial = 0.0518, .shared = 0.00411},
    [CG_OWN_ACROSS] = {.calls = 71.2, .lines = 1.7, .slow_steps = 0.73, .far = 0.00449,
        .distant = 0.00249, .teams = 4660, .serial = 0.0883, .shared = 0.017},
    [CG_OWN_TILES] = {.calls = 137, .members = 26.2, .lines = 0.321, .steps = 0.0635,
        .slow_steps = 0.143, .tails = 0.115, .along = 0.00798, .across = 0.0061, .written = 0.033,
        .distant = 0.0273, .teams = 3100, .serial = 0.0211, .shared = 0.0121},
    [CG_OWN_FEW_ROWS] = {.calls = 122, .members = 706, .lines = 0.0726, .steps = 0.0307,
        .slow_steps = 0.191, .tails = 0.00841, .along = 0.0113, .across = 0.0096, .written = 0.0976,
        .far = 0.00154, .distant = 0.00528, .teams = 4090, .shared = 0.0141},
    [CG_OWN_DOTS] = {.calls = 17.7, .members = 500, .lines = 0.15, .steps = 0.0222,
        .slow_steps = 0.202, .along = 0.0125, .across = 0.00729, .written = 0.0215,
        .distant = 0.0133, .teams = 1990, .serial = 0.00571, .shared = 0.00879},
    [CG_OWN_POINTS] = {.tails = 0.118, .along = 0.0529, .far = 0.00105, .teams = 2220},
    [CG_OWN_TALL] = {.steps = 0.0452, .along = 0.0343, .serial = 0.0994},
    [CG_OWN_INTEGERS] = {.calls = 38.9, .steps = 0.0395, .slow_steps = 0.0634, .along = 0.0556,
        .written = 0.147},
    [CG_OWN_EINSUM] = {.calls = 525, .members = 294, .lines = 29.5, .along = 0.018,
        .written = 0.0717},
    [CG_OWN_TENSORDOT] = {.members = 59},
    [CG_OWN_DIFFERENCES] = {.calls = 1100, .steps = 0.159, .slow_steps = 0.0361, .along = 0.0292,
        .across = 0.0459, .far = 0.00475, .teams = 13700, .serial = 0.243},
    [CG_OWN_COSINES] = {.calls = 2980, .steps = 0.579, .slow_steps = 0.0581, .along = 0.107,
        .across = 0.053, .far = 0.0313, .teams = 90600},
    [CG_OWN_BITS] = {.calls = 4540, .members = 1.83, .lines = 0.71, .steps = 0.0352,
        .along = 0.0786, .teams = 80200},
    [CG_NUMPY_CALL] = {.calls = 61.4, .written = 0.00605},
    [CG_NUMPY_UFUNC] = {.calls = 1200},
    [CG_NUMPY_DOT] = {.calls = 806, .written = 0.0155},
    [CG_NUMPY_TENSORDOT] = {.calls = 5510, .lines = 3.88, .steps = 0.141, .tails = 783,
        .far = 0.0276},
    [CG_NUMPY_COPY] = {.calls = 273, .members = 34.1, .lines = 0.246, .steps = 0.134,
        .slow_steps = 0.303, .tails = 0.637, .across = 0.716, .written = 0.00347, .far = 0.0081},
    [CG_NUMPY_MIRROR] = {.steps = 0.353},
    [CG_NUMPY_BOOLS] = {.members = 3.77, .lines = 1.86, .steps = 0.337, .slow_steps = 1.01,
        .tails = 15, .along = 0.154},
    [CG_NUMPY_INTEGERS] = {.calls = 1.42, .members = 3.09, .lines = 0.905, .steps = 0.743,
        .slow_steps = 0.787, .far = 0.00964},
    [CG_NUMPY_HALVES] = {.calls = 0.975, .members = 4.82, .lines = 0.916, .steps = 3.73,
        .slow_steps = 4.44, .far = 0.0944},
    [CG_NUMPY_FLOATS] = {.calls = 1.53, .lines = 1.19, .steps = 0.622, .far = 0.00602},
    [CG_EINSUM_CALL] = {.calls = 2650, .members = 60.4, .lines = 171, .steps = 0.072,
        .slow_steps = 0.166, .tails = 3.1, .along = 77.8, .written = 0.0478},
    [CG_EINSUM_BOOLS] = {.calls = 2.06, .lines = 0.847, .steps = 0.672, .slow_steps = 0.261,
        .along = 0.0629, .across = 1.91, .written = 0.426, .serial = 0.437, .shared = 0.524},
    [CG_EINSUM_INTEGERS] = {.calls = 3.96, .lines = 4.1, .steps = 0.076, .slow_steps = 0.235,
        .tails = 0.136, .written = 0.682, .far = 0.00308, .serial = 0.0487, .shared = 0.0109},
    [CG_EINSUM_HALVES] = {.calls = 9.82, .lines = 4.7, .steps = 1.78, .slow_steps = 2.17,
        .tails = 0.129, .written = 0.91, .serial = 0.932, .shared = 2.03},
    [CG_EINSUM_FLOATS] = {.calls = 3.68, .lines = 3.97, .steps = 0.0403, .slow_steps = 0.252,
        .along = 0.205, .written = 0.786, .serial = 0.0502},
    [CG_EINSUM_COMPLEX] = {.calls = 5.57, .lines = 5.66, .steps = 0.121, .slow_steps = 0.793,
        .written = 0.648, .shared = 1.31},
    [CG_OPENBLAS_SINGLE] = {.members = 102, .steps = 0.167, .slow_steps = 0.00811, .along = 0.0727,
        .across = 0.0993, .written = 0.055, .far = 0.00298, .distant = 0.0755, .teams = 6410,
        .serial = 0.00505, .shared = 0.0422},
    [CG_OPENBLAS_DOUBLE] = {.members = 77.6, .lines = 0.124, .steps = 0.18, .slow_steps = 0.0818,
        .tails = 0.0444, .along = 0.0482, .across = 0.0584, .written = 0.054, .far = 0.00936,
        .distant = 0.0462, .teams = 1850, .shared = 0.0598},
    [CG_OPENBLAS_COMPLEX] = {.members = 76.4, .lines = 1.61, .steps = 0.183, .slow_steps = 0.0402,
        .along = 0.0375, .across = 0.0419, .written = 0.0804, .far = 0.00258, .distant = 0.0735,
        .teams = 2620, .shared = 0.0457},
    [CG_OPENBLAS_GRAM] = {.members = 531, .lines = 0.571, .steps = 0.183, .tails = 0.011,
        .along = 0.0416, .across = 0.0607, .written = 0.0321, .far = 0.0132, .distant = 0.00981,
        .teams = 3420, .serial = 0.0364, .shared = 0.0385},
    [CG_OPENBLAS_ROWS] = {.members = 42, .lines = 0.993, .steps = 0.574, .across = 0.00861,
        .written = 0.0525, .far = 0.00183, .distant = 0.019, .serial = 0.31},
    [CG_OPENBLAS_COLUMNS] = {.members = 44.1, .lines = 0.367, .steps = 0.628, .across = 0.00839,
        .written = 0.119, .far = 0.000936, .distant = 0.0168, .serial = 0.592, .shared = 0.00456},
    [CG_OPENBLAS_COMPLEX_ROWS] = {.members = 39.6, .lines = 1.46, .steps = 0.433,
        .slow_steps = 0.759, .across = 0.00539, .far = 0.00114, .distant = 0.0137, .teams = 500,
        .serial = 0.151, .shared = 0.00542},
    [CG_OPENBLAS_COMPLEX_COLUMNS] = {.members = 56.8, .lines = 0.594, .steps = 0.342,
        .slow_steps = 0.574, .written = 0.101, .far = 0.00858, .distant = 0.0103, .teams = 379,
        .serial = 0.258, .shared = 0.00817},
    [CG_OPENBLAS_DOT] = {.members = 7.82, .steps = 0.509, .slow_steps = 0.545, .teams = 906,
        .serial = 0.212},
    [CG_TORCH_CALL] = {.calls = 1680, .members = 2000, .along = 0.0195},
    [CG_TORCH_INTEGERS] = {.members = 2.31, .lines = 2.81, .steps = 0.0564, .slow_steps = 0.0846,
        .tails = 0.124, .along = 0.228, .across = 0.115, .written = 0.11, .far = 0.141},
    [CG_TORCH_HALVES] = {.members = 23.7, .lines = 0.809, .steps = 0.117, .slow_steps = 0.545,
        .tails = 1.11, .along = 0.283, .across = 0.443, .written = 2.71, .far = 0.503,
        .teams = 1840, .serial = 0.0365},
    [CG_TORCH_BFLOATS] = {.members = 22.2, .lines = 2.87, .steps = 0.132, .slow_steps = 0.655,
        .tails = 1.27, .along = 0.404, .across = 0.126, .written = 3.38, .far = 0.206,
        .teams = 1540, .serial = 0.0373},
    [CG_MKL_PLAIN] = {.calls = 397, .steps = 0.179, .slow_steps = 0.147, .along = 0.0443,
        .across = 0.0388, .written = 0.0527, .far = 0.0344, .distant = 0.0541, .teams = 3110,
        .serial = 0.00945, .shared = 0.0424},
    [CG_MKL_TRANSPOSING] = {.calls = 340, .members = 117, .lines = 0.11, .steps = 0.176,
        .slow_steps = 0.11, .along = 0.0337, .across = 0.113, .written = 0.0153, .far = 0.0246,
        .distant = 0.0734, .teams = 1980, .serial = 0.0186, .shared = 0.0258},
    [CG_MKL_OUTER] = {.calls = 60.7, .members = 413, .steps = 0.316, .slow_steps = 0.606,
        .written = 0.0199, .far = 0.0218, .distant = 0.0808, .serial = 0.392, .shared = 0.0252},
    [CG_MKL_SHALLOW] = {.calls = 312, .members = 9.8, .steps = 0.315, .slow_steps = 0.421,
        .tails = 0.315, .across = 0.153, .far = 0.0237, .distant = 0.052, .teams = 1510,
        .serial = 0.402},
    [CG_MKL_THIN] = {.calls = 388, .lines = 0.103, .steps = 0.424, .slow_steps = 0.125,
        .tails = 0.317, .along = 0.0186, .across = 0.0257, .far = 0.00449, .distant = 0.125,
        .teams = 2500, .shared = 0.0526},
    [CG_MKL_THIN_BATCH] = {.calls = 301, .members = 47.9, .lines = 0.912, .steps = 0.761,
        .slow_steps = 0.0486, .tails = 0.505, .across = 0.00388, .distant = 0.0189, .teams = 1630,
        .serial = 0.279, .shared = 0.00139},
    [CG_MKL_COMPLEX] = {.calls = 418, .members = 168, .steps = 0.18, .slow_steps = 0.0986,
        .along = 0.00935, .across = 0.0323, .written = 0.0277, .far = 0.0319, .distant = 0.117,
        .teams = 2190, .serial = 0.0139, .shared = 0.0316},
    [CG_MKL_THIN_COMPLEX] = {.calls = 197, .members = 88.8, .steps = 0.304, .slow_steps = 0.0724,
        .tails = 0.492, .along = 0.00709, .across = 0.0135, .written = 0.0279, .far = 0.00998,
        .distant = 0.0451, .teams = 2450, .serial = 0.16, .shared = 0.0243},
    [CG_MKL_ROWS] = {.calls = 90, .steps = 0.728, .across = 0.0143, .written = 0.139,
        .distant = 0.035, .serial = 0.893, .shared = 0.0181},
    [CG_MKL_COLUMNS] = {.calls = 118, .lines = 0.775, .steps = 0.712, .slow_steps = 0.0331,
        .across = 0.00887, .written = 0.0869, .far = 0.00221, .distant = 0.0104, .serial = 0.823,
        .shared = 0.0127},
    [CG_SCIPY_BLAS_CALL] = {.calls = 567, .written = 0.0172},
    [CG_SCIPY_CALL] = {.calls = 1920, .members = 14200, .along = 0.246, .far = 0.0282},
    [CG_SCIPY_DIFFERENCES] = {.calls = 902, .members = 24.2, .lines = 0.628, .steps = 0.442},
    [CG_SCIPY_COSINE] = {.calls = 2450, .members = 2.57, .lines = 2.64, .steps = 0.711,
        .far = 0.0454},
    [CG_SCIPY_CORRELATION] = {.calls = 19000, .members = 15, .lines = 5.82, .steps = 0.697,
        .far = 0.0434},
    [CG_SCIPY_JACCARD] = {.calls = 2360, .members = 25.9, .lines = 1.77, .steps = 1.94,
        .along = 0.251, .across = 0.251},
};

const cg_rivals cg_rivals_on_zen3 = {
    on_zen3, .loop_margin = 1.1, .openblas_margin = 1.09, .torch_margin = 1.1, .mkl_margin = 1.07,
    .mkl_sure_work = INFINITY, .double_lag = 1};

/* No other CPU has been timed. Each borrows those prices, and asks for a greater lead. MKL is as fast
 * as we are on Intel's CPUs, and nothing is known of it before Zen 3. */
#pragma GCC diagnostic ignored "-Woverride-init"
#define UNTIMED                                                                                    \
    on_zen3, .loop_margin = 1.3, .openblas_margin = 1.3, .torch_margin = 1.5,                      \
    .mkl_margin = INFINITY, .mkl_sure_work = INFINITY, .double_lag = 1
/* With AVX-512, OpenBLAS has kernels of its own for small matrices. */
#define WIDE UNTIMED, .unpacked_work = 1e6
/* On AMD's CPUs MKL keeps to AVX2, and so runs at under half of our speed. */
#define WIDE_AMD WIDE, .mkl_sure_work = 1 << 15

const cg_rivals cg_rivals_on_zen4 = {WIDE_AMD};
/* Large products of float64 were seen to take OpenBLAS 1.2 times as long as us there. */
const cg_rivals cg_rivals_on_zen5 = {WIDE_AMD, .openblas_margin = 1.2, .double_lag = 1.2};
const cg_rivals cg_rivals_with_avx512 = {WIDE};
const cg_rivals cg_rivals_with_avx2 = {UNTIMED};
/* On Arm, torch has other loops than those that were timed. */
const cg_rivals cg_rivals_elsewhere = {UNTIMED, .loop_margin = 1.5, .openblas_margin = 1.5,
                                       .torch_margin = INFINITY};
/* clang-format on */
