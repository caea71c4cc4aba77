/* onnxd score: a file of rows through a model, to a file of the same rows with their results.
 *
 * This thread cuts the input into chunks and writes their replies in order. A fixed number of chunks is in
 * flight, which keeps the workers busy and bounds the memory. */
#include "server/base/values.h"
#include "server/base/words.h"
#include "server/commands/commands.h"
#include "server/commands/local.h"
#include "server/commands/score/chunk.h"
#include "server/commands/score/whole_file.h"
#include "server/tasks/pipelines/pipelines.h"

#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_CHUNK_ROWS = 2048,
    MOST_CHUNK_TEXTS = 256,
    MOST_CHUNK_PHOTOS = 4,
    MOST_REASONS_SHOWN = 100,
    CHUNKS_PER_FLUSH = 32,
    BAR_WIDTH = 30,
    REDRAW_MS = 100
};

typedef struct {
    const Settings *settings;
    LocalService local;
    bool takes_photos;
    TableInput input;
    OutputForm form;
    WholeFile output, rejects;
    Buffer header; /* that was written */
    size_t scored, rejected, empty_rows;

    ScoreChunk *chunks; /* a ring */
    size_t chunk_count, started, finished;

    bool has_terminal;
    int64_t begun, drawn;
} Scoring;

/* ---- The command line ---- */

