// Hopper's tensor memory accelerator (TMA), which copies a box of a matrix to local memory and
// fills in zeros past the edges, and the barriers in local memory that tell when it is done.
//
// A copy names its matrix by a tensor map of MAP_BYTES. OpenCL's host cannot make one, so a warp
// does. Boxes get the 128-byte swizzle, and floats are rounded to TF32 as they are copied.
#pragma once
#include "common/tensor_output.cl"
#include "common/wgmma_k_tile.cl"

#define MAP_BYTES 128
#define MAP_TYPE (ELEM_IS_HALF ? 6 : 11)  // PTX's numbers for f16 and tf32
#define SET(field, operands, ...)                                                          \
    asm volatile(MARK "tensormap.replace.tile." field " [%0], " operands ";" ::"r"(draft), \
                 __VA_ARGS__)
#define B32 ".shared::cta.b1024.b32"
#define B64 ".shared::cta.b1024.b64"
#define SET_AXIS(axis, extent, box)                   \
    SET("global_dim" B32, #axis ", %1", "r"(extent)); \
    SET("box_dim" B32, #axis ", %1", "r"(box));       \
    SET("element_stride" B32, #axis ", %1", "r"(1))

// A whole warp describes a stack of matrices, and boxes of `lines` rows by 128 bytes. `size` is
// columns, rows and matrices, and `draft` is MAP_BYTES of local memory.
INLINE void make_map(__global uchar* map, const uint draft, const uint lane,
                     __global const elem* matrix, const int3 size, const int pitch,
                     const int stride, const int lines) {
    asm volatile("st.shared.u32 [%0], 0;" ::"r"(draft + 4 * lane) : "memory");
    sync_warp();
    if (lane == 0) {
        SET("global_address" B64, "%1", "l"(matrix));
        SET("rank" B32, "%1", "n"(3 - 1));
        SET("elemtype" B32, "%1", "n"(MAP_TYPE));
        SET("swizzle_mode" B32, "%1", "n"(3));
        SET_AXIS(0, size.x, BK);
        SET_AXIS(1, size.y, lines);
        SET_AXIS(2, size.z, 1);
        SET("global_stride" B64, "0, %1", "l"((long)pitch * ELEM_SIZE));
        SET("global_stride" B64, "1, %1", "l"((long)stride * ELEM_SIZE));
    }
    sync_warp();
    asm volatile(MARK
                 "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
                 ".sync.aligned [%0], [%1], 128;" ::"l"(map),
                 "r"(draft)
                 : "memory");
}

// The work-item that will copy calls this once the map is made.
INLINE void acquire_map(__global const uchar* map) {
    asm volatile(MARK "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map)
                 : "memory");
}

// This form needs PTX 8.6. That keeps out the older assemblers which scale a map's strides wrongly.
INLINE void copy_box(const uint to, __global const uchar* map, const int column, const int row,
                     const int matrix, const uint barrier) {
    asm volatile(MARK
                 "cp.async.bulk.tensor.3d.shared::cta.global.tile.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
                 "l"(map), "r"(column), "r"(row), "r"(matrix), "r"(barrier)
                 : "memory");
}

// A barrier is 8 bytes. Its phase ends when `arrivals` have come, and all expected bytes.
INLINE void init_barrier(const uint barrier, const uint arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
    publish_copies();
}

INLINE void arrive(const uint barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

INLINE void arrive_expecting(const uint barrier, const uint bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// Waits for the end of the phase with this parity.
INLINE void await_phase(const uint barrier, const uint parity) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        " @!done bra again; }" ::"r"(barrier),
        "r"(parity)
        : "memory");
}
