/* Cutting CSV into rows and cells, as RFC 4180 has it but with any separator and any of the three line ends.
 * A quote means something only at the start of a cell. No library that we link reads CSV. */
#ifndef SERVER_PROTOCOLS_FRAMES_CSV_H
#define SERVER_PROTOCOLS_FRAMES_CSV_H

#include "server/protocols/frames/frame.h"

typedef struct {
    const char *at, *end;
    size_t line;
    char separator;
    bool is_padded;
    Arena *arena;     /* for cells that hold quotes */
    Buffer cells;     /* the caller frees it */
    const char *flaw; /* of the last row, or NULL */
} CsvReader;

/* The row's cells last until the next call. Fails only for want of memory. */
Status csv_read_row(CsvReader *reader, FrameRow *row);
/* Ends where csv_read_row would, and needs no arena. */
void csv_skip_row(CsvReader *reader);
/* An empty line, or a spreadsheet's empty row. */
bool csv_row_is_blank(const FrameRow *row);

#endif
