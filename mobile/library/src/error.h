// Failures: a status for the caller, and a message that is kept for each thread.
#ifndef TN_ERROR_H
#define TN_ERROR_H

#include "opencl_tuner.h"

// Keeps a message and returns `status`. The arguments may include `tuner_last_error()`.
tuner_status tn_fail(tuner_status status, const char* format, ...)
    __attribute__((format(printf, 2, 3)));

tuner_status tn_out_of_memory(void);
tuner_status tn_null_argument(const char* function);

// Returns from the calling function if `call` fails.
#define TN_TRY(call)                         \
    do {                                     \
        const tuner_status tried = (call);   \
        if (tried != TUNER_OK) return tried; \
    } while (0)

#define TN_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

#endif
