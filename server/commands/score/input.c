#include "server/commands/score/input.h"
#include "engine/runtime/utf8.h"
#include "server/base/files.h"
#include "server/commands/score/photos.h"

#include <sys/stat.h>

/* A slice, its tensors and its reply fit a core's cache together. */
#define SLICE_BYTES (MIB / 4)
#define LONGEST_ROW (16 * MIB)
/* So many bytes of blank rows are taken for the end of the table. */
#define LONG_TAIL MIB

bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

Status input_open(TableInput *input, const char *path) {
    struct stat status;
    bool is_standard = strcmp(path, "-") == 0;
    input->name = is_standard ? "the standard input" : path;
    if (!is_standard && is_folder(path)) {
        TRY(photos_list(path, &input->listing));
        input->size = input->listing.size;
        input->stream = fmemopen(input->listing.data, input->size, "r");
        return input->stream ? OK : out_of_memory();
    }
    if (!(input->stream = is_standard ? stdin : fopen(path, "rbe")))
        return file_error("open", path);
    if (fstat(fileno(input->stream), &status) == 0 && S_ISREG(status.st_mode))
        input->size = status.st_size;
    return OK;
}

static void drop_front(Buffer *buffer, size_t size) {
    buffer->size -= size;
    if (size)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

static Status read_more(TableInput *input, size_t size) {
    Buffer *target = input->transcoder.converter ? &input->raw : &input->text;
    drop_front(&input->text, input->used);
    input->used = 0;
    char *room = buffer_reserve(target, size + BUFFER_PADDING);
    if (!room)
        return buffer_check(target);
    target->size += fread(room, 1, size, input->stream);
    if (ferror(input->stream))
        return file_error("read", input->name);
    input->has_ended = feof(input->stream);
    if (input->transcoder.converter) {
        String rest = {input->raw.data, input->raw.size};
        TRY(transcoder_convert(&input->transcoder, &rest, input->has_ended, &input->text));
        drop_front(&input->raw, input->raw.size - rest.size);
    }
    input->tail = blank_tail_size((String){input->text.data, input->text.size});
    return buffer_terminate(&input->text);
}

static Status row_too_long(size_t line) {
    return invalid_input("line %zu: the row is longer than %zu MiB; is a quote never closed?", line,
                         LONGEST_ROW / MIB);
}

/* A model's `encoding` is for its CSV files, and not for those that show themselves to be UTF-8. */
static bool shows_utf8(TableInput *input) {
    String text = {input->text.data, input->text.size};
    Scanner json = json_scanner(&input->text, 1);
    size_t cut_off = input->has_ended ? 0 : 3;
    return byte_order_mark_size(text) ||
           (json_take(&json, '{') && *json.at && utf8_valid_prefix(text) + cut_off >= text.size);
}

/* Reads to the end of the lines that begin in the sample. */
static Status read_sample(TableInput *input, const char *encoding) {
    Buffer *text = &input->text;
    TRY(read_more(input, 2 * HEAD_SAMPLE));
    TRY(transcoder_open(&input->transcoder, shows_utf8(input) ? NULL : encoding));
    if (input->transcoder.converter) {
        input->raw = *text;
        *text = (Buffer){0};
        TRY(read_more(input, 0));
    }
    while (!input->has_ended && text->size <= HEAD_SAMPLE + LONGEST_ROW &&
           (text->size < 2 * HEAD_SAMPLE ||
            HEAD_SAMPLE + strcspn(text->data + HEAD_SAMPLE, "\r\n") + 1 >= text->size))
        TRY(read_more(input, HEAD_SAMPLE));
    return strcspn(text->data, "\r\n") < LONGEST_ROW ? OK : row_too_long(1);
}

Status input_read_head(TableInput *input, const FeatureSet *model, int max_nesting) {
    if (input->listing.size) { /* the settings are for users' tables */
        FeatureSet *own;
        TRY(ARENA_COPY(&input->arena, own, model, 1));
        *own = (FeatureSet){.ports = model->ports, .port_count = model->port_count, .is_for_pipeline = true};
        TRY(features_make(own, NULL, 0, &input->arena));
        model = own;
    }
    TRY(read_sample(input, model->encoding));
    String text = {input->text.data, input->text.size};
    Scanner json = json_scanner(&input->text, 1);
    bool may_be_json = !has_extension(input->name, "csv") && !has_extension(input->name, "tsv");
    bool is_lines = may_be_json && (json_peek(&json) == '{' || has_extension(input->name, "jsonl"));
    if (may_be_json && json_take(&json, '[') && strchr("[{]", json_peek(&json)))
        return invalid_input(
            "this is one JSON array, but rows are read from CSV or JSON Lines, which pandas writes "
            "with to_json(orient=\"records\", lines=True)");
    TRY(is_lines ? lines_read_head(text, model, max_nesting, &input->arena, &input->head)
                 : csv_read_head(text, model, &input->arena, &input->head));
    input->used = input->offset = input->head.start;
    input->line = input->head.first_line;
    input->to = SIZE_MAX;
    if (input->transcoder.converter && !byte_order_mark_size(text))
        buffer_text(&input->preamble, "\uFEFF");
    buffer_append(&input->preamble, text.data, input->head.start);
    return buffer_check(&input->preamble);
}

/* A row belongs to the share in which it begins. The last share is open, as converted text may be longer. */
Status input_take_part(TableInput *input, size_t part, size_t parts) {
    if (!input->size)
        return invalid_input("--part needs a file, whose size is known");
    input->from = input->size / parts * part;
    input->to = part + 1 < parts ? input->size / parts * (part + 1) : SIZE_MAX;
    return OK;
}

/* Of the rows that are known to be complete, and to be the table's last or not, those that begin before
 * `limit`. */
static RowSlice cut_slice(TableInput *input, size_t most_rows, size_t limit) {
    String rest = {input->text.data + input->used, input->text.size - input->used};
    RowSlice slice = {{rest.data, 0}, input->line};
    while (rest.size && slice.rows < most_rows && slice.text.size < SLICE_BYTES &&
           input->offset + slice.text.size < limit) {
        size_t line = input->line, before = rest.size;
        frame_skip_row(&input->head, &rest, &line);
        bool is_known = input->has_ended || rest.size > (input->tail < LONG_TAIL ? input->tail : 0);
        if (!is_known || before - rest.size > LONGEST_ROW)
            break;
        slice.text.size = rest.data - slice.text.data;
        slice.rows++;
        input->line = line;
    }
    input->used += slice.text.size;
    input->offset += slice.text.size;
    slice.is_last = input->text.size - input->used <= input->tail;
    return slice;
}

Status input_next(TableInput *input, size_t most_rows, RowSlice *slice) {
    for (;;) {
        bool is_wanted = input->offset >= input->from;
        *slice = is_wanted ? cut_slice(input, most_rows, input->to) : cut_slice(input, SIZE_MAX, input->from);
        if (slice->rows && !is_wanted)
            continue;
        size_t unread = input->text.size - input->used;
        if (slice->rows || (input->has_ended && !unread) || input->offset >= input->to)
            return OK;
        if (input->has_ended || unread > LONGEST_ROW + LONG_TAIL)
            return row_too_long(input->line);
        TRY(read_more(input, larger(SLICE_BYTES, smaller(unread, MIB))));
    }
}

void input_close(TableInput *input) {
    if (input->stream && input->stream != stdin)
        fclose(input->stream);
    transcoder_close(&input->transcoder);
    buffer_free(&input->listing);
    buffer_free(&input->raw);
    buffer_free(&input->text);
    buffer_free(&input->preamble);
    arena_free(&input->arena);
}
