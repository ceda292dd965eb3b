/* The functions that an epilogue can end with. cffi reads this file too. */
#ifndef CG_CORE_ACTIVATION_H
#define CG_CORE_ACTIVATION_H

typedef enum {
    CG_NO_ACTIVATION,
    CG_RELU,
    CG_GELU,
    CG_GELU_TANH,
    CG_SILU,
    CG_SIGMOID,
    CG_TANH,
    CG_ACTIVATION_COUNT
} cg_activation;

#endif
