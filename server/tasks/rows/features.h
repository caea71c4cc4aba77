/* The columns that a model takes, and which of a table's columns they are. Made when the model loads, and
 * immutable from then on. */
#ifndef SERVER_TASKS_ROWS_FEATURES_H
#define SERVER_TASKS_ROWS_FEATURES_H

#include "engine/runtime/table.h"
#include "server/repository/instance.h"
#include "server/tasks/rows/cell.h"

enum { MOST_COLUMNS = 65536 };
#define NO_COLUMN SIZE_MAX

/* One element of each row of an input. */
typedef struct {
    String name;
    size_t input, offset; /* in bytes, within the row */
    onnxd_dtype dtype;
} Feature;

typedef enum { HEADER_UNKNOWN, HEADER_PRESENT, HEADER_ABSENT } HeaderRule;

typedef struct FeatureSet {
    const char *obstacle; /* why the model takes no tables, or NULL */
    const onnxd_port *ports;
    size_t port_count;
    bool is_for_pipeline; /* the ports are the texts or the photo of its task, and not the graph's */

    /* NULL while the model's one input has no names for its columns; features_for_table then makes them, and
     * `required` is 0 if the model leaves even their number open. Optional inputs come last. */
    Feature *items;
    size_t count, required;
    Table by_name, by_folded_name;
    bool has_own_names; /* and not just those of the inputs */

    /* The settings. */
    bool in_order;
    DecimalMark mark;
    HeaderRule header;
    const char *encoding; /* or NULL */
} FeatureSet;

/* Sets opening->features, for any model. */
Status features_open(TaskOpening *opening);
/* Completes `features`, which has its ports and settings. `names` are those of the required columns, or NULL
 * for the inputs' own; they are borrowed. `count` is 0 where the model must tell it. */
Status features_make(FeatureSet *features, const String *names, size_t count, Arena *arena);

/* The feature that a column of this name would be, or NULL. */
const Feature *features_find(const FeatureSet *features, String name);
/* What a table with this header is matched to: the model's features, or a copy that is named after the table
 * where the model has no names. `names` is NULL for a table without a header. */
Status features_for_table(const FeatureSet *model, const String *names, size_t count, Arena *arena,
                          const FeatureSet **features);
/* Gives each feature its column, or NO_COLUMN if it is optional and was not sent. */
Status features_match(const FeatureSet *features, const String *names, size_t count, size_t *columns);
/* For features_make: adds the features to the two tables. */
Status features_index(FeatureSet *features, Arena *arena);

/* Whether the input has one row for each of the table's. */
bool port_has_rows(const onnxd_port *port);

#endif
