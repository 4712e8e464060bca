// What the consumers of tma.cl do: multiply a k-tile, and store a tile. When multiply_k_tile
// returns, its own k-tile may still be in use, but no earlier one is.
//
// wgmma reads floats from local memory only along k. With SWAPPED, b runs across k instead. It then
// becomes wgmma's first operand, which may come from registers, and the accumulators hold the
// transposed tile.
#pragma once
#include "common/tensor_output.cl"
#include "common/wgmma_k_tile.cl"
#include "gemm/output.cl"

#if SWAPPED
#define STAGING_FLOATS 32

// The first of the two neighbouring columns, among a warpgroup's 64, that stand for a lane's two
// rows of wgmma. They are so chosen that no load meets a bank conflict.
INLINE uint column_pair(const uint item) {
    return (item & 64) / 2 + (item & 32) / 4 + (item & 16) / 4 + (item & 8) * 2 + (item & 4) / 2;
}

// The k-tile goes in halves, so that one's registers are loaded while the other is multiplied.
INLINE void multiply_k_tile(float acc[ACC_COUNT], const uint item, const uint k_tile) {
    const uint column = item / 128 * 64 * MT + column_pair(item);
    UNROLL for (int first = 0; first < 4; first += 2) {
        uint held[2 * MT][4];
        UNROLL for (int i = 0; i < 4 * MT; i++) {
            const uint box = k_tile + (column / BK + i / 2 % MT * 2) * BK * 128;
            const uint line = (first + i / 2 / MT) * 8 + i % 2 * 4 + item % 4;
            uint* pair = held[i / 2] + i % 2 * 2;
            asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];"
                         : "=r"(pair[0]), "=r"(pair[1])
                         : "r"(box + swizzled(line, column % BK / 4) + column % 4 * 4));
        }
        begin_products();
        UNROLL for (int i = 0; i < 2 * MT; i++) {
            multiply_held(acc + 4 * NT * (i % MT), held[i],
                          describe(k_tile + A_K_TILE_BYTES, true, first + i / MT));
        }
        commit_products();
        AWAIT_PRODUCTS(acc, 1);
    }
}

INLINE void store_tile(const Output* out, const float* acc, __local float* staging, const uint item,
                       const int2 tile) {
    const int2 first = tile + (int2)(item % 4 * 2, item / 128 * 64 * MT + column_pair(item));
    UNROLL for (int i = 0; i < 2 * NT * MT; i++) {
        const int at = i / 2 * 4 + i % 2;
        store_output2(out, first.x + i / 2 % NT * 8 + i % 2, first.y + i / (2 * NT) * 64,
                      (float2)(acc[at], acc[at + 2]));
    }
}
#else
#define RUN (C_WIDTH == 8 && !PARTIAL ? 8 : 4)  // accumulators in one store
#define STRIP_PITCH 72
#define STAGING_FLOATS (8 * STRIP_PITCH)
// Where column 4 i of a strip lies. A run of eight is parted, so that its loads meet no conflict.
#define QUAD_AT(i) (RUN == 8 ? (i) / 2 * 4 + (i) % 2 * 36 : (i) * 4)

INLINE void multiply_k_tile(float acc[ACC_COUNT], const uint item, const uint k_tile) {
    begin_products();
    multiply_planes(acc, item, k_tile, k_tile + A_K_TILE_BYTES, false);
    commit_products();
    AWAIT_PRODUCTS(acc, 1);
}

// Passes 8 rows by `blocks` times 8 columns, 64 at most, through local memory and stores them.
INLINE void store_strip(const Output* out, const float* acc, const int blocks,
                        __local float* staging, const uint lane, const int2 first) {
    __local float* mine = staging + lane / 4 * STRIP_PITCH + QUAD_AT(lane % 4 / 2) + lane % 2 * 2;
    sync_warp();
    UNROLL for (int i = 0; i < 8; i++) {
        if (i < blocks) *(__local float2*)(mine + QUAD_AT(2 * i)) = vload2(2 * i, acc);
    }
    sync_warp();
    UNROLL for (int i = 0; i < 16 / RUN; i++) {
        const int row = (32 * i + lane) * RUN / 64, column = lane * RUN % 64;
        if (column >= 8 * blocks) continue;
        __local const float* line = staging + row * STRIP_PITCH;
        const float4 low = *(__local const float4*)(line + QUAD_AT(column / 4));
        if (RUN == 8) {
            const float4 high = *(__local const float4*)(line + QUAD_AT(column / 4 + 1));
            store_output8(out, first.x + row, first.y + column, (float8)(low, high));
        } else {
            store_output4(out, first.x + row, first.y + column, low);
        }
    }
}

INLINE void store_tile(const Output* out, const float* acc, __local float* staging, const uint item,
                       const int2 tile) {
    UNROLL for (int i = 0; i < 2 * MT; i++) {
        const int row = WARP_ROW(item / 32) + i / 2 * BLOCK_ROWS + i % 2 * 8;
        UNROLL for (int block = 0; block < NT; block += 8) {
            store_strip(out, acc + 4 * (i / 2 * NT + block) + i % 2 * 2, MIN(8, NT - block),
                        staging, item % 32, tile + (int2)(row, 8 * block));
        }
    }
}
#endif
