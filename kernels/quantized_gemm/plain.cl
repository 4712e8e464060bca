// The fallback: one work-item for each element of the output, and nothing that a device may lack.
#define VW 1
#include "gemm/output.cl"
#include "quantized_gemm/activations.cl"
#include "quantized_gemm/weights.cl"

__kernel void plain(A_PARAMS, __global const uint* b, OUTPUT_PARAMS) {
    const int column = get_global_id(0), row = get_global_id(1);
    if (column >= n) return;
    const Columns weights = columns_at(b, n, k, column);
    float acc = 0;
    for (int at = 0; at < k; at += 16) {
        const Scales scales = load_scales(&weights, at);
        const int step = at / 16 % 2;
        float x[16];
        vstore16(step_values(a + a_offset + row * lda, at, k), 0, x);
        // Left as a loop, this crashes Intel's CPU runtime with AVX2 where a group passes the edge.
        UNROLL for (int i = 0; i < 16; i++) {
            const uint word = load_codes(&weights, at / 32, WORD_OF(step, i % 8 / 2));
            acc += x[i] * scaled(decode(word, step, i / 8 + i % 2 * 2), &scales);
        }
    }
    const Output out = OUTPUT(0);
    store_output1(&out, row, column, acc);
}
