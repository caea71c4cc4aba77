/* One job of `onnxd score`: some rows of the input, written again with their results after them. */
#ifndef SERVER_COMMANDS_SCORE_CHUNK_H
#define SERVER_COMMANDS_SCORE_CHUNK_H

#include "server/commands/score/input.h"
#include "server/protocols/frames/writer.h"

typedef enum { COLUMN_OTHER, COLUMN_NUMBER, COLUMN_TEXT } ColumnUse;

/* What all chunks share, and none changes. */
typedef struct {
    const FrameHead *head;
    bool writes_csv, sets_aside;
    CsvStyle style;
    size_t *columns;     /* by feature */
    ColumnUse *uses;     /* by column */
    const String *names; /* by column: its number, if it has no name */
    Table by_name;       /* of const String *, into `names` */
} OutputForm;

/* The main thread's, except from the start of its job until that has ended. */
typedef struct {
    const OutputForm *form;
    Buffer text; /* terminated */
    size_t line, rows;
    bool is_last;
    Job *job;

    FrameIntake intake;
    bool was_read;    /* so a failure is the model's, and names no row */
    Buffer kept;      /* the rows that are scored, as the output has them */
    Buffer ends;      /* of size_t: where each ends in `kept` */
    Buffer cells;     /* of TableCell: a record's, in the order of the columns */
    Table other_keys; /* that records have beyond the first's, in the job's arena */
    Buffer header;    /* of the output, once a row has been scored */
    Buffer rejected;  /* rows as the input has them */
    Buffer reasons;   /* terminated texts, one for each */
} ScoreChunk;

/* Its job has the chunk in `notes`. */
extern const Route chunk_route;

Status output_form_make(const FrameHead *head, const char *path, Arena *arena, OutputForm *form);
/* `results` may be NULL. Writes nothing where the output has no header. */
Status output_form_write_header(const OutputForm *form, const String *results, size_t count, Buffer *out);

/* Empties a chunk that is zeroed or was used before, and copies the rows. */
Status chunk_fill(ScoreChunk *chunk, const OutputForm *form, const RowSlice *slice);
/* Consumes the reason. */
Status chunk_reject(ScoreChunk *chunk, String row, Status reason);
void chunk_free(ScoreChunk *chunk);

#endif
