// Multiplies one k-tile with Hopper's wgmma, which four warps issue together and which reads both
// operands from local memory while they go on.
//
// wgmma needs the target sm_90a, which no compiler option gives. So its instructions are built as
// marked comments; the family's `substitutions` unmark them and retarget the PTX.
//
//   A_ALONG_K, B_ALONG_K   how each operand lies in the k-tile: 0 or 1
//   IN_FLIGHT              k-tiles whose arithmetic may be unfinished when the next one starts
#pragma once
#include "common/tensor_shape.cl"

#define MARK "//sm_90a "

// An instruction lists every one of its accumulators. EVERY_ACC applies `first` to 0x00, `next` to
// the rest.
#define SIXTEEN(first, next, p)                                                              \
    first(p##0) next(p##1) next(p##2) next(p##3) next(p##4) next(p##5) next(p##6) next(p##7) \
        next(p##8) next(p##9) next(p##a) next(p##b) next(p##c) next(p##d) next(p##e) next(p##f)
#define ACC_LIST_4(first, next) SIXTEEN(first, next, 0x0)
#define ACC_LIST_8(first, next) ACC_LIST_4(first, next) SIXTEEN(next, next, 0x1)
#define ACC_LIST_12(first, next) ACC_LIST_8(first, next) SIXTEEN(next, next, 0x2)
#define ACC_LIST_16(first, next) ACC_LIST_12(first, next) SIXTEEN(next, next, 0x3)
#define ACC_LIST_24(first, next) \
    ACC_LIST_16(first, next) SIXTEEN(next, next, 0x4) SIXTEEN(next, next, 0x5)
#define ACC_LIST_32(first, next) \
    ACC_LIST_24(first, next) SIXTEEN(next, next, 0x6) SIXTEEN(next, next, 0x7)
#define EIGHT(next, p) \
    next(p##0) next(p##1) next(p##2) next(p##3) next(p##4) next(p##5) next(p##6) next(p##7)
#define ACC_LIST_6(first, next) ACC_LIST_4(first, next) EIGHT(next, 0x1)
#define ACC_LIST_10(first, next) ACC_LIST_8(first, next) EIGHT(next, 0x2)
#define ACC_LIST_14(first, next) ACC_LIST_12(first, next) EIGHT(next, 0x3)
#define ACC_LIST_20(first, next) ACC_LIST_16(first, next) SIXTEEN(next, next, 0x4)
#define ACC_LIST_28(first, next) ACC_LIST_24(first, next) SIXTEEN(next, next, 0x6)
#define EVERY_ACC JOIN(ACC_LIST_, NT)
#define FIRST_NAME(i) "%[s" #i "]"
#define NEXT_NAME(i) ", %[s" #i "]"
#define FIRST_OPERAND(i) [s##i] ACC_OPERAND(acc[i])
#define NEXT_OPERAND(i) , [s##i] ACC_OPERAND(acc[i])

#ifdef INTEGER_TYPES
#define SHAPE_AND_TYPES "k32.s32." INTEGER_TYPES
#define FACTORS ""
#elif ELEM_IS_HALF
#define SHAPE_AND_TYPES "k16.f32.f16.f16"
#define FACTORS ", 1, 1, %[trans_a], %[trans_b]"
#else
#define SHAPE_AND_TYPES "k8.f32.tf32.tf32"
#define FACTORS ", 1, 1"
#endif

// Describes a 32-byte step of an operand: its address, the distances between blocks of 64 rows
// (across k only) and between groups of eight lines, and the 128-byte swizzle.
INLINE ulong describe(const uint operand, const bool along_k, const int step) {
    const uint address = (operand & 0x3ffff) / 16 + step * (along_k ? 32 : 16 * 128) / 16;
    const uint low = address + ((along_k ? 1 : BLOCK_BYTES / 16) << 16);
    return (ulong)(1u << 30 | 1024 / 16) << 32 | low;
}

INLINE void multiply_block(TENSOR_ACC* acc, const ulong a, const ulong b, const int keep) {
    asm volatile(MARK
                 "{ .reg .pred keep; setp.ne.b32 keep, %[keep], 0; "
                 "wgmma.mma_async.sync.aligned.m64n%[n]" SHAPE_AND_TYPES
                 " {" EVERY_ACC(FIRST_NAME, NEXT_NAME) "}, %[a], %[b], keep" FACTORS "; }"
                 : EVERY_ACC(FIRST_OPERAND, NEXT_OPERAND)
                 : [a] "l"(a), [b] "l"(b), [keep] "r"(keep), [n] "n"(BN), [trans_a] "n"(!A_ALONG_K),
                   [trans_b] "n"(!B_ALONG_K));
}

// The same for floats, with the first operand in registers.
INLINE void multiply_held(TENSOR_ACC* acc, const uint a[4], const ulong b) {
    asm volatile(
        MARK
        "wgmma.mma_async.sync.aligned.m64n%[n]k8.f32.tf32.tf32"
        " {" EVERY_ACC(FIRST_NAME, NEXT_NAME) "}, {%[a0], %[a1], %[a2], %[a3]}, %[b], 1, 1, 1;"
        : EVERY_ACC(FIRST_OPERAND, NEXT_OPERAND)
        : [a0] "r"(a[0]), [a1] "r"(a[1]), [a2] "r"(a[2]), [a3] "r"(a[3]), [b] "l"(b), [n] "n"(BN));
}

// Starts to add the product of one plane of a and one of b. With `fresh` it replaces the
// accumulators.
INLINE void multiply_planes(TENSOR_ACC acc[ACC_COUNT], const uint item, const uint a, const uint b,
                            const bool fresh) {
    // Read from one lane, the warpgroup's number is known to be uniform, as descriptors must be.
    uint group;
    asm("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(group) : "r"(item / 128));
    UNROLL for (int step = 0; step < 4; step++) {
        UNROLL for (int i = 0; i < MT; i++) {
            const uint rows = a + ((WARPS_M > 4 ? group : 0) * MT + i) * BLOCK_BYTES;
            multiply_block(acc + 4 * NT * i, describe(rows, A_ALONG_K, step),
                           describe(b, B_ALONG_K, step), !fresh || step > 0);
        }
    }
}

INLINE void publish_copies(void) {
    asm volatile(MARK "fence.proxy.async.shared::cta;" ::: "memory");
}
INLINE void begin_products(void) { asm volatile(MARK "wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_products(void) {
    asm volatile(MARK "wgmma.commit_group.sync.aligned;" ::: "memory");
}

// The empty statements keep the compiler from reading an accumulator before the wait.
#define AWAIT_PRODUCTS(acc, pending)                                                  \
    asm volatile(MARK "wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory"); \
    UNROLL for (int i = 0; i < (pending ? 0 : ACC_COUNT);                             \
                i++) asm volatile("" : ACC_OPERAND(acc[i]))

// Older names, which users' kernels may have.
#define EVERY_SUM EVERY_ACC
