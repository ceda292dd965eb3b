/* Stands for cuBLAS and for a library that calls it, on x86-64. It only counts its products. */
#include <stdint.h>
#include <string.h>

int products;

/* `call_NAME` passes its arguments to NAME through the library's table, as torch does. */
#define FUNCTION(name)                                                                             \
    int name(void) {                                                                               \
        products++;                                                                                \
        return 0;                                                                                  \
    }                                                                                              \
    __asm__(".text\n.globl call_" #name "\ncall_" #name ": jmp " #name "@PLT");

FUNCTION(cublasSgemm_v2)
FUNCTION(cublasZgemmStridedBatched)
FUNCTION(cublasGemmEx)
FUNCTION(cublasGemmStridedBatchedEx)
FUNCTION(cublasLtMatmul)

/* A handle is its math mode, and a descriptor a list of its attributes. */
int get_math_mode(void *handle, int *mode) {
    *mode = (int)(intptr_t)handle;
    return 0;
}

int get_attribute(const int64_t *owner, int attribute, void *value, size_t size) {
    memcpy(value, &owner[attribute], size);
    return 0;
}
