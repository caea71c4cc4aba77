#include "server/commands/score/chunk.h"
#include "engine/json/number.h"
#include "engine/json/text.h"
#include "server/commands/score/photos.h"
#include "server/tasks/pipelines/pipelines.h"

#include <math.h>

/* ---- The form of the output ---- */

static Status describe_columns(const FrameHead *head, Arena *arena, OutputForm *form) {
    const FeatureSet *features = head->features;
    size_t *columns;
    String *names;
    TRY(ARENA_NEW(arena, columns, features->count) ?: ARENA_NEW(arena, form->uses, head->width));
    TRY(ARENA_NEW(arena, names, head->width) ?: features_match(features, head->names, head->width, columns));
    for (size_t i = 0; i < features->count; i++)
        if (columns[i] != NO_COLUMN)
            form->uses[columns[i]] = features->items[i].dtype == ONNXD_STRING ? COLUMN_TEXT : COLUMN_NUMBER;
    for (size_t i = 0; i < head->width; i++) {
        const char *number = NULL;
        if (!head->names)
            TRY(arena_format(arena, &number, "%zu", i));
        names[i] = number ? string_of(number) : head->names[i];
        if (table_get(&form->by_name, names[i]) && form->writes_csv != head->is_csv)
            return invalid_input("column '%.*s' appears twice, which JSON cannot hold",
                                 STRING_ARGS(names[i]));
        TRY(table_put(&form->by_name, arena, names[i], &names[i]));
    }
    form->names = names;
    form->columns = columns;
    return OK;
}

Status output_form_make(const FrameHead *head, const char *path, Arena *arena, OutputForm *form) {
    bool is_csv = has_extension(path, "csv"), is_tsv = has_extension(path, "tsv");
    bool is_lines =
        has_extension(path, "jsonl") || has_extension(path, "ndjson") || has_extension(path, "json");
    CsvStyle style = {head->separator, head->is_csv && head->mark == MARK_COMMA};
    if (is_tsv)
        style.separator = '\t';
    else if (!style.separator || (is_csv && style.separator == '\t'))
        style.separator = style.has_decimal_comma ? ';' : ',';
    *form = (OutputForm){head, is_csv || is_tsv || (head->is_csv && !is_lines), .style = style};
    return describe_columns(head, arena, form);
}

Status output_form_write_header(const OutputForm *form, const String *results, size_t count, Buffer *out) {
    if (!form->writes_csv || !form->head->names)
        return OK;
    csv_write_names(out, form->style, form->names, form->head->width);
    buffer_append(out, &form->style.separator, count > 0);
    csv_write_names(out, form->style, results, count);
    buffer_char(out, '\n');
    return buffer_check(out);
}

/* ---- The input's columns ---- */

static ScoreChunk *chunk_of(FrameIntake *intake) {
    return CONTAINER_OF(intake, ScoreChunk, intake);
}

/* A record may have keys that the first has not. They must not be lost, nor hide a result. */
static Status check_record(FrameIntake *intake, const FrameRow *row) {
    ScoreChunk *chunk = chunk_of(intake);
    const OutputForm *form = chunk->form;
    const FeatureSet *features = form->head->features;
    Arena *arena = &intake->rows.job->arena;
    size_t width = form->head->width;
    TableCell *cells = (TableCell *)buffer_reserve(&chunk->cells, width * sizeof *cells);
    if (!cells)
        return buffer_check(&chunk->cells);
    for (size_t i = 0; i < width; i++)
        cells[i] = (TableCell){.kind = CELL_NULL};
    for (size_t i = 0; i < row->count; i++) {
        String key = row->names[i];
        const String *name =
            i < width && string_equal(key, form->names[i]) ? &form->names[i] : table_get(&form->by_name, key);
        const Feature *feature = name ? NULL : features_find(features, key);
        if (feature && intake->rows.columns[feature - features->items] == i)
            name = &form->names[form->columns[feature - features->items]];
        if (name)
            cells[name - form->names] = row->cells[i];
        else if (form->writes_csv)
            return invalid_input(
                "'%.*s' is not in the first record, which gave the output its columns; write JSON "
                "Lines (--output FILE.jsonl) to keep it",
                STRING_ARGS(key));
        else if (!table_get(&chunk->other_keys, key))
            TRY(arena_text(arena, key, &key.data) ?: table_put(&chunk->other_keys, arena, key, key.data));
    }
    return OK;
}

