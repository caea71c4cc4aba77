/* The classes that a classifier's file lists, where an output has one score for each of them but not their
 * names. */
#ifndef SERVER_REPOSITORY_CLASSES_H
#define SERVER_REPOSITORY_CLASSES_H

#include "engine/runtime/arena.h"

typedef struct {
    size_t output;
    onnxd_value *labels; /* a tensor of strings or integers; NULL if the file does not show them */
} OutputClasses;

/* The arena holds the tensor. */
Status classes_find(const onnxd_graph *graph, Arena *arena, OutputClasses *classes);

#endif
