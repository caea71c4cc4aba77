#include "server/protocols/frames/csv.h"
#include "config/spelling.h"

typedef unsigned char ByteLanes __attribute__((vector_size(BUFFER_PADDING)));

static bool ends_cell(const CsvReader *reader, const char *at) {
    return at == reader->end || *at == '\n' || *at == '\r' || (*at == reader->separator && *at);
}

/* Looks at 16 bytes at a time for the separator or a control character, which the padding is too. */
static inline const char *find_cell_end(const CsvReader *reader, const char *at) {
    for (;;) {
        ByteLanes bytes;
        uint64_t found[2];
        memcpy(&bytes, at, sizeof bytes);
        bytes = (ByteLanes)((bytes == (unsigned char)reader->separator) | (bytes <= '\r'));
        memcpy(found, &bytes, sizeof found);
        if (!(found[0] | found[1])) {
            at += sizeof bytes;
            continue;
        }
        uint64_t in_second = -(uint64_t)!found[0]; /* a mask, since a branch would be mispredicted */
        at += (in_second & 8) + __builtin_ctzll(found[0] | (found[1] & in_second)) / 8;
        if (ends_cell(reader, at))
            return at;
        at++;
    }
}

/* Steps from an opening quote to the end of the cell, and returns what lies between the quotes. */
static String pass_quoted(CsvReader *reader, const char *quote, bool *has_quotes) {
    const char *at = quote + 1;
    for (; at < reader->end && (*at != '"' || at[1] == '"'); at++) {
        reader->line += *at == '\n' || (*at == '\r' && at[1] != '\n');
        *has_quotes |= *at == '"';
        at += *at == '"';
    }
    String text = {quote + 1, at - quote - 1};
    if (at == reader->end)
        reader->flaw = "a quote is never closed";
    else
        at += 1 + strspn(at + 1, " ");
    if (!ends_cell(reader, at))
        reader->flaw = "text follows a closing quote; write a quote inside a quoted cell twice";
    reader->at = find_cell_end(reader, at);
    return text;
}

static inline String pass_cell(CsvReader *reader, bool *has_quotes) {
    const char *start = reader->at, *first = start;
    while (*first == ' ')
        first++;
    if (*first == '"')
        return pass_quoted(reader, first, has_quotes);
    reader->at = find_cell_end(reader, start);
    String text = {start, reader->at - start};
    return reader->is_padded ? text_trim(text) : text;
}

/* Steps over what ends a cell. False if it ends the row too. */
static inline bool pass_separator(CsvReader *reader) {
    const char *at = reader->at;
    if (at == reader->end)
        return false;
    reader->at += 1 + (*at == '\r' && at[1] == '\n');
    reader->line += *at != reader->separator;
    return *at == reader->separator;
}

static Status undouble_quotes(Arena *arena, String *text) {
    char *copy;
    size_t size = 0;
    TRY(ARENA_NEW(arena, copy, text->size + BUFFER_PADDING));
    for (size_t i = 0; i < text->size; i += 1 + (text->data[i] == '"'))
        copy[size++] = text->data[i];
    *text = (String){copy, size};
    return OK;
}

Status csv_read_row(CsvReader *reader, FrameRow *row) {
    const char *start = reader->at;
    size_t line = reader->line, count = 0;
    reader->flaw = NULL;
    reader->cells.size = 0;
    do {
        bool has_quotes = false;
        String text = pass_cell(reader, &has_quotes);
        if (count == MOST_COLUMNS) {
            reader->flaw = "it has more than 65536 cells";
            continue;
        }
        if (has_quotes)
            TRY(undouble_quotes(reader->arena, &text));
        TableCell *cell = (TableCell *)buffer_reserve(&reader->cells, sizeof *cell);
        if (!cell)
            return buffer_check(&reader->cells);
        *cell = (TableCell){text, CELL_TEXT};
        reader->cells.size = ++count * sizeof *cell;
    } while (pass_separator(reader));
    *row = (FrameRow){(const TableCell *)reader->cells.data, count, NULL, {start, reader->at - start}, line};
    return OK;
}

