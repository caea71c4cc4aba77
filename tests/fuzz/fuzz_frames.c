/* Tables as request bodies: CSV, JSON Lines and pandas' forms. The limits are those of support/echo.c: 256
 * KiB of memory for a request, or 2 KiB. */
#include "server/protocols/frames/csv.h"
#include "server/protocols/frames/frames.h"
#include "server/protocols/frames/writer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/echo.h"

enum { HAS_NAMES = 4, IN_ORDER = 8, WANTS_CSV = 16, IS_UTF16 = 32, DECIMAL_COMMA = 64 };

static Status decode(Job *job) {
    Status error = OK;
    if (!frames_take_over(job, &error))
        return invalid_input("not a table");
    return error ?: job->task == &tensors_task ? OK : invalid_input("no rows");
}

static Status encode(Job *job) {
    return job->protocol->event(job);
}

static const Protocol protocol = {.decode = decode, .event = encode};

static void check_request(Echo *echo) {
    Arena arena = {0};
    FeatureSet features = {.ports = echo->signature.inputs,
                           .port_count = echo->signature.input_count,
                           .has_own_names = echo->options & HAS_NAMES,
                           .in_order = echo->options & IN_ORDER,
                           .mark = echo->options & DECIMAL_COMMA ? MARK_COMMA : MARK_UNKNOWN};
    const String names[] = {string_of("a"), string_of("b c")};
    if (!is_accepted(features_make(&features, features.has_own_names ? names : NULL,
                                   features.has_own_names ? COUNT_OF(names) : 0, &arena)))
        features.obstacle = "no tables";
    Instance instance = {.features = &features};
    Job *job = echo_job(echo, echo->body);
    job->target.instance = &instance;
    job->body_arena.budget = job->budget;
    header_list_add(&job->headers, "Accept", echo->options & WANTS_CSV ? "text/csv" : "*/*");
    header_list_add(&job->headers, "Content-Type",
                    echo->options & IS_UTF16 ? "text/plain; charset=utf-16le" : "");
    echo_answer(echo, job, &protocol);
    echo_job_free(job);
    arena_free(&arena);
}

/* Whatever is written as a cell reads back as one, and the same but for the apostrophe before a formula. */
static void check_written_cell(String text, char separator, Arena *arena) {
    Buffer written = {0};
    FrameRow row;
    csv_write_text(&written, (CsvStyle){separator}, text);
    REQUIRE(!buffer_terminate(&written));
    CsvReader reader = {written.data, written.data + written.size, 1, separator, .arena = arena};
    REQUIRE(!csv_read_row(&reader, &row) && !reader.flaw && row.count == 1 && reader.at == reader.end);
    String read = row.cells[0].text;
    size_t added = read.size > text.size && *read.data == '\'';
    REQUIRE(string_equal((String){read.data + added, read.size - added}, text));
    buffer_free(&reader.cells);
    buffer_free(&written);
}

/* `onnxd score` cuts a file where it skips to, and relies on the readers to end their rows there too. */
static void check_rows(String body, char separator) {
    Buffer text = {0};
    Arena arena = {0};
    buffer_append(&text, body.data, body.size);
    REQUIRE(!buffer_terminate(&text));
    CsvReader reader = {text.data, text.data + text.size, 1, separator, .arena = &arena}, skipper = reader;
    for (FrameRow row; reader.at < reader.end;) {
        REQUIRE(!csv_read_row(&reader, &row));
        csv_skip_row(&skipper);
        REQUIRE(skipper.at == reader.at && skipper.line == reader.line);
        if (is_accepted(check_encoding(row.cells[0].text)))
            check_written_cell(row.cells[0].text, separator ?: ',', &arena);
    }
    buffer_free(&reader.cells);
    buffer_free(&text);
    arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Echo echo;
    if (!echo_open(&echo, data, size))
        return 0;
    check_request(&echo);
    check_rows(echo.body, ",;\t"[data[0] % 4]);
    echo_close(&echo);
    return 0;
}
