/* Rows of cells in, and columns of results out, around the task that runs the model.
 *
 *     rows_begin -> rows_add... -> rows_submit -> the run -> rows_results */
#ifndef SERVER_TASKS_ROWS_ROWS_H
#define SERVER_TASKS_ROWS_ROWS_H

#include "server/serving/job.h"
#include "server/tasks/rows/features.h"

typedef struct {
    Buffer elements;
    size_t row_size; /* in bytes; 0 for an input that the table does not fill */
} RowInput;

typedef struct {
    Job *job;
    const FeatureSet *features; /* from features_for_table */
    DecimalMark mark;
    bool wants_columns; /* rows_results will be called */
    size_t *columns;    /* by feature */
    RowInput *inputs;   /* by port */
    size_t count;
} RowSet;

/* `names` is NULL for a table without a header. What `rows` holds is freed with the job's body. */
Status rows_begin(RowSet *rows, const String *names, size_t count);
/* For rows that have other names, or the same in another order, than those before them. */
Status rows_rename(RowSet *rows, const String *names, size_t count);
/* Text is borrowed until rows_submit. A row that fails leaves no trace, and *column says where it failed. */
Status rows_add(RowSet *rows, const TableCell *cells, size_t *column);
/* Chooses the job's task, and fills in its work. */
Status rows_submit(RowSet *rows);

/* One output: a tensor with a row for each of the table's, or a sequence with a map for each. */
typedef struct {
    const char *name;
    const onnxd_value *value; /* or NULL, for the list of entities or boxes that the task has for each row */
    size_t width;
    const onnxd_value *labels; /* a tensor that names each of a row's values, or NULL */
} ResultPart;

typedef struct {
    const Job *job;
    ResultPart *parts;
    size_t count, rows;
    size_t width; /* of all parts */
} Results;

/* They last until the job ends. */
Status rows_results(Job *job, size_t rows, Results *results);
/* One name for each of `width` columns: `label`, or `probabilities_0` and so on. */
Status results_names(const Results *results, Arena *arena, String **names);
/* The `width` elements of one row, of a part that has a value. */
const void *result_row(const ResultPart *part, size_t row, onnxd_dtype *dtype);

#endif
