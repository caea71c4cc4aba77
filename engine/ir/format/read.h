/* Reading model files, for a caller that follows them on the disk. */
#ifndef ENGINE_IR_FORMAT_READ_H
#define ENGINE_IR_FORMAT_READ_H

#include "engine/include/onnxd.h"

/* Hears of each file of external data once, before it is looked for. An error ends the reading. */
typedef struct {
    onnxd_error *(*before_open)(void *user, const char *path);
    void *user;
} FileObserver;

/* As onnxd_graph_read. */
onnxd_error *graph_read_observed(const char *path, FileObserver observer, onnxd_graph **graph);
/* Whether the file is a whole ONNX message. Its weights are not read, and its nodes are not checked. */
onnxd_error *graph_check_outline(const char *path);

#endif
