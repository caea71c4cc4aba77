#include "tests/fuzz/support/echo.h"

#include "engine/json/text.h"
#include "server/base/status.h"
#include "server/tasks/rows/features.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>

#define SIZES(...)                                            \
    COUNT_OF(((int64_t[]){__VA_ARGS__})), (const int64_t[]) { \
        __VA_ARGS__                                           \
    }

/* A port without an element type gets the chosen one. */
static const onnxd_port signatures[][MOST_ECHO_PORTS] = {
    {{"x", {0}, -1}},
    {{"x", {0}, SIZES(-1, 2)}},
    {{"x", {0}, SIZES(-1, 1, 1)}},
    {{"x", {0}, SIZES(2, 3)}},
    {{"x", {0}, 0}},
    {{"x", {0}, SIZES(-1, -1, -1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)}},
    {{"x", {0}, SIZES(-1, 2)},
     {"s_bytes", {ONNXD_STRING}, SIZES(-1)},
     {"d", {ONNXD_INT64}, -1, .has_default = true},
     {"o", {.optional = true}, -1}},
    {{"x", {.sequence = true}, SIZES(2)}},
    {{"x", {.sequence = true, .optional = true}, -1}, {"d", {ONNXD_INT64}, -1}},
    {{"x", {.key = ONNXD_INT64}, -1}},
    {{"x", {.key = ONNXD_STRING}, -1}},
    {{"x", {.key = ONNXD_STRING, .sequence = true}, -1}},
    {{0}},
};

bool echo_open(Echo *echo, const uint8_t *data, size_t size) {
    if (size < ECHO_HEAD)
        return false;
    *echo = (Echo){.options = data[2],
                   .body = {(const char *)data + ECHO_HEAD, size - ECHO_HEAD},
                   .live_bytes = onnxd_memory_usage().live_bytes};
    size_t count = 0;
    memcpy(echo->ports, signatures[data[1] % COUNT_OF(signatures)], sizeof echo->ports);
    for (; count < MOST_ECHO_PORTS && echo->ports[count].name; count++)
        if (!echo->ports[count].type.dtype)
            echo->ports[count].type.dtype = data[0] % ONNXD_DTYPE_COUNT ?: ONNXD_FLOAT;
    echo->signature = (onnxd_signature){echo->ports, echo->ports, count, count};
    echo->limits = echo->options & ECHO_TIGHT_LIMITS ? (Limits){256, 4, 2} : (Limits){64 << 10, 64, 16};
    REQUIRE(!onnxd_budget_new(echo->options & ECHO_LITTLE_MEMORY ? 2048 : MIB / 4, NULL, &echo->budget));
    return true;
}

void echo_close(Echo *echo) {
    values_free(&echo->sent);
    REQUIRE(onnxd_budget_used(echo->budget) == 0);
    onnxd_budget_release(echo->budget);
    REQUIRE(onnxd_memory_usage().live_bytes == echo->live_bytes);
}

Job *echo_job(const Echo *echo, onnxd_string body) {
    static const FeatureSet no_columns = {.obstacle = "the model takes no table"};
    static Instance plain = {.features = &no_columns};
    Job *job = malloc(sizeof *job);
    REQUIRE(job);
    *job = (Job){.limits = &echo->limits, .signature = &echo->signature, .budget = echo->budget};
    job->target.instance = &plain;
    buffer_resize(&job->body, body.size + BUFFER_PADDING);
    buffer_append(&job->body, body.data, body.size);
    job->body.budget = job->reply.budget = echo->budget;
    return job;
}

void echo_job_free(Job *job) {
    if (job->task)
        job->task->release(job);
    buffer_free(&job->headers);
    buffer_free(&job->body);
    buffer_free(&job->reply);
    buffer_free(&job->sink.headers);
    arena_free(&job->body_arena);
    arena_free(&job->arena);
    free(job);
}

static Status decode_inputs(Job *job, const Protocol *protocol) {
    Status error = buffer_terminate(&job->body) ?: protocol->decode(job) ?: tensors_fit_inputs(job);
    buffer_free(&job->body);
    return error;
}

bool is_accepted(onnxd_error *error) {
    Failure failure = {0};
    if (succeeds(&failure, error))
        return true;
    REQUIRE(*onnxd_error_message(failure.error));
    REQUIRE(failure.status == STATUS_BAD_REQUEST || failure.status == STATUS_TOO_LARGE);
    onnxd_error_free(failure.error);
    return false;
}

/* A TensorProto states its own type, and it is the run that refuses a wrong one. */
static bool has_declared_types(const Job *job) {
    for (size_t i = 0; i < tensors_of(job)->inputs.count; i++) {
        const onnxd_value *input = tensors_of(job)->inputs.items[i];
        if (input && onnxd_value_kind(input) == ONNXD_TENSOR &&
            onnxd_tensor_dtype(input) != job->signature->inputs[i].type.dtype)
            return false;
    }
    return true;
}

