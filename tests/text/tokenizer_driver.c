/* Puts all of tokenizer.h within reach of the Python tests: tokenizer_driver FILE [threads|faults|time]
 * <REQUESTS
 *
 * REQUESTS is a JSON array, and a line of JSON answers each. `threads` answers them all on each of several
 * threads. `faults` does so once for each allocation, which it fails. For `time` a request is an array of
 * texts, and the lines are the CPU seconds of loading and of each request. */
#include "engine/json/text.h"
#include "engine/json/tree.h"
#include "engine/text/tokenizer/tokenizer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { THREAD_COUNT = 4, MOST_RANGES = 64 };

typedef struct {
    const Tokenizer *tokenizer;
    const Json *requests;
    Buffer out;
    Arena arena;
    int64_t checkpoints, stop_at;
} DriverRun;

static Status count_checkpoint(void *argument) {
    DriverRun *run = argument;
    return ++run->checkpoints == run->stop_at ? invalid_input("stopped") : OK;
}

static bool asks(const Json *request, const char *key) {
    return json_bool_or(json_get(request, key), false);
}

static void write_encoding(Buffer *out, const Encoding *encoding) {
    buffer_format(out, "\"cut\":%zu,\"tokens\":[", encoding->cut);
    for (size_t i = 0; i < encoding->count; i++) {
        buffer_format(out, "%s[%d,%d,%d", i ? "," : "", encoding->ids[i], encoding->type_ids[i],
                      encoding->is_framing[i]);
        const TokenPlace *place = encoding->places ? &encoding->places[i] : NULL;
        if (place)
            buffer_format(out, ",%u,%u,%d,%d", place->start, place->end, place->word, place->text);
        buffer_char(out, ']');
    }
    buffer_char(out, ']');
}

static Status answer_encode(DriverRun *run, const Json *request, onnxd_budget *budget) {
    const Json *pair = json_get(request, "pair"), *users = json_get(request, "user_ranges");
    TextRange ranges[MOST_RANGES];
    EncodeOptions options = {budget,
                             {count_checkpoint, run},
                             asks(request, "no_framing"),
                             asks(request, "places"),
                             json_integer_or(json_get(request, "max_tokens"), 0),
                             asks(request, "cut_left"),
                             asks(request, "count_cut"),
                             ranges,
                             MIN(json_count(users), MOST_RANGES)};
    for (size_t i = 0; i < options.user_range_count; i++)
        ranges[i] = (TextRange){users->items[i].items[0].integer, users->items[i].items[1].integer};
    const String text = json_get(request, "text")->string;
    Encoding encoding;
    TRY(pair ? tokenizer_encode_pair(run->tokenizer, text, pair->string, &options, &encoding)
             : tokenizer_encode(run->tokenizer, text, &options, &encoding));
    if (asks(request, "count_only"))
        buffer_format(&run->out, "\"count\":%zu", encoding.count);
    else
        write_encoding(&run->out, &encoding);
    encoding_free(&encoding);
    return OK;
}

static void write_bytes(Buffer *out, const char *before, String bytes) {
    buffer_text(out, before);
    json_write_base64(out, bytes);
}

static Status answer_decode(DriverRun *run, const Json *request) {
    const Json *list = json_get(request, "ids");
    const DecodeOptions options = {.skip_special = asks(request, "skip_special"),
                                   .continues_text = asks(request, "continues")};
    int32_t *ids;
    TRY(ARENA_NEW(&run->arena, ids, list->count));
    for (size_t i = 0; i < list->count; i++)
        ids[i] = (int32_t)list->items[i].integer;
    DecodeStream *stream;
    TRY(decode_stream_new(run->tokenizer, &options, NULL, &stream));
    Buffer text = {0};
    Status error = tokenizer_decode(run->tokenizer, ids, list->count, &options, &text);
    write_bytes(&run->out, "\"text\":", (String){text.data, text.size});
    for (size_t i = 0; i <= list->count && !error; i++) {
        text.size = 0;
        error =
            i < list->count ? decode_stream_push(stream, ids[i], &text) : decode_stream_finish(stream, &text);
        write_bytes(&run->out, i ? "," : ",\"pieces\":[", (String){text.data, text.size});
    }
    buffer_char(&run->out, ']');
    buffer_free(&text);
    decode_stream_free(stream);
    return error;
}

static Status answer_vocabulary(DriverRun *run, const Json *ids) {
    const Tokenizer *tokenizer = run->tokenizer;
    const String *bytes;
    TRY(tokenizer_token_bytes(tokenizer, &run->arena, &bytes));
    buffer_format(&run->out, "\"size\":%zu,\"resident\":%zu,\"entries\":[",
                  tokenizer_vocabulary_size(tokenizer), tokenizer_resident_bytes(tokenizer));
    for (size_t i = 0; i < ids->count; i++) {
        const int32_t id = (int32_t)ids->items[i].integer;
        const String token = tokenizer_token(tokenizer, id);
        buffer_format(&run->out, "%s[%d,%d,", i ? "," : "", tokenizer_id(tokenizer, token),
                      tokenizer_is_special(tokenizer, id));
        json_write_string(&run->out, token);
        write_bytes(&run->out, ",", bytes[id]);
        buffer_char(&run->out, ']');
    }
    buffer_char(&run->out, ']');
    return OK;
}

