// Fused activations, numbered as in tuner/ops/epilogue.py. NaN passes through each of them.
//
//   EPILOGUE   2 compiles GELU in; it is left out otherwise because its code is long
#pragma once
#include "common/types.cl"

#define RELU 1
#define RELU6 2
#define GELU 3

#if EPILOGUE == 2
// Not inlined: an unrolled tile would hold a hundred copies.
__attribute__((noinline)) real gelu(const real x) {
    return (real)0.5f * x * (1 + erf(x * sqrt((real)0.5f)));
}
#endif

INLINE real activate(real x, const int activation) {
#if EPILOGUE == 2
    if (activation == GELU) return gelu(x);
#endif
    if (activation != 0 && x < 0) x = 0;
    if (activation == RELU6 && x > 6) x = 6;
    return x;
}
