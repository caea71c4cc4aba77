/* Fails the Nth allocation, for every N, through loading and running ONNX's test models. Each failure must be
 * an ordinary error that leaves no memory behind. */
#include "tests/unit/support.h"

#include <glob.h>
#include <stdio.h>

enum { MOST_INPUTS = 16, LARGEST_FILE = 1 << 16 };

static onnxd_engine *engine;
static size_t allocations, failing;

static bool is_failing(void *user) {
    (void)user;
    return ++allocations == failing;
}

static Status read_input(const char *model, size_t position, Type type, Value **value) {
    static char path[1024], bytes[LARGEST_FILE];
    snprintf(path, sizeof path, "%.*s/test_data_set_0/input_%zu.pb", (int)(strrchr(model, '/') - model),
             model, position);
    FILE *file = fopen(path, "rb");
    if (!file)
        return unsupported("no input");
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    if (size == sizeof bytes)
        return unsupported("too slow to repeat");
    onnxd_decoded decoded;
    TRY(onnxd_value_decode(NULL, type, bytes, size, &decoded));
    *value = decoded.value;
    return OK;
}

typedef struct {
    onnxd_model *model;
    Value *inputs[MOST_INPUTS];
    onnxd_run *run;
} Attempt;

static Status load_and_run(const char *path, Attempt *attempt) {
    TRY(onnxd_model_load(engine, path, &attempt->model));
    const onnxd_signature *signature = onnxd_model_signature(attempt->model);
    if (signature->input_count > MOST_INPUTS)
        return unsupported("too many inputs");
    for (size_t i = 0, position = 0; i < signature->input_count; i++)
        if (!signature->inputs[i].has_default)
            TRY(read_input(path, position++, signature->inputs[i].type, &attempt->inputs[i]));
    TRY(onnxd_run_new(attempt->model, &(onnxd_run_options){attempt->inputs}, &attempt->run));
    return onnxd_run_here(attempt->run);
}

/* With `nth` 0 nothing fails. */
static Status attempt_failing(const char *path, size_t nth) {
    const size_t live = onnxd_memory_usage().live_bytes;
    Attempt attempt = {0};
    allocations = 0;
    failing = nth;
    Status status = load_and_run(path, &attempt);
    onnxd_run_free(attempt.run);
    onnxd_model_release(attempt.model);
    for (size_t i = 0; i < MOST_INPUTS; i++)
        value_release(attempt.inputs[i]);
    if (onnxd_memory_usage().live_bytes != live)
        fail_msg("%s leaks when allocation %zu fails", path, nth);
    return status;
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    glob_t models;
    assert_int_equal(glob("/usr/share/libonnx-testdata/data/*/*/model.onnx", 0, NULL, &models), 0);
    assert_ok(onnxd_engine_new(&(onnxd_engine_options){.threads = 1}, &engine));
    onnxd_memory_inject_failure(is_failing, NULL);
    size_t tried = 0;
    for (size_t i = 0; i < models.gl_pathc; i++) {
        const char *path = models.gl_pathv[i];
        Status unusable = attempt_failing(path, 0);
        const size_t count = unusable ? 0 : allocations;
        tried += !unusable;
        onnxd_error_free(unusable);
        for (size_t nth = 1; nth <= count; nth++) {
            Status status = attempt_failing(path, nth);
            if (!status || onnxd_error_code(status) != ONNXD_NO_MEMORY)
                fail_msg("%s, allocation %zu: %s", path, nth,
                         status ? onnxd_error_message(status) : "no error");
            onnxd_error_free(status);
        }
    }
    assert_in_range(tried, 1000, models.gl_pathc);
    onnxd_memory_inject_failure(NULL, NULL);
    onnxd_engine_free(engine);
    globfree(&models);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