static void copy_values(const Values *values, const bool *wanted, Values *copy) {
    REQUIRE(!values_new(values->count, copy));
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i] && (!wanted || wanted[i]))
            copy->items[i] = onnxd_value_retain(values->items[i]);
}

bool echo_answer(Echo *echo, Job *job, const Protocol *protocol) {
    if (!is_accepted(decode_inputs(job, protocol)) || !has_declared_types(job))
        return false;
    if (!tensors_of(job)->wanted)
        copy_values(&tensors_of(job)->inputs, NULL, &echo->sent);
    copy_values(&tensors_of(job)->inputs, tensors_of(job)->wanted, &tensors_of(job)->outputs);
    return is_accepted(protocol->event(job) ?: buffer_check(&job->reply));
}

static bool is_nan(onnxd_dtype dtype, const void *element) {
    double number;
    onnxd_convert(dtype, element, ONNXD_DOUBLE, &number, 1);
    return isnan(number);
}

/* JSON has only one NaN. */
static void require_same_numbers(onnxd_dtype dtype, const char *a, const char *b, size_t count) {
    if (dtype == ONNXD_COMPLEX64 || dtype == ONNXD_COMPLEX128) {
        dtype = dtype == ONNXD_COMPLEX64 ? ONNXD_FLOAT : ONNXD_DOUBLE;
        count *= 2;
    }
    for (size_t size = dtype_size(dtype), at = 0; at < count * size; at += size)
        REQUIRE(memcmp(a + at, b + at, size) == 0 || (is_nan(dtype, a + at) && is_nan(dtype, b + at)));
}

/* The key of a JSON object can only be text, so other bytes come back replaced. */
static void require_same_tensor(const onnxd_value *a, const onnxd_value *b, bool are_keys) {
    onnxd_dtype dtype = onnxd_tensor_dtype(a);
    REQUIRE(onnxd_tensor_dtype(b) == dtype && onnxd_tensor_rank(a) == onnxd_tensor_rank(b));
    for (int axis = 0; axis < onnxd_tensor_rank(a); axis++)
        REQUIRE(onnxd_tensor_dims(a)[axis] == onnxd_tensor_dims(b)[axis]);
    if (dtype != ONNXD_STRING) {
        require_same_numbers(dtype, onnxd_tensor_data(a), onnxd_tensor_data(b), onnxd_tensor_count(a));
        return;
    }
    const onnxd_string *x = onnxd_tensor_data(a), *y = onnxd_tensor_data(b);
    for (size_t i = 0; i < onnxd_tensor_count(a); i++)
        if (!are_keys || is_utf8(x[i]))
            REQUIRE(x[i].size == y[i].size && (!x[i].size || memcmp(x[i].data, y[i].data, x[i].size) == 0));
}

void require_same_value(const onnxd_value *a, const onnxd_value *b) {
    onnxd_kind kind = a ? onnxd_value_kind(a) : ONNXD_NONE;
    REQUIRE(kind == (b ? onnxd_value_kind(b) : ONNXD_NONE));
    if (kind == ONNXD_TENSOR) {
        require_same_tensor(a, b, false);
    } else if (kind == ONNXD_MAP) {
        require_same_tensor(onnxd_map_keys(a), onnxd_map_keys(b), true);
        require_same_tensor(onnxd_map_values(a), onnxd_map_values(b), false);
    } else if (kind == ONNXD_SEQUENCE) {
        REQUIRE(onnxd_sequence_length(a) == onnxd_sequence_length(b));
        for (size_t i = 0; i < onnxd_sequence_length(a); i++)
            require_same_value(onnxd_sequence_item(a, i), onnxd_sequence_item(b, i));
    }
}

void echo_require_same(const Echo *echo, const Buffer *request, const Protocol *protocol) {
    if (!echo->sent.count)
        return;
    Job *job = echo_job(echo, (onnxd_string){request->data, request->size});
    job->limits = &(Limits){SIZE_MAX, 2 * echo->limits.max_nesting + ONNXD_MAX_RANK, echo->limits.max_rank};
    job->budget = job->body.budget = NULL;
    header_list_add(&job->headers, "Content-Type",
                    "application/x-protobuf"); /* which decides only for an empty body */
    onnxd_error *error = decode_inputs(job, protocol);
    if (error)
        fprintf(stderr, "%s\n%.*s\n", onnxd_error_message(error), (int)request->size, request->data);
    REQUIRE(!error);
    for (size_t i = 0; i < echo->sent.count; i++)
        require_same_value(echo->sent.items[i], tensors_of(job)->inputs.items[i]);
    echo_job_free(job);
}
