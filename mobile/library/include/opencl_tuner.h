// Tuned OpenCL kernels for C and C++.
#ifndef OPENCL_TUNER_H
#define OPENCL_TUNER_H

typedef enum {
    TUNER_OK,
    TUNER_BAD_ARGUMENT,
    TUNER_NO_DRIVER,
    TUNER_UNSUPPORTED,
    TUNER_BUILD_FAILED,
    TUNER_DEVICE_ERROR,
    TUNER_OUT_OF_MEMORY
} tuner_status;

// Says why the calling thread's last failed call failed.
const char* tuner_last_error(void);

#endif
