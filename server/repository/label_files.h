/* The names that Triton's label files give the classes of outputs. */
#ifndef SERVER_REPOSITORY_LABEL_FILES_H
#define SERVER_REPOSITORY_LABEL_FILES_H

#include "config/model_settings.h"
#include "engine/runtime/arena.h"
#include "server/repository/fingerprint.h"

typedef struct {
    const String *names;
    size_t count;
} ClassNames;

/* Gives one for each output, or NULL if there are no label files. One that cannot be read is only logged. */
Status label_files_read(const ModelSettings *settings, const onnxd_signature *signature, WatchList *files,
                        Arena *arena, const ClassNames **by_output);

#endif
