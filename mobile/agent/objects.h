// The buffers, programs and launches that the tuner has made, by the numbers that it gave them.
#ifndef AGENT_OBJECTS_H
#define AGENT_OBJECTS_H

#include "program.h"

typedef enum { MEMORY, PROGRAM, LAUNCH } object_kind;

typedef struct {
    int64_t key;
    object_kind kind;
    cl_mem memory;
    cl_program program;
    cl_kernel kernel;
    tn_range range;
} object;

// Takes the object over, and releases any that had its number.
tuner_status keep_object(object made);
tuner_status find_object(int64_t key, object_kind kind, object* found);
void drop_object(int64_t key);

#endif
