// Adds the partial sums of a split product, always in the same order, and finishes the output.
// A work-item takes four columns.
#undef PARTIAL
#include "gemm/output.cl"

__kernel void reduce(OUTPUT_PARAMS, __global const real4* restrict partials, const int batches,
                     const int splits) {
    const int per_row = PARTIAL_PITCH(n) / 4, per_split = batches * m * per_row;
    const int item = get_global_id(0);
    if (item >= per_split) return;
    real4 sum = 0;
    _Pragma("unroll 8") for (int split = 0; split < splits; split++) {
        sum += partials[split * per_split + item];
    }
    const int row = item / per_row;
    const Output out = OUTPUT(row / m);
    put4(&out, row % m, item % per_row * 4, sum);
}
