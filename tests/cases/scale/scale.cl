__kernel void scale(const int n, __global const void* x, __global void* y) {
    const int i = get_global_id(0);
    if (i >= n) return;
#if HALF
    vstore_half(2 * vload_half(i, (__global const half*)x), i, (__global half*)y);
#else
    ((__global float*)y)[i] = 2 * ((__global const float*)x)[i];
#endif
}
