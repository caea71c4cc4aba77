/* TensorFlow Serving's and Triton's command lines, translated into ours. Our own flags may stand among
 * theirs. */
#ifndef CONFIG_FOREIGN_FLAGS_H
#define CONFIG_FOREIGN_FLAGS_H

#include "config/settings.h"

typedef enum { FOREIGN_NONE, FOREIGN_TENSORFLOW, FOREIGN_TRITON } ForeignServer;

/* By the name or path of its program, which may be NULL. */
ForeignServer foreign_server_named(const char *program);
/* By a flag that `onnxd serve` does not have. */
ForeignServer foreign_server_of_flags(int argc, char **argv);
/* The program that arguments with no command before them were meant for, or NULL. */
const char *foreign_program_of_arguments(int argc, char **argv);

/* Adds to `ours` the arguments for settings_read, and fills in the rest. Free both, also when it fails. */
bool foreign_flags_translate(ForeignServer server, int argc, char **argv, TextList *ours, Takeover *takeover,
                             Complaint *complaint);
/* Once the settings have been read: checks what depends on them. */
bool foreign_flags_complete(ForeignServer server, Settings *settings, Complaint *complaint);
void takeover_free(Takeover *takeover);

/* Those servers also take s3:// and the like. */
bool foreign_path_is_local(const char *path, Complaint *complaint);

#endif
