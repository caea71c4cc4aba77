/* Reading a table from text, for the daemon and for `onnxd score`.
 *
 * A head says how the table is written and what its columns are. It is made once, from the start of the text,
 * and any number of jobs may then read rows by it. No reader changes the text, which is UTF-8 and is followed
 * by BUFFER_PADDING zero bytes. */
#ifndef SERVER_PROTOCOLS_FRAMES_FRAME_H
#define SERVER_PROTOCOLS_FRAMES_FRAME_H

#include "server/tasks/rows/rows.h"

/* How much of a text a head is made from, at most. */
#define HEAD_SAMPLE MIB

#define ENCODING_ADVICE                                                                              \
    "save it as UTF-8, or name its encoding with --encoding or the Content-Type's charset, such as " \
    "windows-1252 or utf-16"

typedef struct {
    bool is_csv;
    char separator; /* 0 in a table of one column */
    bool is_padded; /* spaces around a cell are no part of it */
    DecimalMark mark;
    const String *names; /* NULL without a header; of the first record, where each has its own */
    size_t width;
    const FeatureSet *features;
    size_t start, first_line; /* of the rows */
} FrameHead;

typedef struct {
    const TableCell *cells;
    size_t count;
    const String *names; /* of a record; otherwise NULL */
    String text;         /* with its line end */
    size_t line;         /* 0 where rows are not lines */
} FrameRow;

/* Takes the rows of one job. */
typedef struct FrameIntake {
    const FrameHead *head;
    RowSet rows;
    size_t number;     /* of the row being read, from 1; stays 0 if the text is not the whole table */
    bool ends_table;   /* only blank rows follow the text */
    size_t empty_rows; /* of only separators, that were passed over before the last row */
    Buffer matched;    /* of String: the names that rows.columns is for */
    size_t unchecked;

    /* Either may be NULL. `check` sees a row before it is added, and `keep` after. */
    Status (*check)(struct FrameIntake *intake, const FrameRow *row);
    void (*keep)(struct FrameIntake *intake, const FrameRow *row);
    /* Or NULL, to stop at the first bad row. Consumes the reason. */
    Status (*reject)(struct FrameIntake *intake, const FrameRow *row, Status reason);
} FrameIntake;

/* `intake` has its hooks, and is otherwise zeroed. Call intake_free afterwards, also when it fails. */
Status intake_begin(FrameIntake *intake, Job *job, const FrameHead *head);
/* `flaw`, which it consumes, is what the reader found wrong with the row. */
Status intake_row(FrameIntake *intake, const FrameRow *row, Status flaw);
/* Passes the job's checkpoint now and then. */
Status intake_advance(FrameIntake *intake, size_t bytes);
void intake_free(FrameIntake *intake);

/* The bytes that a byte order mark takes at the start of the text. */
size_t byte_order_mark_size(String text);
Status check_encoding(String text);
/* The bytes at the end of the text that could be those of blank rows. */
size_t blank_tail_size(String text);

/* `model` has the settings that apply. Names stay in the arena, so the text may go. */
Status csv_read_head(String text, const FeatureSet *model, Arena *arena, FrameHead *head);
Status lines_read_head(String text, const FeatureSet *model, int max_nesting, Arena *arena, FrameHead *head);
/* The text begins at a row, on line `line`. */
Status csv_read_rows(FrameIntake *intake, String text, size_t line);
Status lines_read_rows(FrameIntake *intake, String text, size_t line);
/* Takes one row off the text without reading it, as those two would end it. */
void frame_skip_row(const FrameHead *head, String *text, size_t *line);

#endif
