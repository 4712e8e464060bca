// Writes sums to c: scaling, beta, bias, activation and the matrix's edges.
//
//   EPILOGUE    0 compiles all but the scaling out
//   C_WIDTH     1, 4 or 8: rows of c start and end on multiples of this many elements
//   PARTIAL     1 when k is split among work-groups: sums then go unfinished to `partials`, as
//               [split][batch][m][n rounded up to 4], and reduce.cl adds them in a fixed order
#pragma once
#include "common/epilogue.cl"

#ifndef PARTIAL
#define PARTIAL 0
#endif

#define OUTPUT_PARAMS                                                                     \
    __global elem* c, const int c_offset, const int ldc, const int c_stride, const int m, \
    const int n, const real alpha, const real beta, __global const elem* bias,            \
    const int bias_offset, const int fused

// Families that can split k take these as well. Their third axis counts splits x batches.
#define SPLIT_PARAMS __global real* partials, const int batches, const int k_per_split

typedef struct {
    __global elem* c;
    __global const elem* bias;
    __global real* partials;
    int m, n, ldc, fused;
    real alpha, beta;
} Output;

#define PARTIAL_PITCH(n) (((n) + 3) & ~3)
#define OUTPUT_AT(batch, partials) \
    { c + c_offset + (batch) * c_stride, bias + bias_offset, partials, m, n, ldc, fused, alpha, beta }
#define OUTPUT(batch) OUTPUT_AT(batch, 0)
#define SPLIT_OUTPUT(z) OUTPUT_AT((z) % batches, partials + (PARTIAL ? (z) * m * PARTIAL_PITCH(n) : 0))

// c is read only if the call has a beta, so NaN in an unused output cannot reach the result.
INLINE real finish(const Output* out, const int row, const int column, const real sum) {
    real value = out->alpha * sum;
#if EPILOGUE
    const int bias_axis = out->fused >> 1 & 3;
    if (out->fused & 1) value += out->beta * load1(out->c + row * out->ldc + column, true);
    if (bias_axis) value += load1(out->bias + (bias_axis == 1 ? column : row), true);
    value = activate(value, out->fused >> 3);
#endif
    return value;
}

INLINE void put1(const Output* out, const int row, const int column, const real sum) {
    if (row >= out->m || column >= out->n) return;
#if PARTIAL
    out->partials[row * PARTIAL_PITCH(out->n) + column] = sum;
#else
    store1(out->c + row * out->ldc + column, finish(out, row, column, sum), true);
#endif
}

// putN writes N sums of one row, from a column that is a multiple of N.
#define DEFINE_PUT(width)                                                                          \
    INLINE void put##width(const Output* out, const int row, const int column, real##width sums) { \
        if (row >= out->m || column >= out->n) return;                                             \
        real each[width];                                                                          \
        vstore##width(sums, 0, each);                                                              \
        const int valid = width <= C_WIDTH ? width : out->n - column;                              \
        if (PARTIAL) {                                                                             \
            __global real* to = out->partials + row * PARTIAL_PITCH(out->n) + column;              \
            if (width == 4) *(__global real##width*)to = sums;                                     \
            else UNROLL for (int i = 0; i < width; i++) if (i < valid) to[i] = each[i];            \
            return;                                                                                \
        }                                                                                          \
        UNROLL for (int i = 0; i < width; i++) {                                                   \
            each[i] = finish(out, row, column + min(i, valid - 1), each[i]);                       \
        }                                                                                          \
        __global elem* to = out->c + row * out->ldc + column;                                      \
        if (width <= C_WIDTH || (width > 4 && valid >= width)) {                                   \
            store##width(to, vload##width(0, each), width <= C_WIDTH);                             \
        } else {                                                                                   \
            UNROLL for (int i = 0; i < width; i++) if (i < valid) store1(to + i, each[i], true);   \
        }                                                                                          \
    }

DEFINE_PUT(2)
DEFINE_PUT(4)
DEFINE_PUT(8)
DEFINE_PUT(16)
