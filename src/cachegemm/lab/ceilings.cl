// The two ceilings of a device's roofline. VECTOR is a vector of floats.

// Runs `steps` multiply-adds on each of CHAINS vectors. They come from memory and go back to it, so
// that the compiler can drop nothing.
__kernel void multiply_add(const int steps, const float factor, __global const VECTOR *source,
                           __global VECTOR *result) {
    VECTOR sums[CHAINS];
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = source[get_global_id(0) + chain];
#pragma unroll 8
    for (int step = 0; step < steps; step++)
#pragma unroll
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = sums[chain] * factor + factor;
#pragma unroll
    for (int chain = 1; chain < CHAINS; chain++)
        sums[0] += sums[chain];
    result[get_global_id(0)] = sums[0];
}

__kernel void copy(__global const VECTOR *source, __global VECTOR *result) {
    result[get_global_id(0)] = source[get_global_id(0)];
}
