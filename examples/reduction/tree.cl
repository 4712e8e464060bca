// Work-groups share a row, and each folds its part in local memory, which suits a GPU.
//   WG     work-items in a group, a power of two
//   PARTS  groups for each row; a second launch adds their sums up
__kernel void sum_parts(int columns, __global const float* x, __global float* partial) {
    __local float folded[WG];
    const int item = get_local_id(0), row = get_global_id(1);
    float sum = 0.0f;
    for (int i = get_global_id(0); i < columns; i += PARTS * WG) sum += x[row * columns + i];
    folded[item] = sum;
    for (int active = WG / 2; active > 0; active /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < active) folded[item] += folded[item + active];
    }
    if (item == 0) partial[row * PARTS + get_group_id(0)] = folded[0];
}

__kernel void join_parts(__global const float* partial, __global float* sums) {
    const int row = get_global_id(0);
    float sum = 0.0f;
    for (int part = 0; part < PARTS; part++) sum += partial[row * PARTS + part];
    sums[row] = sum;
}
