#include "engine/json/text.h"
#include "server/protocols/frames/csv.h"
#include "server/protocols/frames/records.h"

size_t byte_order_mark_size(String text) {
    return text.size >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

Status check_encoding(String text) {
    return is_utf8(text) ? OK : invalid_input("the text is not UTF-8: " ENCODING_ADVICE);
}

void frame_skip_row(const FrameHead *head, String *text, size_t *line) {
    if (!head->is_csv) {
        take_line(text);
        ++*line;
        return;
    }
    CsvReader reader = {text->data, text->data + text->size, *line, head->separator};
    csv_skip_row(&reader);
    *text = (String){reader.at, reader.end - reader.at};
    *line = reader.line;
}

Status intake_begin(FrameIntake *intake, Job *job, const FrameHead *head) {
    intake->head = head;
    intake->rows = (RowSet){job, head->features, head->mark};
    intake->matched.budget = job->budget;
    if (head->names)
        buffer_append(&intake->matched, head->names, head->width * sizeof *head->names);
    return buffer_check(&intake->matched) ?: rows_begin(&intake->rows, head->names, head->width);
}

void intake_free(FrameIntake *intake) {
    buffer_free(&intake->matched);
}

Status intake_advance(FrameIntake *intake, size_t bytes) {
    if ((intake->unchecked += bytes) < BUFFER_PIECE)
        return OK;
    intake->unchecked = 0;
    return checkpoint_pass(job_checkpoint(intake->rows.job));
}

/* Records mostly list the same names in the same order. */
static Status match_record(FrameIntake *intake, const FrameRow *row) {
    const String *matched = (const String *)intake->matched.data;
    bool same = row->count && intake->matched.size == row->count * sizeof *matched;
    for (size_t i = 0; same && i < row->count; i++)
        same = string_equal(matched[i], row->names[i]);
    if (same)
        return OK;
    intake->matched.size = 0;
    TRY(rows_rename(&intake->rows, row->names, row->count));
    buffer_append(&intake->matched, row->names, row->count * sizeof *row->names);
    return buffer_check(&intake->matched);
}

static Status add_row(FrameIntake *intake, const FrameRow *row) {
    const FrameHead *head = intake->head;
    if (row->names)
        TRY(match_record(intake, row));
    else if (row->count != head->width)
        return invalid_input(
            "it has %zu cell%s, where the table has %zu columns%s", row->count, row->count == 1 ? "" : "s",
            head->width,
            head->is_csv && row->count > head->width ? "; a cell that holds the separator needs quotes" : "");
    if (intake->check)
        TRY(intake->check(intake, row));
    size_t column = NO_COLUMN;
    Status error = rows_add(&intake->rows, row->cells, &column);
    const String *names = row->names ?: head->names;
    if (!error || column == NO_COLUMN)
        return error;
    return names ? onnxd_error_wrap(error, "column '%.*s'", STRING_ARGS(names[column]))
                 : onnxd_error_wrap(error, "column %zu", column + 1);
}

Status intake_row(FrameIntake *intake, const FrameRow *row, Status flaw) {
    size_t number = intake->number;
    intake->number += number > 0;
    Status error = flaw ?: add_row(intake, row);
    if (!error && intake->keep)
        intake->keep(intake, row);
    if (!error || onnxd_error_code(error) != ONNXD_INVALID_INPUT)
        return error;
    error = !row->line ? onnxd_error_wrap(error, "row %zu", number)
            : number   ? onnxd_error_wrap(error, "row %zu (line %zu)", number, row->line)
                       : onnxd_error_wrap(error, "line %zu", row->line);
    return intake->reject ? intake->reject(intake, row, error) : error;
}
