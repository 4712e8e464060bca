// One work-item sums a whole row, which suits a CPU.
//   WIDTH   floats in a vector
//   CHAINS  vectors that are summed side by side, to hide the latency of an addition
#define PASTE(a, b) a##b
#define WIDE(name, width) PASTE(name, width)
typedef WIDE(float, WIDTH) vector;

__kernel void sum_rows(int rows, int columns, __global const float* x, __global float* sums) {
    const int row = get_global_id(0);
    if (row >= rows) return;
    x += row * columns;

    vector chains[CHAINS];
    for (int c = 0; c < CHAINS; c++) chains[c] = 0.0f;
    int i = 0;
    for (; i + CHAINS * WIDTH <= columns; i += CHAINS * WIDTH) {
#pragma unroll
        for (int c = 0; c < CHAINS; c++) chains[c] += WIDE(vload, WIDTH)(c, x + i);
    }
    for (int c = 1; c < CHAINS; c++) chains[0] += chains[c];

    float lanes[WIDTH], sum = 0.0f;
    WIDE(vstore, WIDTH)(chains[0], 0, lanes);
    for (int lane = 0; lane < WIDTH; lane++) sum += lanes[lane];
    for (; i < columns; i++) sum += x[i];
    sums[row] = sum;
}
