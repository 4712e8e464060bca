// A persistent, warp-specialised product on Hopper's tensor cores, for halves and TF32.
//
// The last warp is the producer: it has the tensor memory accelerator fill the k-tiles, and runs
// ahead into the work-group's next tile while the others, the consumers, store this one. A k-tile
// has two barriers: `full` counts its bytes, and `empty` the consumers that are done with it.
// common/tensor_shape.cl lists most parameters.
//
//   A_REPACKED, B_REPACKED   whether repack.cl has rewritten the operand first
//   SWAPPED                  1: BM counts columns of c, and BN rows; see tma_consumer.cl
#define A_ALONG_K (A_REPACKED || !TRANS_A)
#define B_ALONG_K (B_REPACKED || TRANS_B)
#define TILE_M (SWAPPED ? BN : BM)
#define TILE_N (SWAPPED ? BM : BN)

#include "common/tensor_map.cl"
#include "common/tile_order.cl"
#include "gemm/operands.cl"
#include "gemm/tma_consumer.cl"

typedef struct {
    uint stage, parity;
} Turn;

INLINE Turn after(const Turn turn) {
    const bool wraps = turn.stage == STAGES - 1;
    return (Turn){wraps ? 0 : turn.stage + 1, turn.parity ^ wraps};
}

// `stride` is 0 for a matrix that the whole batch shares.
INLINE void describe_operand(__global uchar* map, const uint draft, __global const elem* matrix,
                             const bool along_k, const int rows, const int k, const int batches,
                             const int pitch, const int stride, const int extent) {
    const int3 size = (int3)(along_k ? k : rows, along_k ? rows : k, stride ? batches : 1);
    make_map(map, draft, get_local_id(0) % 32, matrix, size, pitch, stride ? stride : pitch,
             along_k ? extent : BK);
}

INLINE void copy_rows(const uint to, __global const uchar* map, const bool along_k, const int row,
                      const int extent, const int step, const int matrix, const uint full) {
    if (along_k) copy_box(to, map, step, row, matrix, full);
    UNROLL for (int i = 0; i < 256; i += BK) {
        if (!along_k && i < extent) copy_box(to + i * 128, map, row + i, step, matrix, full);
    }
}

__kernel GROUP_SIZE(THREADS + 32, 1) void tensor(INPUT_PARAMS, OUTPUT_PARAMS, SPLIT_PARAMS,
                                                 __global const elem* a_packed,
                                                 __global const elem* b_packed, const int pitch,
                                                 __global uchar* maps, const int splits) {
    __local struct {
        uint4 k_tiles[STAGES * K_TILE_BYTES / 16];
        float staging[WARPS_M][STAGING_FLOATS];
        ulong full[STAGES], empty[STAGES];
    } memory __attribute__((aligned(1024)));
    const uint item = get_local_id(0), lane = item % 32, k_tiles = shared_address(memory.k_tiles);
    const uint full = shared_address(memory.full), empty = shared_address(memory.empty);
    uint warp;  // read from one lane, it is known to be uniform
    asm("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(warp) : "r"(item / 32));

    __global uchar* a_map = maps + -(size_t)maps % MAP_BYTES + get_group_id(0) * 2 * MAP_BYTES;
    __global uchar* b_map = a_map + MAP_BYTES;
    const int a_apart = A_REPACKED ? m * pitch : a_stride;
    const int b_apart = B_REPACKED ? n * pitch : b_stride;
    if (warp == 0) {
        describe_operand(a_map, shared_address(memory.staging[0]),
                         A_REPACKED ? a_packed : a + a_offset, A_ALONG_K, m, k, batches,
                         A_REPACKED ? pitch : lda, a_apart, TILE_M);
    } else if (warp == 1) {
        describe_operand(b_map, shared_address(memory.staging[1]),
                         B_REPACKED ? b_packed : b + b_offset, B_ALONG_K, n, k, batches,
                         B_REPACKED ? pitch : ldb, b_apart, TILE_N);
    } else if (item == THREADS) {
        UNROLL for (int stage = 0; stage < STAGES; stage++) {
            init_barrier(full + 8 * stage, 1);
            init_barrier(empty + 8 * stage, WARPS_M);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (item > THREADS) return;
    if (item == THREADS) {
        acquire_map(a_map);
        acquire_map(b_map);
    }

    const uint down = CEIL_DIV(m, TILE_M), across = CEIL_DIV(n, TILE_N), tiles = down * across;
    Turn turn = {0, 0};
    for (uint work = get_group_id(0); work < tiles * batches * splits; work += get_num_groups(0)) {
        const uint z = work / tiles, batch = z % batches;
        const int2 tile = tile_of_group(work % tiles, down, across) * (int2)(TILE_M, TILE_N);
        const int first_k = PARTIAL ? z / batches * k_per_split : 0;
        const int end_k = min(k, first_k + k_per_split);
        if (warp == WARPS_M) {
            _Pragma("unroll 1") for (int step = first_k; step < end_k; step += BK) {
                const uint to = k_tiles + turn.stage * K_TILE_BYTES, done = full + 8 * turn.stage;
                await_phase(empty + 8 * turn.stage, turn.parity ^ 1);
                arrive_expecting(done, K_TILE_BYTES);
                copy_rows(to + SWAPPED * A_K_TILE_BYTES, a_map, A_ALONG_K, tile.x, TILE_M, step,
                          a_apart ? batch : 0, done);
                copy_rows(to + !SWAPPED * A_K_TILE_BYTES, b_map, B_ALONG_K, tile.y, TILE_N, step,
                          b_apart ? batch : 0, done);
                turn = after(turn);
            }
            continue;
        }
        float acc[ACC_COUNT];
        UNROLL for (int i = 0; i < ACC_COUNT; i++) acc[i] = 0;
        uint earlier = 0;
        int step = first_k;
        _Pragma("unroll 1") do {
            await_phase(full + 8 * turn.stage, turn.parity);
            multiply_k_tile(acc, item, k_tiles + turn.stage * K_TILE_BYTES);
            if (lane == 0 && step > first_k) arrive(earlier);
            earlier = empty + 8 * turn.stage;
            turn = after(turn);
        }
        while ((step += BK) < end_k);
        AWAIT_PRODUCTS(acc, 0);
        if (lane == 0) arrive(earlier);
        const Output out = SPLIT_OUTPUT(z);
        store_tile(&out, acc, memory.staging[warp], item, tile);
    }
}
