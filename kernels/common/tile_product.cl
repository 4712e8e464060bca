// The inner loops of a register-tiled product; tile_shape.cl has the parameters. Slabs are
// buffered in local memory and fragments in registers, so that both kinds of load overlap the
// arithmetic, with one barrier a slab.
//
// The includer defines Stream_a and Stream_b, each with the `fetch` and `deposit` of
// tile_stream.cl.
#pragma once
#include "common/tile_shape.cl"

typedef struct {
    real a[TM], b[TN];
} Fragment;

INLINE void read_fragment(Fragment* f, __local const real* a, __local const real* b, const int step) {
    UNROLL for (int i = 0; i < TM / 4; i++) {
        vstore4(*(__local const real4*)(a + step * (BM + PAD) + i * 4 * ITEMS_M), i, f->a);
    }
    UNROLL for (int j = 0; j < TN / 4; j++) {
        vstore4(*(__local const real4*)(b + step * (BN + PAD) + j * 4 * ITEMS_N), j, f->b);
    }
}

// Rows are walked back and forth, so that each product shares an operand with the one before.
INLINE void multiply_fragment(real sums[TM][TN], const Fragment* f) {
    UNROLL for (int i = 0; i < TM; i++) {
        UNROLL for (int along = 0; along < TN; along++) {
            const int j = i % 2 ? TN - 1 - along : along;
            sums[i][j] += f->a[i] * f->b[j];
        }
    }
}

INLINE void fetch_slab(Stream_a* a, Stream_b* b, const uint item, __local real* slab, const int steps) {
    fetch_a(a, item, slab, steps);
    fetch_b(b, item, slab + A_SLAB, steps);
}

INLINE void end_fetch(void) {
#if STAGES > 2
    commit_copies();
#endif
}

// Makes the next slab visible to the whole group.
INLINE void publish_slab(const Stream_a* a, const Stream_b* b, const uint item, __local real* slab) {
#if STAGES > 2
    AWAIT_COPIES(STAGES - 2);
#else
    deposit_a(a, item, slab);
    deposit_b(b, item, slab + A_SLAB);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Adds the slices' sums pairwise, in a fixed order. Slice 0 ends with the totals.
INLINE void add_slices(real sums[TM][TN], const uint item, __local real* memory) {
    UNROLL for (int upper = THREADS / 2; upper >= GRID; upper /= 2) {
        __local real4* mine = (__local real4*)memory + item % upper;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item >= upper && item < 2 * upper) {
            UNROLL for (int i = 0; i < TM * TN / 4; i++) mine[i * upper] = vload4(i % (TN / 4), sums[i / (TN / 4)]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < upper) {
            UNROLL for (int i = 0; i < TM * TN / 4; i++) {
                real* row = sums[i / (TN / 4)];
                vstore4(vload4(i % (TN / 4), row) + mine[i * upper], i % (TN / 4), row);
            }
        }
    }
}

// Sums `depth` steps of k, which must be one or more. The ragged slab is taken first.
INLINE void multiply_tile(real sums[TM][TN], Stream_a* a, Stream_b* b, const uint item,
                          __local real* memory, const int depth) {
    const int slabs = CEIL_DIV(depth, BK);
    fetch_slab(a, b, item, memory, depth - (slabs - 1) * BK);
    end_fetch();
    UNROLL for (int stage = 1; stage < STAGES - 1; stage++) {
        if (stage < slabs) fetch_slab(a, b, item, memory + stage * SLAB, BK);
        end_fetch();
    }
    publish_slab(a, b, item, memory);

    const int2 place = place_in_tile(item);
    const int first_step = SLICES > 1 ? item / GRID * STEPS : 0;
    __local const real* my_a = memory + first_step * (BM + PAD) + 4 * place.x;
    __local const real* my_b = memory + A_SLAB + first_step * (BN + PAD) + 4 * place.y;
    Fragment fragments[2];
    read_fragment(&fragments[0], my_a, my_b, 0);

    int reading = 0, writing = (STAGES - 1) * SLAB;
    _Pragma("unroll 1") for (int left = slabs; left > 0; left--) {
        if (left >= STAGES) fetch_slab(a, b, item, memory + writing, BK);
        end_fetch();
        UNROLL for (int step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) {
                writing = reading;
                reading = reading == (STAGES - 1) * SLAB ? 0 : reading + SLAB;
                publish_slab(a, b, item, memory + reading);
            }
            read_fragment(&fragments[(step + 1) % 2], my_a + reading, my_b + reading, (step + 1) % STEPS);
            multiply_fragment(sums, &fragments[step % 2]);
        }
    }
    add_slices(sums, item, memory);
}
