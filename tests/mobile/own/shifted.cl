__kernel void shifted(const int columns, const float scale, __global const float* x,
                      __global const int* shift, __global float* y) {
    const int first = get_global_id(0) * RUN, row = get_global_id(1) * columns;
    for (int column = first; column < min(first + RUN, columns); column++) {
        y[row + column] = scale * x[row + column] + shift[column];
    }
}
