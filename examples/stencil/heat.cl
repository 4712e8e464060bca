// A five-point stencil. Each work-item computes CELLS_X by CELLS_Y cells.
//   WG_X, WG_Y  the work-group's size
//   ADJACENT    1: its cells in a row follow one another; 0: they lie WG_X apart
__kernel void heat(int h, int w, float rate, __global const float* restrict grid,
                   __global float* restrict heated) {
    const int step = ADJACENT ? 1 : WG_X, pitch = w + 2;
    const int left = get_group_id(0) * WG_X * CELLS_X + get_local_id(0) * (ADJACENT ? CELLS_X : 1);
    const int top = get_global_id(1) * CELLS_Y;
    for (int y = top; y < min(h, top + CELLS_Y); y++) {
        for (int cell = 0; cell < CELLS_X; cell++) {
            const int x = left + cell * step;
            if (x < w) {
                __global const float* here = grid + (y + 1) * pitch + x + 1;
                const float around = here[-pitch] + here[-1] + here[1] + here[pitch];
                heated[y * w + x] = here[0] + rate * (around - 4.0f * here[0]);
            }
        }
    }
}
