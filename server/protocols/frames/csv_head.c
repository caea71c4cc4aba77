/* How a CSV text is written: its separator, its header and its decimal mark.
 *
 * The header is the row, among the first few, that has most of the model's names under some separator; what
 * is above it is a title. Without such a row, the separator is the one that gives the rows the model's width,
 * and the first row is a header only if it cannot be data. Where both could be, a setting must say. */
#include "engine/json/text.h"
#include "server/base/words.h"
#include "server/protocols/frames/csv.h"

enum { FIRST_ROWS = 24, ENOUGH_CELLS = 2000 };

#define HEADER_ADVICE "say which with --header on or --header off (\"header\" in onnxd.json)"

typedef struct {
    const char *at, *end;
    size_t line;
    size_t width, numbers, words;
    size_t known;       /* cells that name a feature */
    bool ends_blank;    /* its last cell is empty */
    bool counts_from_0; /* 0, 1, 2, ..., perhaps after an empty cell */
} RowOutline;

/* The first rows that are not blank, under one separator. */
typedef struct {
    char separator;
    RowOutline rows[FIRST_ROWS];
    size_t count;
    size_t best;  /* the first row with the most known names */
    size_t width; /* that most rows have */
} CsvOutline;

typedef struct {
    const FeatureSet *model;
    CsvReader reader;
    const char *start;
    size_t first_line;
} HeadSearch;

static void rewind_to(CsvReader *reader, const char *at, size_t line) {
    reader->at = at;
    reader->line = line;
}

static RowOutline outline_row(const HeadSearch *search, const FrameRow *row, bool may_be_header) {
    RowOutline outline = {row->text.data, search->reader.at, row->line, row->count};
    size_t skipped = !row->cells[0].text.size;
    outline.ends_blank = !text_trim(row->cells[row->count - 1].text).size;
    outline.counts_from_0 = row->count > 1;
    for (size_t i = 0; may_be_header && i < row->count; i++) {
        String text = row->cells[i].text;
        bool is_number = text_is_number(text) || text_is_truth(text);
        outline.numbers += is_number;
        outline.words += !is_number && !text_is_missing(text);
        outline.known += search->model->items && features_find(search->model, text);
        outline.counts_from_0 &= i < skipped || digits_read(text_trim(text)) == (int64_t)(i - skipped);
    }
    return outline;
}

static size_t commonest_width(const CsvOutline *outline) {
    size_t width = 0, most = 0;
    for (size_t i = 0; i < outline->count; i++) {
        size_t votes = 0;
        for (size_t j = 0; j < outline->count; j++)
            votes += outline->rows[j].width == outline->rows[i].width;
        if (votes > most || (votes == most && outline->rows[i].width > width)) {
            most = votes;
            width = outline->rows[i].width;
        }
    }
    return width;
}

static Status outline_text(HeadSearch *search, char separator, CsvOutline *outline) {
    CsvReader *reader = &search->reader;
    *outline = (CsvOutline){separator};
    reader->separator = separator;
    rewind_to(reader, search->start, search->first_line);
    for (bool searching = true; outline->count < FIRST_ROWS && reader->at < reader->end &&
                                (size_t)(reader->at - search->start) < HEAD_SAMPLE;) {
        FrameRow row;
        TRY(csv_read_row(reader, &row));
        if (csv_row_is_blank(&row))
            continue;
        const RowOutline *last = &outline->rows[outline->count];
        outline->rows[outline->count++] = outline_row(search, &row, searching);
        if (last->known > outline->rows[outline->best].known)
            outline->best = outline->count - 1;
        size_t required = search->model->required;
        bool is_data =
            last->width > 2 && last->width >= required && 2 * last->numbers > last->width && !last->known;
        searching &= !is_data && (!last->known || last->known < required);
    }
    outline->width = commonest_width(outline);
    return OK;
}

static bool is_better(const CsvOutline *next, const CsvOutline *best, size_t required) {
    const RowOutline *a = &next->rows[next->best], *b = &best->rows[best->best];
    if (a->known != b->known)
        return a->known > b->known;
    if (a->known)
        return a->width > b->width;
    return best->width <= 1 ? next->width > 1
                            : best->width != required && next->width == required && required > 1;
}

/* Excel reads a first line "sep=;", so programs write one for it. */
static char take_separator_line(HeadSearch *search) {
    const char *at = search->start;
    if (strncasecmp(at, "sep=", 4) != 0 || !at[4] || !strchr(",;\t|", at[4]) ||
        (at[5] != '\r' && at[5] != '\n'))
        return 0;
    search->start += 6 + (at[5] == '\r' && at[6] == '\n');
    search->first_line++;
    return at[4];
}