void csv_skip_row(CsvReader *reader) {
    const char *stop = reader->at + strcspn(reader->at, "\"\r\n");
    if (*stop == '\r' || *stop == '\n')
        reader->at = stop;
    do
        pass_cell(reader, &(bool){false});
    while (pass_separator(reader));
}

/* pandas writes "" for a missing value that is alone in its row, to tell it from an empty line. */
bool csv_row_is_blank(const FrameRow *row) {
    for (size_t i = 0; i < row->count; i++)
        if (text_trim(row->cells[i].text).size)
            return false;
    return row->count > 1 || *row->text.data != '"';
}

size_t blank_tail_size(String text) {
    size_t size = text.size;
    while (size && text.data[size - 1] && strchr(" \t\r\n,;|\"", text.data[size - 1]))
        size--;
    return text.size - size;
}

/* A spreadsheet's last row of sums has numbers where the others do, and would pass for one of them. */
static Status check_last_row(const FrameHead *head, const FrameRow *row) {
    static const char *const words[] = {"total", "totals", "grand total", "sum"};
    String first = text_trim(row->cells[0].text);
    first.size -= first.size && first.data[first.size - 1] == ':';
    for (size_t i = 0; head->names && row->line > head->first_line && i < COUNT_OF(words); i++)
        if (row->count > 1 && same_name(first.data, first.size, words[i]))
            return invalid_input("'%.*s' in the last row looks like a sum of the others: remove that row, or "
                                 "move it up if it is one to score",
                                 STRING_ARGS(row->cells[0].text));
    return OK;
}

/* Whether a row that is not blank has an empty cell. The reader is a copy. */
static bool has_gaps(CsvReader reader) {
    while (reader.at < reader.end) {
        bool has_empty = false, has_full = false;
        do
            *(text_trim(pass_cell(&reader, &(bool){false})).size ? &has_full : &has_empty) = true;
        while (pass_separator(&reader));
        if (has_empty && has_full)
            return true;
    }
    return false;
}

/* pandas writes a row whose values are all missing as a spreadsheet writes an empty one. That can be so where
 * the table has other missing values, and no index or other column that the model does not take. */
static Status read_rows(FrameIntake *intake, CsvReader *reader) {
    const FrameHead *head = intake->head;
    const CsvReader start = *reader;
    const char *tail = reader->end - blank_tail_size((String){reader->at, reader->end - reader->at});
    for (int is_unclear = -1; reader->at < reader->end;) {
        FrameRow row;
        TRY(csv_read_row(reader, &row) ?: intake_advance(intake, row.text.size));
        bool is_last = intake->ends_table && reader->at >= tail;
        if (reader->flaw) {
            TRY(intake_row(intake, &row, invalid_input("%s", reader->flaw)));
        } else if (!csv_row_is_blank(&row)) {
            TRY(intake_row(intake, &row,
                           (is_last ? check_last_row(head, &row) : OK) ?: check_encoding(row.text)));
        } else if (row.count > 1 && row.count == head->width && !is_last) {
            if (is_unclear < 0)
                is_unclear = head->width <= head->features->count && has_gaps(start);
            intake->empty_rows += !is_unclear;
            if (is_unclear)
                TRY(intake_row(intake, &row,
                               invalid_input("it may be a spreadsheet's empty row, or one whose values are "
                                             "all missing: remove it, or write NA in a cell")));
        }
    }
    return OK;
}

Status csv_read_rows(FrameIntake *intake, String text, size_t line) {
    Job *job = intake->rows.job;
    const FrameHead *head = intake->head;
    CsvReader reader = {text.data,       text.data + text.size, line,         head->separator,
                        head->is_padded, &job->body_arena,      {job->budget}};
    Status error = read_rows(intake, &reader);
    buffer_free(&reader.cells);
    return error;
}
