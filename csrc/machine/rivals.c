/* What `accelerate` expects of the kernels and of the libraries from which it takes work. */
#include "machine/microarch.h"

#include <math.h>

/* clang-format off */

/* Nanoseconds on a Zen 3, with numpy 2.4, OpenBLAS 0.3.31, scipy 1.17 and torch 2.13, from
 * `python -m bench.microarch.prices`. Only their ratios matter. */
static const cg_work on_zen3[CG_WAY_COUNT] = {
    [CG_OWN_CALL] = {.calls = 288, .members = 521, .lines = 728, .steps = 51.3, .slow_steps = 348,
        .tails = 24.7, .written = 0.0331},
    [CG_OWN_COPIES] = {.calls = 138, .members = 64.9, .lines = 0.0961, .steps = 0.158,
        .slow_steps = 0.213, .tails = 0.0489, .along = 0.0308, .across = 0.0198, .written = 1.11,
        .shared = 0.0176},
    [CG_OWN_SMALL_COPIES] = {.calls = 189, .members = 51.8, .steps = 0.154, .slow_steps = 0.204,
        .tails = 0.174, .across = 0.00766, .written = 0.785, .shared = 0.0339},
    [CG_OWN_SMALL] = {.lines = 2.23, .steps = 0.108, .slow_steps = 0.119, .tails = 0.0117,
        .along = 0.0069, .written = 0.0186},
    [CG_OWN_MEMBERS] = {.calls = 258, .lines = 5.38, .slow_steps = 0.214, .tails = 0.0795,
        .along = 0.015, .across = 0.017, .written = 0.0133, .far = 0.00777, .teams = 1390,
        .serial = 0.0298, .shared = 0.021},
    [CG_OWN_TINY_MEMBERS] = {.calls = 136, .members = 0.131, .lines = 0.88, .slow_steps = 0.326,
        .tails = 0.631, .along = 0.00171, .across = 0.041, .written = 0.0144, .far = 0.00348,
        .teams = 1070, .serial = 0.00269, .shared = 0.0131},
    [CG_OWN_SMALL_DOTS] = {.calls = 195, .steps = 0.121, .slow_steps = 0.217, .tails = 0.301,
        .teams = 1370, .shared = 0.0102},
    [CG_OWN_ACROSS] = {.calls = 51.8, .steps = 0.0839, .slow_steps = 0.509, .along = 0.00806,
        .across = 0.0217, .serial = 0.127},
    [CG_OWN_TILES] = {.calls = 56.1, .members = 94.8, .lines = 3.32, .steps = 0.0461,
        .slow_steps = 0.158, .tails = 0.115, .along = 0.00438, .across = 0.00256, .written = 0.0198,
        .far = 0.00671, .teams = 5350, .serial = 0.0769},
    [CG_OWN_FEW_ROWS] = {.calls = 13.9, .members = 223, .steps = 0.0426, .slow_steps = 0.178,
        .tails = 0.00765, .along = 0.0102, .across = 0.0115, .written = 0.0556, .far = 0.00114,
        .teams = 3690, .serial = 0.0587, .shared = 0.00829},
    [CG_OWN_DOTS] = {.calls = 9.26, .members = 166, .lines = 0.254, .steps = 0.0192,
        .slow_steps = 0.191, .along = 0.0117, .across = 0.0126, .far = 0.00127, .teams = 4550,
        .serial = 0.0231, .shared = 0.00275},
    [CG_OWN_POINTS] = {.slow_steps = 0.118, .tails = 0.123, .along = 0.0324, .far = 0.012,
        .shared = 0.02},
    [CG_OWN_TALL] = {.members = 136, .lines = 4.42, .slow_steps = 0.166, .along = 0.0161,
        .serial = 0.026},
    [CG_OWN_INTEGERS] = {.calls = 10.1, .steps = 0.0431, .slow_steps = 0.0767, .along = 0.0356,
        .across = 0.00321, .written = 0.0562},
    [CG_OWN_EINSUM] = {.calls = 1360, .members = 285, .lines = 154, .along = 0.033, .far = 0.0349},
    [CG_OWN_DIFFERENCES] = {.calls = 1130, .steps = 0.119, .slow_steps = 0.0659, .along = 0.0212,
        .across = 0.0262, .teams = 8260, .serial = 0.123},
    [CG_OWN_COSINES] = {.calls = 2900, .steps = 0.263, .slow_steps = 0.0995, .along = 0.128,
        .across = 0.109, .teams = 46300, .serial = 0.0954},
    [CG_OWN_BITS] = {.calls = 3340, .members = 1.23, .lines = 0.717, .steps = 0.00117,
        .slow_steps = 0.164, .along = 0.0661, .across = 0.0279, .far = 0.0134, .teams = 41600},
    [CG_NUMPY_CALL] = {.calls = 92.4},
    [CG_NUMPY_UFUNC] = {.calls = 1180},
    [CG_NUMPY_DOT] = {.calls = 543, .written = 0.00897},
    [CG_NUMPY_COPY] = {.calls = 308, .lines = 0.827, .steps = 0.196, .slow_steps = 0.32,
        .far = 0.0445},
    [CG_NUMPY_BOOLS] = {.calls = 2.51, .members = 7.3, .lines = 1.72, .steps = 0.329,
        .slow_steps = 0.644, .far = 15.4},
    [CG_NUMPY_INTEGERS] = {.calls = 1.28, .members = 3.79, .lines = 0.813, .steps = 0.722,
        .slow_steps = 0.76, .far = 0.019},
    [CG_NUMPY_HALVES] = {.members = 6.72, .steps = 4.29, .slow_steps = 4.54, .far = 0.751},
    [CG_NUMPY_FLOATS] = {.calls = 2.55, .lines = 1.09, .steps = 0.62, .far = 0.00387},
    [CG_EINSUM_CALL] = {.calls = 2000, .members = 191, .lines = 177, .steps = 0.215,
        .written = 0.0514},
    [CG_EINSUM_BOOLS] = {.calls = 4.3, .members = 41.4, .lines = 9.01, .steps = 0.414,
        .slow_steps = 0.0706, .tails = 0.211, .along = 0.704, .written = 1.52, .serial = 0.401,
        .shared = 0.286},
    [CG_EINSUM_INTEGERS] = {.calls = 5.67, .members = 45.9, .lines = 5.74, .steps = 0.0406,
        .slow_steps = 0.305, .written = 0.846, .serial = 0.0539, .shared = 0.0395},
    [CG_EINSUM_HALVES] = {.calls = 8.55, .members = 36.1, .lines = 12, .steps = 2.47,
        .slow_steps = 2.16, .tails = 0.42, .written = 0.793, .serial = 0.802, .shared = 2.22},
    [CG_EINSUM_FLOATS] = {.calls = 5.13, .members = 46.9, .lines = 4.47, .steps = 0.0357,
        .slow_steps = 0.316, .tails = 0.0299, .along = 0.0656, .across = 0.185, .written = 0.945,
        .serial = 0.0558},
    [CG_EINSUM_COMPLEX] = {.calls = 6.86, .members = 69.4, .lines = 4.5, .steps = 0.119,
        .slow_steps = 0.807, .across = 0.159, .written = 0.749, .shared = 1.24},
    [CG_OPENBLAS_SINGLE] = {.members = 90.7, .lines = 0.112, .steps = 0.173, .slow_steps = 0.0221,
        .tails = 0.0505, .along = 0.0608, .across = 0.0926, .written = 0.0425, .teams = 6030,
        .serial = 0.0273, .shared = 0.0569},
    [CG_OPENBLAS_DOUBLE] = {.members = 65.8, .lines = 0.414, .steps = 0.18, .slow_steps = 0.0839,
        .along = 0.0443, .across = 0.0493, .written = 0.0476, .far = 0.0134, .teams = 3330,
        .serial = 0.0576, .shared = 0.053},
    [CG_OPENBLAS_COMPLEX] = {.members = 71, .lines = 0.838, .steps = 0.177, .slow_steps = 0.0639,
        .along = 0.0285, .across = 0.0347, .written = 0.0905, .far = 0.0117, .teams = 7840,
        .serial = 0.034, .shared = 0.0318},
    [CG_OPENBLAS_GRAM] = {.members = 253, .lines = 3.84, .steps = 0.176, .tails = 0.0155,
        .along = 0.0498, .across = 0.064, .written = 0.0782, .far = 0.0433, .teams = 16800,
        .serial = 0.0834, .shared = 0.016},
    [CG_OPENBLAS_ROWS] = {.members = 41.3, .lines = 0.741, .steps = 0.58, .along = 0.00488,
        .across = 0.00502, .far = 0.00227, .teams = 2770, .serial = 0.141},
    [CG_OPENBLAS_COLUMNS] = {.members = 36.5, .lines = 0.17, .steps = 0.589, .along = 0.0321,
        .across = 0.00561, .written = 0.0321, .far = 0.00333, .serial = 0.52},
    [CG_OPENBLAS_COMPLEX_ROWS] = {.members = 27.5, .lines = 1.96, .steps = 0.408,
        .slow_steps = 0.461, .across = 0.0136, .teams = 1590, .serial = 0.17},
    [CG_OPENBLAS_COMPLEX_COLUMNS] = {.members = 42.1, .steps = 0.322, .slow_steps = 0.529,
        .tails = 0.623, .along = 0.0398, .across = 0.0218, .written = 0.0398, .far = 0.0089,
        .teams = 1390, .serial = 0.291, .shared = 0.0288},
    [CG_OPENBLAS_DOT] = {.members = 10.5, .steps = 0.613, .slow_steps = 0.539, .teams = 1240,
        .serial = 0.0708},
    [CG_TORCH_CALL] = {.calls = 1610, .members = 1880, .along = 0.0306, .written = 0.00116},
    [CG_TORCH_INTEGERS] = {.members = 2.5, .lines = 2.61, .steps = 0.0552, .slow_steps = 0.074,
        .tails = 0.0456, .along = 0.585, .across = 0.0989, .written = 0.125, .far = 0.103},
    [CG_TORCH_HALVES] = {.members = 26.6, .lines = 0.888, .steps = 0.0946, .slow_steps = 0.514,
        .tails = 1.02, .along = 0.395, .across = 0.37, .written = 2.96, .far = 0.64, .teams = 3040,
        .serial = 0.0779},
    [CG_TORCH_BFLOATS] = {.members = 26.2, .lines = 3.07, .steps = 0.137, .slow_steps = 0.667,
        .tails = 0.914, .along = 0.346, .across = 0.0962, .written = 2.67, .far = 0.179,
        .teams = 3140, .serial = 0.0474},
    [CG_MKL_PLAIN] = {.calls = 347, .members = 86, .steps = 0.177, .slow_steps = 0.168,
        .tails = 0.474, .along = 0.0742, .across = 0.0374, .written = 0.0205, .far = 0.0221,
        .teams = 4370, .serial = 0.0989, .shared = 0.0176},
    [CG_MKL_TRANSPOSING] = {.calls = 402, .members = 189, .steps = 0.175, .slow_steps = 0.111,
        .along = 0.0281, .written = 0.0165, .far = 0.0344, .teams = 3190, .serial = 0.0657,
        .shared = 0.0142},
    [CG_MKL_THIN] = {.calls = 380, .lines = 0.0834, .steps = 0.352, .slow_steps = 0.115,
        .tails = 0.841, .along = 0.0209, .across = 0.0255, .far = 0.00444, .teams = 5050,
        .serial = 0.02, .shared = 0.0401},
    [CG_MKL_THIN_BATCH] = {.calls = 394, .members = 46.4, .steps = 0.756, .slow_steps = 0.0117,
        .across = 0.00109, .written = 0.0833, .far = 0.00216, .teams = 2040, .serial = 0.0813,
        .shared = 0.00714},
    [CG_MKL_COMPLEX] = {.calls = 334, .members = 217, .steps = 0.182, .slow_steps = 0.107,
        .tails = 0.234, .across = 0.0205, .written = 0.0252, .far = 0.0449, .teams = 4380,
        .serial = 0.0357, .shared = 0.0365},
    [CG_MKL_THIN_COMPLEX] = {.calls = 222, .members = 208, .lines = 0.256, .steps = 0.297,
        .slow_steps = 0.0618, .tails = 0.255, .along = 0.0116, .across = 0.0161, .far = 0.016,
        .teams = 4120, .serial = 0.159, .shared = 0.0284},
    [CG_MKL_ROWS] = {.calls = 120, .lines = 0.86, .steps = 0.721, .serial = 0.842},
    [CG_MKL_COLUMNS] = {.calls = 157, .lines = 0.746, .steps = 0.702, .slow_steps = 0.0387,
        .tails = 0.114, .along = 0.0246, .across = 0.00947, .written = 0.0246, .far = 0.00605,
        .teams = 222, .serial = 0.777, .shared = 0.0186},
    [CG_SCIPY_BLAS_CALL] = {.calls = 927, .written = 0.015},
    [CG_SCIPY_CALL] = {.calls = 1490, .members = 13600, .along = 0.0965},
    [CG_SCIPY_DIFFERENCES] = {.calls = 1010, .members = 23.8, .lines = 0.613, .steps = 0.381,
        .slow_steps = 0.11, .far = 0.00678},
    [CG_SCIPY_COSINE] = {.calls = 2590, .members = 1.07, .lines = 1.72, .steps = 0.526,
        .along = 0.244, .far = 0.0534},
    [CG_SCIPY_CORRELATION] = {.calls = 19100, .members = 10.4, .lines = 1.62, .steps = 0.63,
        .along = 0.439, .across = 0.781, .far = 0.041},
    [CG_SCIPY_JACCARD] = {.calls = 1820, .members = 30.1, .lines = 0.923, .steps = 1.73,
        .along = 0.157, .across = 0.157},
};

const cg_rivals cg_rivals_on_zen3 = {
    on_zen3, .loop_margin = 1.1, .openblas_margin = 1.05, .torch_margin = 1.15, .mkl_margin = 1.1,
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
const cg_rivals cg_rivals_on_zen5 = {WIDE_AMD, .openblas_margin = 1.15, .double_lag = 1.2};
const cg_rivals cg_rivals_with_avx512 = {WIDE};
const cg_rivals cg_rivals_with_avx2 = {UNTIMED};
/* On Arm, torch has other loops than those that were timed. */
const cg_rivals cg_rivals_elsewhere = {UNTIMED, .loop_margin = 1.5, .openblas_margin = 1.5,
                                       .torch_margin = INFINITY};
/* clang-format on */