/* The comma is tried last, since numbers hold commas too. */
static Status choose_outline(HeadSearch *search, CsvOutline *best) {
    char stated = take_separator_line(search);
    size_t sampled = smaller(search->reader.end - search->start, HEAD_SAMPLE);
    TRY(outline_text(search, stated, best));
    for (const char *separator = "\t;|,"; *separator && !stated; separator++) {
        CsvOutline next;
        if (!memchr(search->start, *separator, sampled))
            continue;
        TRY(outline_text(search, *separator, &next));
        bool splits_numbers = *separator == ',' && search->model->mark == MARK_COMMA &&
                              search->model->required == 1 && !next.rows[0].words;
        if (!splits_numbers && is_better(&next, best, search->model->required))
            *best = next;
    }
    return OK;
}

static size_t count_text_features(const FeatureSet *model) {
    size_t count = 0;
    for (size_t i = 0; model->items && i < model->required; i++)
        count += model->items[i].dtype == ONNXD_STRING;
    for (size_t i = 0; !model->items && i < model->port_count; i++)
        if (model->ports[i].type.dtype == ONNXD_STRING && !model->ports[i].has_default)
            return model->required ?: MOST_COLUMNS;
    return count;
}

/* The first row that could not be a title: it is as wide as most, and more than half full. */
static size_t first_full_row(const CsvOutline *outline) {
    for (size_t i = 0; i < outline->count; i++) {
        const RowOutline *row = &outline->rows[i];
        if (row->width + 1 >= outline->width && (row->numbers || 2 * row->words > outline->width))
            return i;
    }
    return 0;
}

/* For a text in which no row has the model's names. */
static Status find_unknown_header(const FeatureSet *model, const CsvOutline *outline,
                                  const RowOutline **header) {
    const RowOutline *first = &outline->rows[0], *full = &outline->rows[first_full_row(outline)];
    size_t texts = count_text_features(model);
    bool fits = first->width == (model->required ?: first->width);
    if (model->header == HEADER_PRESENT ||
        (full->counts_from_0 && full->numbers < full->width && !(fits && model->required)))
        *header = full;
    else if (first->counts_from_0 && fits && outline->count > 1)
        return invalid_input(
            "line %zu may be the numbers of the columns, as pandas writes them, or a row: " HEADER_ADVICE,
            first->line);
    else if (fits && texts >= first->width)
        return invalid_input(
            "line %zu has none of the model's names for its columns, so it may be a header or a row: "
            "name the columns with --columns, or " HEADER_ADVICE,
            first->line);
    else if (!full->numbers && (full->words > texts || (full->words && full->width != model->required)))
        *header = full;
    return OK;
}

/* What is above the header is passed over, so it must not be rows. */
static Status check_title(const FeatureSet *model, const RowOutline *top, const RowOutline *header) {
    bool has_texts = count_text_features(model);
    bool may_be_value = has_texts && header->known == 1 && header > top && header[-1].end == header->at;
    for (const RowOutline *row = top; row < header; row++) {
        if (row->width != header->width)
            continue;
        if (2 * row->numbers > row->width || (row->width == 1 && has_texts))
            return invalid_input(
                "line %zu looks like a row, but the header is on line %zu: remove what is above the "
                "header, or use --header off if there is none",
                row->line, header->line);
        if (may_be_value && row->numbers + row->words == row->width)
            return invalid_input(
                "line %zu may be the header, but it is line %zu that has the model's name for a column: "
                "name the model's columns with --columns, or remove what is above the header",
                row->line, header->line);
    }
    return OK;
}

static Status find_header(const FeatureSet *model, const CsvOutline *outline, const RowOutline **header) {
    const RowOutline *best = &outline->rows[outline->best];
    if (model->header == HEADER_ABSENT)
        return OK;
    /* A row of data may hold a name by chance. */
    bool is_chance = best->known < model->required && best->numbers && best->width == model->required;
    if (best->known && !is_chance)
        *header = best;
    else
        TRY(find_unknown_header(model, outline, header));
    return *header ? check_title(model, outline->rows, *header) : OK;
}

/* Whether spaces follow every separator of the row, or stand before its end. */
static bool is_padded(const FrameRow *row) {
    String last = row->cells[row->count - 1].text;
    size_t padded = 0;
    for (size_t i = 1; i < row->count; i++) {
        const char *text = row->cells[i].text.data;
        bool is_in_place = (uintptr_t)text - (uintptr_t)row->text.data <= row->text.size; /* or else a copy */
        padded += is_in_place && text[text[-1] == '"' ? -2 : 0] == ' ';
    }
    return (padded && padded == row->count - 1) || (last.size && last.data[last.size - 1] == ' ');
}

/* Some programs end each row with a separator but not the header, or the other way round. */
static size_t width_below(const CsvOutline *outline, const RowOutline *header) {
    const RowOutline *end = outline->rows + outline->count;
    bool longer = header + 1 < end, shorter = longer && header->ends_blank;
    for (const RowOutline *row = header + 1; row < end; row++) {
        longer &= row->width == header->width + 1 && row->ends_blank;
        shorter &= row->width == header->width - 1;
    }
    return header->width + longer - shorter;
}

