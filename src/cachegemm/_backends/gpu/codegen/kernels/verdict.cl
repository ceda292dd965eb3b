// Starts a scan: operands count as ordinary until a kernel finds otherwise. Behind the verdict, one
// operand's scan may leave a number for the other's.

kernel void reset(const int ordinary, global int *verdict) {
    AWAIT_EARLIER_KERNELS;
    verdict[0] = ordinary, verdict[1] = 0;
}
