// The two ceilings of a device's roofline. Each work-item writes one float4, so nothing is dropped.

// Runs 2 * 4 * CHAINS * steps operations in each work-item.
__kernel void multiply_add(const int steps, const float factor, __global float4 *result) {
    float4 sums[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = (float4)(0.1f, 0.2f, 0.3f, 0.4f) + (float)(chain + get_global_id(0));
    for (int step = 0; step < steps; step++)
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = sums[chain] * factor + factor;
    for (int chain = 1; chain < CHAINS; chain++)
        sums[0] += sums[chain];
    result[get_global_id(0)] = sums[0];
}

__kernel void copy(__global const float4 *source, __global float4 *result) {
    result[get_global_id(0)] = source[get_global_id(0)];
}
