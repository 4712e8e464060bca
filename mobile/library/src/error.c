#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static __thread char message[4096];

tuner_status tn_fail(tuner_status status, const char* format, ...) {
    char text[sizeof message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    strcpy(message, text);
    return status;
}

tuner_status tn_out_of_memory(void) {
    return tn_fail(TUNER_OUT_OF_MEMORY, "out of memory");
}

const char* tuner_last_error(void) {
    return message;
}

tuner_status tn_null_argument(const char* function) {
    return tn_fail(TUNER_BAD_ARGUMENT, "%s was given a null pointer", function);
}