static String without_line_end(String text) {
    while (text.size && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        text.size--;
    return text;
}

static bool can_copy_row(const OutputForm *form, const FrameRow *row) {
    const FrameHead *head = form->head;
    if (!head->is_csv || head->separator != form->style.separator || head->is_padded ||
        memchr(row->text.data, '"', row->text.size))
        return false;
    for (size_t i = 0; i < row->count; i++)
        if (form->uses[i] != COLUMN_NUMBER && !csv_text_is_plain(form->style, row->cells[i].text))
            return false;
    return true;
}

static void keep_as_csv(ScoreChunk *chunk, const FrameRow *row) {
    const OutputForm *form = chunk->form;
    const TableCell *cells = row->names ? (const TableCell *)chunk->cells.data : row->cells;
    if (can_copy_row(form, row)) {
        buffer_append(&chunk->kept, row->text.data, without_line_end(row->text).size);
        return;
    }
    for (size_t i = 0; i < form->head->width; i++) {
        buffer_append(&chunk->kept, &form->style.separator, i > 0);
        if (cells[i].kind != CELL_NULL)
            csv_write_text(&chunk->kept, form->style, cells[i].text);
    }
}

/* A cell is a number if the model read it as one, or if JSON would write that number the same way. */
static void write_cell_as_json(Buffer *out, const TableCell *cell, ColumnUse use, DecimalMark mark) {
    const char *end = cell->text.data + cell->text.size;
    char digits[NUMBER_ROOM];
    double value = NAN;
    if (use != COLUMN_TEXT && double_read(cell->text.data, &value) == end && isfinite(value) &&
        (mark != MARK_COMMA || !memchr(cell->text.data, '.', cell->text.size))) {
        buffer_append(out, cell->text.data, cell->text.size);
    } else if (use == COLUMN_NUMBER) {
        onnxd_error_free(cell_read(cell, mark, ONNXD_DOUBLE, &value)); /* it has been read before */
        buffer_append(out, isnan(value) ? "null" : digits,
                      isnan(value) ? strlen("null") : (size_t)(double_write(digits, value) - digits));
    } else if (cell->text.size || use == COLUMN_TEXT) {
        json_write_string(out, cell->text);
    } else {
        buffer_text(out, "null");
    }
}

/* Without the closing brace. */
static void keep_as_json(ScoreChunk *chunk, const FrameRow *row) {
    const OutputForm *form = chunk->form;
    if (row->names) {
        const char *brace = memrchr(row->text.data, '}', row->text.size);
        buffer_append(&chunk->kept, row->text.data, brace - row->text.data);
        return;
    }
    for (size_t i = 0; i < row->count; i++) {
        buffer_char(&chunk->kept, i ? ',' : '{');
        json_write_string(&chunk->kept, form->names[i]);
        buffer_char(&chunk->kept, ':');
        write_cell_as_json(&chunk->kept, &row->cells[i], form->uses[i], form->head->mark);
    }
}

static void keep_row(FrameIntake *intake, const FrameRow *row) {
    ScoreChunk *chunk = chunk_of(intake);
    (chunk->form->writes_csv ? keep_as_csv : keep_as_json)(chunk, row);
    buffer_append(&chunk->ends, &chunk->kept.size, sizeof chunk->kept.size);
}

Status chunk_reject(ScoreChunk *chunk, String row, Status reason) {
    buffer_append(&chunk->rejected, row.data, row.size);
    buffer_append(&chunk->rejected, "\n", without_line_end(row).size == row.size);
    buffer_append(&chunk->reasons, onnxd_error_message(reason), strlen(onnxd_error_message(reason)) + 1);
    onnxd_error_free(reason);
    return buffer_check(&chunk->rejected) ?: buffer_check(&chunk->reasons);
}

static Status reject_row(FrameIntake *intake, const FrameRow *row, Status reason) {
    return chunk_reject(chunk_of(intake), row->text, reason);
}

/* ---- The job ---- */

/* The rows are not the job's body, but are as much work for a worker. */
static Status leave_to_worker(Job *job) {
    job->is_bulky = true;
    return OK;
}

static Status decode(Job *job) {
    ScoreChunk *chunk = job->notes;
    const FrameHead *head = chunk->form->head;
    FrameIntake *intake = &chunk->intake;
    *intake = (FrameIntake){.ends_table = chunk->is_last,
                            .check = head->is_csv ? NULL : check_record,
                            .keep = keep_row,
                            .reject = chunk->form->sets_aside ? reject_row : NULL};
    Status error = intake_begin(intake, job, head)
                       ?: (head->is_csv ? csv_read_rows : lines_read_rows)(
                              intake, (String){chunk->text.data, chunk->text.size}, chunk->line);
    intake_free(intake);
    TRY(error ?: buffer_check(&chunk->kept) ?: buffer_check(&chunk->ends));
    chunk->was_read = true;
    intake->rows.wants_columns = true;
    TRY(rows_submit(&intake->rows));
    return task_takes_photos(job->task) ? photos_read(job) : OK;
}

/* The input keeps its names. It may well have a `label`: the true one. */
static Status name_results(const ScoreChunk *chunk, const Results *results, Arena *arena, String **names) {
    TRY(results_names(results, arena, names));
    for (String *name = *names; name < *names + results->width; name++) {
        while (table_get(&chunk->form->by_name, *name)) {
            const char *longer;
            TRY(arena_format(arena, &longer, "predicted_%s", name->data));
            *name = string_of(longer);
        }
        if (table_get(&chunk->other_keys, *name))
            return invalid_input("'%s' is not in the first record, so a result has taken that name",
                                 name->data);
    }
    return OK;
}

static Status encode(Job *job) {
    ScoreChunk *chunk = job->notes;
    const OutputForm *form = chunk->form;
    const size_t *ends = (const size_t *)chunk->ends.data;
    Results results;
    String *names;
    TRY(rows_results(job, chunk->intake.rows.count, &results)
            ?: name_results(chunk, &results, &job->arena, &names));
    if (results.rows)
        TRY(output_form_write_header(form, names, results.width, &chunk->header));
    reply_expect(job, chunk->kept.size + results.rows * results.width);
    for (size_t row = 0, start = 0; row < results.rows && !job->reply.error; start = ends[row++]) {
        buffer_append(&job->reply, chunk->kept.data + start, ends[row] - start);
        buffer_append(&job->reply, form->writes_csv ? &form->style.separator : ",", results.width > 0);
        if (form->writes_csv)
            csv_write_results(&job->reply, form->style, &results, row);
        else
            json_write_result_columns(&job->reply, &results, names, row);
        buffer_text(&job->reply, form->writes_csv ? "\n" : "}\n");
    }
    return OK;
}

static const Protocol chunk_protocol = {leave_to_worker, decode, encode};
const Route chunk_route = {.need = NEEDS_MODEL, .protocol = &chunk_protocol};

Status chunk_fill(ScoreChunk *chunk, const OutputForm *form, const RowSlice *slice) {
    chunk->form = form;
    chunk->line = slice->line;
    chunk->rows = slice->rows;
    chunk->is_last = slice->is_last;
    chunk->was_read = false;
    chunk->other_keys = (Table){0};
    chunk->text.size = chunk->kept.size = chunk->ends.size = chunk->header.size = 0;
    chunk->rejected.size = chunk->reasons.size = 0;
    buffer_append(&chunk->text, slice->text.data, slice->text.size);
    return buffer_terminate(&chunk->text);
}

void chunk_free(ScoreChunk *chunk) {
    Buffer *buffers[] = {&chunk->text,   &chunk->kept,     &chunk->ends,   &chunk->cells,
                         &chunk->header, &chunk->rejected, &chunk->reasons};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
}
