/* Rows of JSON: objects, whose keys name their columns, and arrays. */
#ifndef SERVER_PROTOCOLS_FRAMES_RECORDS_H
#define SERVER_PROTOCOLS_FRAMES_RECORDS_H

#include "server/protocols/frames/frame.h"

typedef struct {
    Scanner json;
    Arena *arena;        /* for strings with escapes */
    Buffer cells, names; /* of the last row */
} RecordReader;

RecordReader record_reader(String text, int max_nesting, Arena *arena);
void record_reader_free(RecordReader *reader);

Status record_read_cell(RecordReader *reader, TableCell *cell);
/* A member's key, and the colon after it. */
Status record_read_key(RecordReader *reader, String *key);
/* An object or an array. What the row points to lasts until the next call. */
Status record_read_row(RecordReader *reader, FrameRow *row);
/* Takes the next line off the text, with its end. */
String take_line(String *text);
/* Makes the head of a table with these columns. It copies the names, which are NULL if there are none. */
Status record_make_head(const String *names, size_t width, const FeatureSet *model, Arena *arena,
                        FrameHead *head);

#endif