static bool read_part(const char *text, size_t *part, size_t *parts) {
    size_t size = strcspn(text, "/");
    int64_t first = digits_read((String){text, size}),
            second = text[size] ? digits_read(string_of(text + size + 1)) : -1;
    *part = first;
    *parts = second;
    return first >= 0 && first < second;
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    if (!a || !b)
        return false;
    if (stat(a, &first) == 0 && stat(b, &second) == 0)
        return (S_ISREG(first.st_mode) || S_ISFIFO(first.st_mode)) && first.st_dev == second.st_dev &&
               first.st_ino == second.st_ino;
    return strcmp(basename(a), basename(b)) == 0 && stat(path_folder(a).text, &first) == 0 &&
           stat(path_folder(b).text, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool names_other_format(const char *path) {
    static const char *const extensions[] = {"xlsx",  "xls", "ods", "parquet", "feather",
                                             "arrow", "gz",  "zip", "zst",     "onnx"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (has_extension(path, extensions[i]))
            return true;
    return false;
}

static const char *or_standard(const char *path, const char *standard) {
    return path && strcmp(path, "-") == 0 ? standard : path;
}

const char *score_misuse(const Settings *settings) {
    if (settings->arguments.count != 2 || !settings->output)
        return "name a model, an input (- for stdin) and --output (- for stdout)";
    if (settings->part && !read_part(settings->part, &(size_t){0}, &(size_t){0}))
        return "--part is K/N, where K counts from 0 to N - 1";
    if (names_other_format(settings->output))
        return "--output is written as plain .csv, .tsv or .jsonl";
    const char *files[] = {
        settings->arguments.items[0], or_standard(settings->arguments.items[1], "/dev/stdin"),
        or_standard(settings->output, "/dev/stdout"), or_standard(settings->rejects, "/dev/stdout")};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        for (size_t j = 0; j < i; j++)
            if (is_same_file(files[i], files[j]))
                return "the model, the input, --output and --rejects must be different files";
    return NULL;
}

/* ---- Progress ---- */

static void clear_progress(Scoring *scoring) {
    if (scoring->drawn)
        fputs("\r\033[K", stderr);
    scoring->drawn = 0;
}

static void draw_progress(Scoring *scoring) {
    const TableInput *input = &scoring->input;
    int64_t now = onnxd_now();
    if (!scoring->has_terminal || now - scoring->drawn < REDRAW_MS * NS_PER_MS)
        return;
    clear_progress(scoring);
    scoring->drawn = now;
    size_t total = smaller(input->to, input->size) - input->from;
    if (total) {
        size_t done = smaller(input->offset - input->from, total);
        char bar[BAR_WIDTH + 1] = {0};
        memset(bar, '#', done * BAR_WIDTH / total);
        fprintf(stderr, "[%-*s] %3zu%%  ", BAR_WIDTH, bar, done * 100 / total);
    }
    fprintf(stderr, "%zu rows, %.0f a second", scoring->scored,
            (double)scoring->scored * 1e9 / (double)(now - scoring->begun + 1));
}

/* ---- Chunks ---- */

static Status start_chunk(Scoring *scoring, ScoreChunk *chunk, const RowSlice *slice) {
    TRY(chunk_fill(chunk, &scoring->form, slice) ?: local_job(&scoring->local, &chunk_route, &chunk->job));
    chunk->job->notes = chunk;
    job_start(chunk->job);
    return OK;
}

static Status write_rejects(Scoring *scoring, const ScoreChunk *chunk) {
    for (size_t at = 0; at < chunk->reasons.size; at += strlen(chunk->reasons.data + at) + 1) {
        if (scoring->rejected++ >= MOST_REASONS_SHOWN)
            continue;
        clear_progress(scoring);
        print_message("onnxd: set aside ", chunk->reasons.data + at);
    }
    return whole_file_write(&scoring->rejects, &chunk->rejected);
}

static Status write_header(Scoring *scoring, const ScoreChunk *chunk) {
    const Buffer *header = &chunk->header;
    if (!header->size || string_equal((String){header->data, header->size},
                                      (String){scoring->header.data, scoring->header.size}))
        return OK;
    if (scoring->header.size)
        return invalid_input("from line %zu on, the model gives other columns than before", chunk->line);
    buffer_append(&scoring->header, header->data, header->size);
    return buffer_check(&scoring->header) ?: whole_file_write(&scoring->output, header);
}

static Status finish_chunk(Scoring *scoring, ScoreChunk *chunk);

/* A run does not say which row it failed on, so each half is tried by itself. */
static Status score_in_halves(Scoring *scoring, const ScoreChunk *whole) {
    RowSlice second = {{whole->text.data, whole->text.size}, whole->line, whole->rows, whole->is_last};
    RowSlice first = {second.text, second.line};
    for (; first.rows < second.rows; first.rows++, second.rows--)
        frame_skip_row(&scoring->input.head, &second.text, &second.line);
    first.text.size -= second.text.size;
    first.is_last = second.is_last && blank_tail_size(second.text) == second.text.size;
    ScoreChunk half = {0};
    Status error = start_chunk(scoring, &half, &first) ?: finish_chunk(scoring, &half)
                   ?: start_chunk(scoring, &half, &second) ?: finish_chunk(scoring, &half);
    chunk_free(&half);
    return error;
}

static Status blame_rows(Scoring *scoring, ScoreChunk *chunk, Status error) {
    onnxd_code code = onnxd_error_code(error);
    if (!chunk->was_read ||
        (code != ONNXD_INVALID_INPUT && code != ONNXD_TOO_LARGE && code != ONNXD_UNSUPPORTED))
        return error;
    if (chunk->rows > 1) {
        onnxd_error_free(error);
        return score_in_halves(scoring, chunk);
    }
    String row = {chunk->text.data, strcspn(chunk->text.data, "\r\n")};
    error = scoring->takes_photos ? onnxd_error_wrap(error, "%.*s", STRING_ARGS(row))
                                  : onnxd_error_wrap(error, "line %zu", chunk->line);
    if (!scoring->form.sets_aside)
        return error;
    return chunk_reject(chunk, (String){chunk->text.data, chunk->text.size}, error)
               ?: write_rejects(scoring, chunk);
}

static Status finish_chunk(Scoring *scoring, ScoreChunk *chunk) {
    Job *job = chunk->job;
    local_await(job);
    bool has_failed = job->failure.error;
    Status error =
        (has_failed ? OK : write_header(scoring, chunk)) ?: local_collect(job, scoring->output.stream);
    job_release(job);
    chunk->job = NULL;
    if (error)
        return has_failed ? blame_rows(scoring, chunk, error) : error;
    scoring->scored += chunk->intake.rows.count;
    scoring->empty_rows += chunk->intake.empty_rows;
    return write_rejects(scoring, chunk);
}

/* A model that was exported for one row at a time gets one. */
static size_t rows_per_chunk(const Scoring *scoring) {
    const FeatureSet *features = scoring->input.head.features;
    if (features->is_for_pipeline)
        return scoring->takes_photos ? MOST_CHUNK_PHOTOS : MOST_CHUNK_TEXTS;
    for (const onnxd_port *port = features->ports; port < features->ports + features->port_count; port++)
        if (port_is_required(port) && port->rank > 0 && port->dims[0] > 0)
            return port->dims[0];
    return MOST_CHUNK_ROWS;
}

static Status score_rows(Scoring *scoring) {
    size_t most_rows = rows_per_chunk(scoring);
    for (RowSlice slice = {.rows = 1}; slice.rows || scoring->finished < scoring->started;) {
        if (slice.rows && scoring->started - scoring->finished < scoring->chunk_count) {
            TRY(input_next(&scoring->input, most_rows, &slice));
            if (slice.rows)
                TRY(start_chunk(scoring, &scoring->chunks[scoring->started++ % scoring->chunk_count],
                                &slice));
            continue;
        }
        TRY(finish_chunk(scoring, &scoring->chunks[scoring->finished++ % scoring->chunk_count]));
        if (scoring->finished % CHUNKS_PER_FLUSH == 0)
            whole_file_hasten(&scoring->output);
        draw_progress(scoring);
    }
    return OK;
}

/* ---- The whole ---- */

static Status read_head(Scoring *scoring, const FeatureSet *model) {
    const Settings *settings = scoring->settings;
    TableInput *input = &scoring->input;
    size_t part, parts;
    TRY(input_read_head(input, model, (int)settings->max_nesting));
    if (settings->part && read_part(settings->part, &part, &parts))
        TRY(input_take_part(input, part, parts));
    TRY(output_form_make(&input->head, settings->output, &input->arena, &scoring->form));
    scoring->form.sets_aside = settings->rejects;
    scoring->chunk_count = 4 * (size_t)scoring->local.service.threads;
    return ARENA_NEW(&input->arena, scoring->chunks, scoring->chunk_count);
}

/* The rejected rows appear first, so that no output is ever without them. */
static Status commit(Scoring *scoring) {
    const char *rejects = scoring->settings->rejects;
    TRY(whole_file_flush(&scoring->output));
    if (rejects)
        TRY(whole_file_commit(&scoring->rejects));
    if (scoring->rejected && !scoring->scored)
        return invalid_input("no row could be scored; all %zu are in %s", scoring->rejected, rejects);
    if (!scoring->scored)
        TRY(output_form_write_header(&scoring->form, NULL, 0, &scoring->header)
                ?: whole_file_write(&scoring->output, &scoring->header));
    TRY(whole_file_commit(&scoring->output));
    if (scoring->empty_rows)
        fprintf(stderr, "onnxd: passed over %zu row%s of only empty cells\n", scoring->empty_rows,
                scoring->empty_rows == 1 ? "" : "s");
    if (rejects)
        fprintf(stderr, "onnxd: scored %zu rows, and set aside %zu in %s\n", scoring->scored,
                scoring->rejected, rejects);
    else if (scoring->has_terminal)
        fprintf(stderr, "onnxd: scored %zu rows in %.1f s\n", scoring->scored,
                (double)(onnxd_now() - scoring->begun) / 1e9);
    return OK;
}

static Status about_input(const Scoring *scoring, Status error) {
    const char *name = scoring->input.name;
    if (!error || onnxd_error_code(error) == ONNXD_IO)
        return error;
    return onnxd_error_wrap(error, "%s%s", name, has_extension(name, "json") ? ", read as JSON Lines" : "");
}

static Status score(Scoring *scoring) {
    const Settings *settings = scoring->settings;
    TRY(local_open(&scoring->local, settings, settings->arguments.items[0]));
    const Instance *instance = scoring->local.version->instance;
    const FeatureSet *model = instance->features;
    scoring->takes_photos = task_takes_photos(instance->task);
    if (model->is_for_pipeline || (model->obstacle && instance->task_problem))
        TRY(pipeline_check(instance, NULL));
    if (!scoring->takes_photos && is_folder(settings->arguments.items[1]))
        return invalid_input("%s is a folder, but the model does not take photos",
                             settings->arguments.items[1]);
    if (model->obstacle)
        return invalid_input("%s", model->obstacle);
    TRY(input_open(&scoring->input, settings->arguments.items[1])
            ?: about_input(scoring, read_head(scoring, model)));
    TRY(whole_file_open(&scoring->output, settings->output));
    if (settings->rejects)
        TRY(whole_file_open(&scoring->rejects, settings->rejects)
                ?: whole_file_write(&scoring->rejects, &scoring->input.preamble));
    scoring->has_terminal = isatty(STDERR_FILENO) && !isatty(fileno(scoring->output.stream));
    scoring->begun = onnxd_now();
    Status error = about_input(scoring, score_rows(scoring));
    clear_progress(scoring);
    return error ?: commit(scoring);
}

Status score_command(const Settings *settings) {
    Scoring scoring = {settings};
    Status error = score(&scoring);
    for (size_t i = 0; scoring.chunks && i < scoring.chunk_count; i++)
        job_release(scoring.chunks[i].job);
    local_close(&scoring.local); /* which waits for the jobs that still read their chunks */
    for (size_t i = 0; scoring.chunks && i < scoring.chunk_count; i++)
        chunk_free(&scoring.chunks[i]);
    whole_file_close(&scoring.rejects);
    whole_file_close(&scoring.output);
    input_close(&scoring.input);
    buffer_free(&scoring.header);
    return error;
}
