// Elements that a user's own kernel must give. Built-in kernels have references in C instead.
#ifndef SELFTEST_SAMPLES_H
#define SELFTEST_SAMPLES_H

#include "schema.h"

typedef struct {
    const char* kernel;  // NULL ends the list
    int32_t problem[TN_MAX_KEYS];
    int array;
    bool is_input;  // for a kernel whose inputs cannot be made up
    int count;
    const int32_t* places;
    const double* values;
    double atol, rtol;
} sample;

extern const sample samples[];

#endif
