/* Writing cells and results as CSV or JSON. */
#ifndef SERVER_PROTOCOLS_FRAMES_WRITER_H
#define SERVER_PROTOCOLS_FRAMES_WRITER_H

#include "server/tasks/rows/rows.h"

typedef struct {
    char separator;
    bool has_decimal_comma;
} CsvStyle;

/* Whether csv_write_text would write it as it is. */
bool csv_text_is_plain(CsvStyle style, String text);
/* In quotes where it needs them, and a formula after an apostrophe, so that it stays text. */
void csv_write_text(Buffer *out, CsvStyle style, String text);
/* These put separators between their cells, and neither before nor after them. */
void csv_write_names(Buffer *out, CsvStyle style, const String *names, size_t count);
void csv_write_results(Buffer *out, CsvStyle style, const Results *results, size_t row);
/* One member for each column, with commas between them. */
void json_write_result_columns(Buffer *out, const Results *results, const String *names, size_t row);
/* As :predict answers one instance of tensors: an object by output, or the value of the only one. */
void json_write_prediction(Buffer *out, const Results *results, size_t row);

#endif