static Status answer_request(DriverRun *run, const Json *request) {
    if (json_get(request, "ids"))
        return answer_decode(run, request);
    if (json_get(request, "vocabulary"))
        return answer_vocabulary(run, json_get(request, "vocabulary"));
    onnxd_budget *budget = NULL;
    if (json_get(request, "budget"))
        TRY(onnxd_budget_new(json_get(request, "budget")->integer, NULL, &budget));
    Status error = answer_encode(run, request, budget);
    onnxd_budget_release(budget);
    return error;
}

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void *answer_all(void *argument) {
    DriverRun *run = argument;
    for (size_t i = 0; i < run->requests->count; i++) {
        const size_t start = run->out.size;
        run->checkpoints = 0;
        run->stop_at = json_integer_or(json_get(&run->requests->items[i], "stop_at"), 0);
        buffer_char(&run->out, '{');
        Status error = answer_request(run, &run->requests->items[i]);
        if (error) {
            run->out.size = start;
            buffer_text(&run->out, "{\"error\":");
            json_write_string(&run->out, string_of(onnxd_error_message(error)));
            onnxd_error_free(error);
        }
        buffer_format(&run->out, ",\"checkpoints\":%lld}\n", (long long)run->checkpoints);
    }
    return NULL;
}

static void end_run(DriverRun *run, bool prints) {
    if (prints && run->out.size)
        fwrite(run->out.data, 1, run->out.size, stdout);
    onnxd_error_free(buffer_check(&run->out));
    buffer_free(&run->out);
    arena_free(&run->arena);
}

static bool fails_now(void *countdown) {
    return (*(long *)countdown)-- == 0;
}

static Status fail_each_allocation(const char *path, const Json *requests) {
    const size_t live = onnxd_memory_usage().live_bytes;
    for (long spared = 0, countdown = -1; countdown < 0; spared++) {
        countdown = spared;
        onnxd_memory_inject_failure(fails_now, &countdown);
        Tokenizer *tokenizer;
        onnxd_error_free(tokenizer_read(path, NULL, &tokenizer));
        DriverRun run = {tokenizer, requests};
        if (tokenizer)
            answer_all(&run);
        onnxd_memory_inject_failure(NULL, NULL);
        end_run(&run, tokenizer && !run.out.error);
        tokenizer_free(tokenizer);
        if (onnxd_memory_usage().live_bytes != live)
            return internal_error("memory is lost when allocation %ld fails", spared);
    }
    return OK;
}

static Status time_requests(DriverRun *run, double started) {
    printf("%.9f\n", cpu_seconds() - started);
    for (size_t i = 0; i < run->requests->count; i++) {
        const Json *texts = &run->requests->items[i];
        started = cpu_seconds();
        for (size_t t = 0; t < texts->count; t++) {
            Encoding encoding;
            TRY(tokenizer_encode(run->tokenizer, texts->items[t].string, &(EncodeOptions){0}, &encoding));
            encoding_free(&encoding);
        }
        printf("%.9f\n", cpu_seconds() - started);
    }
    return OK;
}

static void answer_on_threads(const Tokenizer *tokenizer, const Json *requests, int count) {
    DriverRun runs[THREAD_COUNT];
    pthread_t threads[THREAD_COUNT];
    for (int i = 0; i < count; i++) {
        runs[i] = (DriverRun){tokenizer, requests};
        if (pthread_create(&threads[i], NULL, answer_all, &runs[i]) != 0)
            abort();
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        end_run(&runs[i], true);
    }
}

static Status drive(const char *path, const char *mode, Buffer *input, Arena *arena) {
    const Json *requests;
    char chunk[BUFSIZ];
    while (!feof(stdin) && !ferror(stdin))
        buffer_append(input, chunk, fread(chunk, 1, sizeof chunk, stdin));
    TRY(buffer_check(input));
    TRY(json_parse((String){input->data, input->size}, arena, &requests));
    if (strcmp(mode, "faults") == 0)
        return fail_each_allocation(path, requests);
    const double started = cpu_seconds();
    Tokenizer *tokenizer;
    TRY(tokenizer_read(path, NULL, &tokenizer));
    Status error = OK;
    if (strcmp(mode, "time") == 0)
        error = time_requests(&(DriverRun){tokenizer, requests}, started);
    else
        answer_on_threads(tokenizer, requests, strcmp(mode, "threads") == 0 ? THREAD_COUNT : 1);
    tokenizer_free(tokenizer);
    return error;
}

int main(int argc, char **argv) {
    Buffer input = {0};
    Arena arena = {0};
    Status error = drive(argv[1], argc > 2 ? argv[2] : "", &input, &arena);
    const int status = error ? EXIT_FAILURE : EXIT_SUCCESS;
    if (error)
        fprintf(stderr, "%s\n", onnxd_error_message(error));
    onnxd_error_free(error);
    buffer_free(&input);
    arena_free(&arena);
    return status;
}