static Status copy_names(const FrameRow *row, Arena *arena, FrameHead *head) {
    String *names;
    TRY(ARENA_NEW(arena, names, head->width));
    for (size_t i = 0; i < head->width; i++) {
        names[i] = i < row->count ? row->cells[i].text : string_of("");
        names[i] = head->is_padded ? text_trim(names[i]) : names[i];
        TRY(arena_text(arena, names[i], &names[i].data));
    }
    head->names = names;
    return OK;
}

static Status weigh_marks(CsvReader *reader, const FrameHead *head, const size_t *columns, bool *shown) {
    const FeatureSet *features = head->features;
    const char *start = reader->at;
    for (size_t cells = 0; reader->at < reader->end && (size_t)(reader->at - start) < HEAD_SAMPLE &&
                           (cells < ENOUGH_CELLS || !(shown[MARK_POINT] || shown[MARK_COMMA]));) {
        FrameRow row;
        TRY(csv_read_row(reader, &row));
        for (size_t i = 0; row.count == head->width && i < features->count; i++, cells++)
            if (columns[i] != NO_COLUMN && features->items[i].dtype != ONNXD_STRING)
                shown[text_shows_mark(row.cells[columns[i]].text)] = true;
    }
    return OK;
}

/* The model's own columns tell, where they agree. Between commas, a number holds a comma only in quotes. */
static Status find_mark(CsvReader *reader, FrameHead *head) {
    bool shown[MARK_LIKELY_POINT] = {false}, is_plain = head->separator == ',' || !head->separator;
    size_t *columns, size = reader->end - reader->at;
    TRY(ARENA_NEW(reader->arena, columns, head->features->count));
    TRY(features_match(head->features, head->names, head->width, columns));
    if (head->mark)
        return OK;
    if (head->separator != ',' || size >= HEAD_SAMPLE || memchr(reader->at, '"', size))
        TRY(weigh_marks(reader, head, columns, shown));
    if (shown[MARK_POINT] != shown[MARK_COMMA])
        head->mark = shown[MARK_POINT] ? MARK_POINT : MARK_COMMA;
    else if (!shown[MARK_POINT] && is_plain)
        head->mark = MARK_LIKELY_POINT;
    return OK;
}

static Status read_head(HeadSearch *search, const char *text, Arena *arena, FrameHead *head) {
    CsvReader *reader = &search->reader;
    CsvOutline outline;
    const RowOutline *header = NULL;
    FrameRow row;
    TRY(choose_outline(search, &outline));
    if (!outline.count)
        return invalid_input("the table is empty: it has neither a header nor a row");
    String first = {outline.rows[0].at, outline.rows[0].end - outline.rows[0].at};
    if (memchr(first.data, 0, first.size) || !is_utf8(first))
        return invalid_input("line %zu is not UTF-8 text. A workbook, Parquet or a compressed file must be "
                             "saved as CSV; if it is CSV, " ENCODING_ADVICE,
                             outline.rows[0].line);
    TRY(find_header(search->model, &outline, &header));
    const RowOutline *top = header ?: outline.rows;
    reader->separator = head->separator = outline.separator;
    rewind_to(reader, top->at, top->line);
    TRY(csv_read_row(reader, &row));
    TRY(onnxd_error_wrap(header && reader->flaw ? invalid_input("%s", reader->flaw)
                                                : check_encoding(row.text),
                         "line %zu", row.line));
    head->is_padded = is_padded(&row);
    head->width = header                                 ? width_below(&outline, header)
                  : row.count == search->model->required ? row.count
                                                         : outline.width;
    if (header)
        TRY(copy_names(&row, arena, head));
    else
        rewind_to(reader, search->start, search->first_line);
    if (!header && top->ends_blank && search->model->required && head->width == search->model->required + 1)
        return invalid_input("the rows have %zu values and no header, but the model takes %zu; if the "
                             "separator at their end is one too many, remove it or add a header",
                             head->width, search->model->required);
    head->start = reader->at - text;
    head->first_line = reader->line;
    const FeatureSet *model = search->model;
    Status error = features_for_table(model, head->names, head->width, arena, &head->features)
                       ?: find_mark(reader, head);
    bool gave_up = outline.count == FIRST_ROWS && !outline.rows[outline.best].known && model->items;
    return gave_up ? onnxd_error_wrap(error, "none of the first %d rows has the model's names", FIRST_ROWS)
                   : error;
}

Status csv_read_head(String text, const FeatureSet *model, Arena *arena, FrameHead *head) {
    Arena scratch = {arena->budget};
    HeadSearch search = {model,
                         {.end = text.data + text.size, .arena = &scratch, .cells = {arena->budget}},
                         text.data + byte_order_mark_size(text),
                         1};
    *head = (FrameHead){true, .mark = model->mark};
    Status error = read_head(&search, text.data, arena, head);
    buffer_free(&search.reader.cells);
    arena_free(&scratch);
    return error;
}
