// Each work-item updates ITEMS elements.
//   ADJACENT  1: they follow one another; 0: they lie WG apart, so that a group's loads coalesce
__kernel void adam(int n, float rate, __global const float* restrict gradient,
                   __global float* restrict weights, __global float* restrict mean,
                   __global float* restrict variance) {
    const int step = ADJACENT ? 1 : WG;
    const int first = get_group_id(0) * WG * ITEMS + get_local_id(0) * (ADJACENT ? ITEMS : 1);
    for (int i = first; i < min(n, first + ITEMS * step); i += step) {
        const float g = gradient[i];
        const float m = mean[i] = 0.9f * mean[i] + 0.1f * g;
        const float v = variance[i] = 0.999f * variance[i] + 0.001f * g * g;
        weights[i] -= rate * m / (sqrt(v) + 1e-8f);
    }
}
