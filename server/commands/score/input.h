/* A file of rows, read once from its start and cut into slices that end where rows do. */
#ifndef SERVER_COMMANDS_SCORE_INPUT_H
#define SERVER_COMMANDS_SCORE_INPUT_H

#include "server/protocols/frames/encoding.h"
#include "server/protocols/frames/frame.h"

#include <stdio.h>

typedef struct {
    String text;
    size_t line, rows; /* blank rows count too */
    bool is_last;      /* only blank rows follow */
} RowSlice;

typedef struct {
    const char *name;
    FILE *stream;
    size_t size; /* 0 if it is unknown */
    Transcoder transcoder;
    Buffer listing; /* what the stream reads, for a folder */
    Buffer raw;     /* read, but not yet converted */
    Buffer text;    /* terminated */
    size_t tail;    /* its bytes at the end that could be those of blank rows */
    bool has_ended;
    size_t used, offset, line; /* where the next row begins: in `text`, in all the text, and by line */
    size_t from, to;           /* the offsets at which the rows that are wanted begin */

    FrameHead head;
    Buffer preamble; /* the text before the first row, after a byte order mark if it was converted */
    Arena arena;
} TableInput;

/* `input` starts zeroed, and "-" is the standard input. A folder is the table of its photos. Call input_close
 * afterwards, also when it fails. */
Status input_open(TableInput *input, const char *path);
Status input_read_head(TableInput *input, const FeatureSet *model, int max_nesting);
/* Keeps to one of `parts` consecutive shares, from 0. */
Status input_take_part(TableInput *input, size_t part, size_t parts);
/* The slice lasts until the next call, and has no rows at the end. */
Status input_next(TableInput *input, size_t most_rows, RowSlice *slice);
void input_close(TableInput *input);

bool has_extension(const char *path, const char *extension);

#endif
