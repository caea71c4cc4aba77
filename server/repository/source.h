/* Where one version of a model lies. */
#ifndef SERVER_REPOSITORY_SOURCE_H
#define SERVER_REPOSITORY_SOURCE_H

#include "server/base/files.h"

typedef struct {
    char *path;       /* of the .onnx file */
    char *folder;     /* where its tokenizer and config would lie: beside it, or above its onnx/ */
    bool owns_folder; /* false for a lone file, whose neighbours may belong to other models */
} ModelSource;

void source_free(ModelSource *source);
/* A copy of the message for clients, in which paths begin below the source's folder. NULL without memory. */
char *source_hide_folder(const ModelSource *source, const char *message);

Path path_folder(const char *path);
/* The name that a lone file is served under: its own, without folder and extension. */
String path_stem(const char *path);

#endif
