// Adds the partial sums of a split convolution, always in the same order, and finishes y.
// A work-item takes four columns of matrix_output.cl's matrix.
#undef PARTIAL
#include "conv2d/matrix_output.cl"

__kernel void reduce(SHAPE_PARAMS, OUTPUT_PARAMS, __global const real4* restrict partials, const int splits) {
    const Shape z = SHAPE;
    const Output out = OUTPUT;
    const Matrix matrix = matrix_of(&z, &out, 0, get_global_id(1));
    const uint item = get_global_id(0), per_row = PARTIAL_PITCH(matrix.columns) / 4, per_group = matrix.rows * per_row;
    if (item >= per_group) return;
    real4 sum = 0;
    _Pragma("unroll 8") for (int split = 0; split < splits; split++) {
        sum += partials[(split * z.groups + matrix.group) * per_group + item];
    }
    put4(&matrix, item / per_row, item % per_row * 4, sum);
}
