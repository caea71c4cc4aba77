/* A file that appears whole or not at all: it is written under another name, and then renamed. "-", a pipe
 * and a device are written directly. For the main thread only. */
#ifndef SERVER_COMMANDS_SCORE_WHOLE_FILE_H
#define SERVER_COMMANDS_SCORE_WHOLE_FILE_H

#include "server/base/files.h"

#include <stdio.h>

typedef struct WholeFile {
    FILE *stream;
    Path path, draft; /* the draft is empty if there is none */
    struct WholeFile *next;
} WholeFile;

/* `file` starts zeroed. Call whole_file_close afterwards, also when it fails. */
Status whole_file_open(WholeFile *file, const char *path);
Status whole_file_write(WholeFile *file, const Buffer *bytes);
/* Starts to put what was written on the disk, so that little is left for the end to wait for. */
void whole_file_hasten(WholeFile *file);
/* After this, only its renaming can fail. */
Status whole_file_flush(WholeFile *file);
Status whole_file_commit(WholeFile *file);
/* Removes the draft of a file that was not committed, as the signals that commonly end us do too. */
void whole_file_close(WholeFile *file);

#endif
