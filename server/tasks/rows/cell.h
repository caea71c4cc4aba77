/* One value of a table, and the ways that people and their programs write numbers. */
#ifndef SERVER_TASKS_ROWS_CELL_H
#define SERVER_TASKS_ROWS_CELL_H

#include "server/base/common.h"

typedef enum {
    CELL_TEXT,    /* which may spell a number, in its writer's way */
    CELL_LITERAL, /* a number, true or false, as programs write them */
    CELL_NULL,
    CELL_NESTED, /* a list or an object */
} TableCellKind;

/* At least 16 readable bytes follow the text, and the first of them does not go on with a number. */
typedef struct {
    String text;
    TableCellKind kind;
} TableCell;

/* What comes before the decimals. The other of the two marks may group thousands. */
typedef enum {
    MARK_UNKNOWN, /* each cell must show it */
    MARK_POINT,
    MARK_COMMA,
    MARK_LIKELY_POINT, /* 1.200 has decimals, but 1,200 may have too */
} DecimalMark;

/* Without the spaces around it, no-break ones included. */
String text_trim(String text);
/* Under either mark. */
bool text_is_number(String text);
/* Empty, or NA, NaN, null and their kin. */
bool text_is_missing(String text);
/* True or false, in any case. */
bool text_is_truth(String text);
/* The only mark under which the text is a number, or else MARK_UNKNOWN. */
DecimalMark text_shows_mark(String text);

/* Writes one element of a type that is not complex. A string stays in the cell's memory. */
Status cell_read(const TableCell *cell, DecimalMark mark, onnxd_dtype dtype, void *element);

#endif
