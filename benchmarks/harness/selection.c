// Times the C library's selection for calls that it has seen. c_library.py loads it.
#define _POSIX_C_SOURCE 200809L
#include <time.h>

#include "opencl_tuner.h"

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// Each returns the seconds of one lookup, or -1 after a failure.

double time_gemm_lookup(tuner* handle, int repeats) {
    const tuner_gemm_args args = tuner_gemm_defaults(1, 1000, 1280);
    tuner_choice choice;
    const double start = now();
    for (int i = 0; i < repeats; i++) {
        if (tuner_gemm_lookup(handle, &args, &choice)) return -1;
    }
    return (now() - start) / repeats;
}

double time_conv2d_lookup(tuner* handle, int repeats) {
    const tuner_conv2d_args args = tuner_conv2d_defaults(1, 96, 14, 14, 576, 1, 1);
    tuner_choice choice;
    const double start = now();
    for (int i = 0; i < repeats; i++) {
        if (tuner_conv2d_lookup(handle, &args, &choice)) return -1;
    }
    return (now() - start) / repeats;
}
