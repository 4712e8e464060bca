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
