// Finishes sums with the bias and the activation, and writes them to y.
//
//   EPILOGUE   0 compiles both out
#pragma once
#include "common/epilogue.cl"
#include "conv2d/shape.cl"

#define OUTPUT_PARAMS                                                                        \
    __global elem* restrict y, const int y_offset, __global const elem* restrict bias,       \
    const int bias_offset, const int fused

typedef struct {
    __global elem* y;
    __global const elem* bias;
    int fused;
} Output;

#define OUTPUT { y + y_offset, bias + bias_offset, fused }

INLINE real finish(const Output* out, const int channel, real sum) {
#if EPILOGUE
    if (out->fused & 1) sum += load1(out->bias + channel, true);
    sum = activate(sum, out->fused >> 1);
#endif
    return sum;
}

INLINE void put1(const Shape* z, const Output* out, const int image, const int channel,
                 const int pixel, const real sum) {
    store1(out->y + y_index(z, image, channel, pixel), finish(out, channel, sum), true);
}

// finishN is `finish` for a vector, whose biases are `step` (0 or 1) apart from `channel` on.
#define DEFINE_FINISH(n)                                                                         \
    INLINE real##n finish##n(const Output* out, const int channel, const int step, real##n sums) { \
        if (!EPILOGUE) return sums;                                                              \
        if (out->fused & 1) {                                                                    \
            sums += step ? load##n(out->bias + channel, false) : (real##n)load1(out->bias + channel, true); \
        }                                                                                        \
        const int activation = out->fused >> 1;                                                  \
        if (EPILOGUE == 2) {                                                                     \
            real each[n];                                                                        \
            vstore##n(sums, 0, each);                                                            \
            UNROLL for (int i = 0; i < n; i++) each[i] = activate(each[i], activation);          \
            return vload##n(0, each);                                                            \
        }                                                                                        \
        const real##n least = activation ? 0 : -INFINITY, most = activation == RELU6 ? 6 : INFINITY; \
        sums = sums < least ? least : sums;                                                      \
        return sums > most ? most : sums;                                                        \
    }

DEFINE_FINISH(1)
DEFINE_FINISH(2)
DEFINE_FINISH(4)
DEFINE_FINISH(8)
DEFINE_FINISH(16)
