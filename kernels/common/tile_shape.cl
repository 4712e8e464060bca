// The geometry of a register-tiled product. A work-group owns a BM x BN tile of the output, and
// each work-item TM x TN of it, in blocks of 4 x 4 that interleave with its neighbours'.
//
//   TM, TN               a work-item's rows and columns
//   ITEMS_M, ITEMS_N     work-items down and across the tile
//   SLICES               copies of that grid, which share each slab's steps of k
//   STEPS                steps of k that a slice takes from a slab
//   STAGES               slabs in local memory: 2 are filled through registers, more by
//                        NVIDIA's asynchronous copies
//   K_RUN                steps of k that neighbouring work-items load side by side
#pragma once
#include "common/types.cl"
#if STAGES > 2
#include "common/async_copy.cl"
#endif

#define BM (TM * ITEMS_M)
#define BN (TN * ITEMS_N)
#define BK (STEPS * SLICES)
#define GRID (ITEMS_M * ITEMS_N)
#define THREADS (GRID * SLICES)
#define PAD 4  // spreads a transposing store over the banks
#define A_SLAB (BK * (BM + PAD))
#define SLAB (A_SLAB + BK * (BN + PAD))
#define LOCAL_REALS MAX(STAGES * SLAB, SLICES / 2 * BM * BN)

// Where a work-item's first block is, counted in blocks. Each 32 work-items form a patch of 8 x 4
// or 4 x 8, which reads local memory in the fewest transactions.
#define PATCH_N (ITEMS_N % 8 == 0 ? 8 : 4)
#define PATCH_M MIN(32 / PATCH_N, ITEMS_M & -ITEMS_M)

INLINE int2 place_in_tile(const uint item) {
    const uint lane = item % (PATCH_M * PATCH_N), patch = item % GRID / (PATCH_M * PATCH_N);
    return (int2)(patch / (ITEMS_N / PATCH_N) * PATCH_M + lane / (2 * PATCH_N) * 2 + lane % 2,
                  patch % (ITEMS_N / PATCH_N) * PATCH_N + lane / 2 % PATCH_N);
}
