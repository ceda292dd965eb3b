// Starts a scan for mode "fast": operands count as ordinary until a kernel finds otherwise.

kernel void reset(const int ordinary, global int *verdict) {
    AWAIT_EARLIER_KERNELS;
    *verdict = ordinary;
}
