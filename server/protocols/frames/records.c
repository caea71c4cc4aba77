#include "server/protocols/frames/records.h"

RecordReader record_reader(String text, int max_nesting, Arena *arena) {
    Buffer view = {.data = (char *)text.data, .size = text.size};
    return (RecordReader){json_scanner(&view, max_nesting), arena, {arena->budget}, {arena->budget}};
}

void record_reader_free(RecordReader *reader) {
    buffer_free(&reader->cells);
    buffer_free(&reader->names);
}

/* The scanner unescapes a string where it lies, so it gets a copy. */
static Status unescape(Arena *arena, String quoted, String *text) {
    Buffer copy = {.size = quoted.size};
    TRY(ARENA_NEW(arena, copy.data, quoted.size + BUFFER_PADDING));
    memcpy(copy.data, quoted.data, quoted.size);
    Scanner json = json_scanner(&copy, 1);
    return json_string(&json, text);
}

Status record_read_cell(RecordReader *reader, TableCell *cell) {
    char first = json_peek(&reader->json);
    const char *start = reader->json.at;
    TRY(json_skip(&reader->json));
    String text = {start, reader->json.at - start};
    if (first != '"') {
        *cell = (TableCell){text, first == '{' || first == '[' ? CELL_NESTED
                                  : first == 'n'               ? CELL_NULL
                                                               : CELL_LITERAL};
        return cell->kind == CELL_NESTED ? check_encoding(text) : OK;
    }
    *cell = (TableCell){{start + 1, text.size - 2}, CELL_TEXT};
    TRY(check_encoding(text));
    return memchr(start, '\\', text.size) ? unescape(reader->arena, text, &cell->text) : OK;
}

Status record_read_key(RecordReader *reader, String *key) {
    TableCell cell;
    if (json_peek(&reader->json) != '"')
        return json_expected(&reader->json, "a name in double quotes");
    TRY(record_read_cell(reader, &cell));
    *key = cell.text;
    return json_take(&reader->json, ':') ? OK : json_expected(&reader->json, "':'");
}

Status record_read_row(RecordReader *reader, FrameRow *row) {
    static const String no_names;
    Scanner *json = &reader->json;
    bool has_names = json_peek(json) != '[';
    const char *start = json->at, *brackets = has_names ? "{}" : "[]";
    size_t count = 0;
    reader->cells.size = reader->names.size = 0;
    TRY(json_enter(json, brackets[0]));
    for (bool more = json_peek(json) != brackets[1]; more; more = json_take(json, ',')) {
        String name;
        TableCell cell;
        if (++count > MOST_COLUMNS)
            return invalid_input("it has more than %d cells", MOST_COLUMNS);
        TRY((has_names ? record_read_key(reader, &name) : OK) ?: record_read_cell(reader, &cell));
        if (has_names)
            buffer_append(&reader->names, &name, sizeof name);
        buffer_append(&reader->cells, &cell, sizeof cell);
    }
    TRY(json_leave(json, brackets[1]) ?: buffer_check(&reader->names) ?: buffer_check(&reader->cells));
    const String *names = !has_names ? NULL : count ? (const String *)reader->names.data : &no_names;
    *row = (FrameRow){(const TableCell *)reader->cells.data, count, names, {start, json->at - start}};
    return OK;
}

Status record_make_head(const String *names, size_t width, const FeatureSet *model, Arena *arena,
                        FrameHead *head) {
    String *copies = NULL;
    if (names)
        TRY(ARENA_NEW(arena, copies, width + 1));
    for (size_t i = 0; names && i < width; i++) {
        copies[i].size = names[i].size;
        TRY(arena_text(arena, names[i], &copies[i].data));
    }
    *head = (FrameHead){.mark = model->mark ?: MARK_LIKELY_POINT, .names = copies, .width = width};
    size_t *columns;
    TRY(features_for_table(model, copies, width, arena, &head->features));
    return ARENA_NEW(arena, columns, head->features->count)
               ?: features_match(head->features, copies, width, columns);
}

/* ---- JSON Lines ---- */

String take_line(String *text) {
    const char *at = text->data, *end = at + text->size;
    while ((at += strcspn(at, "\r\n")) < end && !*at)
        at++;
    at += at < end ? 1 + (*at == '\r' && at[1] == '\n') : 0;
    String line = {text->data, at - text->data};
    *text = (String){at, end - at};
    return line;
}

static bool is_blank(String line) {
    for (size_t i = 0; i < line.size; i++)
        if (!line.data[i] || !strchr(" \t\r\n", line.data[i]))
            return false;
    return true;
}

/* Sets the row's text also when it fails. */
static Status read_line(RecordReader *reader, String line, FrameRow *row) {
    Scanner *json = &reader->json;
    const char *end = line.data + line.size;
    json->start = json->at = line.data;
    json->depth = 0;
    Status error =
        json_peek(json) == '{' ? record_read_row(reader, row) : json_expected(json, "a JSON object");
    row->text = line;
    if (json->at > end || (error && onnxd_error_code(error) != ONNXD_NO_MEMORY && json->at == end)) {
        onnxd_error_free(error);
        return invalid_input("the object does not end on its line; JSON Lines has one on each");
    }
    return error
               ?: is_blank((String){json->at, end - json->at}) ? OK
                                                               : json_expected(json, "the end of the line");
}

/* The first record that has the model's columns makes the head. Those before it are bad rows. */
static Status find_head(RecordReader *reader, String text, const FeatureSet *model, Arena *arena,
                        FrameHead *head) {
    enum { MOST_TRIES = 24 };
    Status first = OK;
    for (size_t line = 1, tries = 0; text.size && tries < MOST_TRIES; line++) {
        String next = take_line(&text);
        FrameRow row = {0};
        if (is_blank(next))
            continue;
        tries++;
        Status error =
            read_line(reader, next, &row) ?: record_make_head(row.names, row.count, model, arena, head);
        if (!error || onnxd_error_code(error) == ONNXD_NO_MEMORY) {
            onnxd_error_free(first);
            return error;
        }
        if (first)
            onnxd_error_free(error);
        else
            first = onnxd_error_wrap(error, "line %zu", line);
    }
    return first ?: invalid_input("the table is empty");
}

Status lines_read_head(String text, const FeatureSet *model, int max_nesting, Arena *arena, FrameHead *head) {
    RecordReader reader = record_reader(text, max_nesting, arena);
    size_t start = byte_order_mark_size(text);
    Status error =
        memchr(text.data, 0, smaller(text.size, 4))
            ? invalid_input("this is not UTF-8 text: " ENCODING_ADVICE)
            : find_head(&reader, (String){text.data + start, text.size - start}, model, arena, head);
    record_reader_free(&reader);
    head->start = start;
    head->first_line = 1;
    return error;
}

Status lines_read_rows(FrameIntake *intake, String text, size_t line) {
    Job *job = intake->rows.job;
    RecordReader reader = record_reader(text, job->limits->max_nesting, &job->body_arena);
    Status error = OK;
    for (; text.size && !error; line++) {
        String next = take_line(&text);
        FrameRow row = {0};
        if ((error = intake_advance(intake, next.size)) || is_blank(next))
            continue;
        Status flaw = read_line(&reader, next, &row);
        row.line = line;
        error = intake_row(intake, &row, flaw);
    }
    record_reader_free(&reader);
    return error;
}
