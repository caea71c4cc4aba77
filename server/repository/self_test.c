#include "server/repository/self_test.h"
#include "server/base/clock.h"
#include "server/base/files.h"
#include "server/repository/data_set.h"

#include <dirent.h>
#include <fnmatch.h>
#include <math.h>

static const double default_tolerance = 1e-3, narrow_float_tolerance = 2e-2, least_allowance = 1e-6;

/* A complex tensor counts as twice as many real numbers. */
typedef struct {
    onnxd_dtype dtype;
    const char *data;
    size_t count;
} Numbers;

static Numbers numbers_of(const onnxd_value *tensor) {
    Numbers numbers = {onnxd_tensor_dtype(tensor), onnxd_tensor_data(tensor), onnxd_tensor_count(tensor)};
    if (numbers.dtype == ONNXD_COMPLEX64 || numbers.dtype == ONNXD_COMPLEX128)
        return (Numbers){numbers.dtype == ONNXD_COMPLEX64 ? ONNXD_FLOAT : ONNXD_DOUBLE, numbers.data,
                         2 * numbers.count};
    return numbers;
}

static double number_at(Numbers numbers, size_t index) {
    double value;
    onnxd_convert(numbers.dtype, numbers.data + index * dtype_size(numbers.dtype), ONNXD_DOUBLE, &value, 1);
    return value;
}

static Status compare_numbers(Numbers actual, Numbers expected, double tolerance) {
    const onnxd_dtype_info *info = onnxd_dtype_describe(expected.dtype);
    double largest = 0;
    for (size_t i = 0; i < expected.count; i++)
        if (isfinite(number_at(expected, i)))
            largest = fmax(largest, fabs(number_at(expected, i)));
    if (tolerance == 0)
        tolerance = info->size < 4 ? narrow_float_tolerance : default_tolerance;
    for (size_t i = 0; i < expected.count; i++) {
        double a = number_at(actual, i), e = number_at(expected, i);
        bool close = fabs(a - e) <= tolerance * largest + least_allowance || (isnan(a) && isnan(e));
        if (!(info->is_float && close) &&
            memcmp(actual.data + i * info->size, expected.data + i * info->size, info->size) != 0)
            return invalid_input("element %zu is %.9g, expected %.9g", i, a, e);
    }
    return NULL;
}

static Status compare_tensors(const onnxd_value *actual, const onnxd_value *expected, double tolerance) {
    onnxd_dtype dtype = onnxd_tensor_dtype(expected);
    int rank = onnxd_tensor_rank(expected);
    if (onnxd_tensor_dtype(actual) != dtype || onnxd_tensor_rank(actual) != rank ||
        (rank && memcmp(onnxd_tensor_dims(actual), onnxd_tensor_dims(expected), rank * sizeof(int64_t)) != 0))
        return invalid_input(
            "got %s %s, expected %s %s", onnxd_dtype_describe(onnxd_tensor_dtype(actual))->name,
            shape_text(onnxd_tensor_rank(actual), onnxd_tensor_dims(actual)).text,
            onnxd_dtype_describe(dtype)->name, shape_text(rank, onnxd_tensor_dims(expected)).text);
    if (dtype != ONNXD_STRING)
        return compare_numbers(numbers_of(actual), numbers_of(expected), tolerance);
    const String *a = onnxd_tensor_data(actual), *e = onnxd_tensor_data(expected);
    for (size_t i = 0; i < onnxd_tensor_count(expected); i++)
        if (a[i].size != e[i].size || (e[i].size && memcmp(a[i].data, e[i].data, e[i].size) != 0))
            return invalid_input("element %zu is '%.*s', expected '%.*s'", i, STRING_ARGS(a[i]),
                                 STRING_ARGS(e[i]));
    return NULL;
}

static Status compare(const onnxd_value *actual, const onnxd_value *expected, double tolerance) {
    if (onnxd_value_kind(actual) != onnxd_value_kind(expected))
        return invalid_input("it is another kind of value than expected");
    switch (onnxd_value_kind(expected)) {
    case ONNXD_NONE: return NULL;
    case ONNXD_TENSOR: return compare_tensors(actual, expected, tolerance);
    case ONNXD_MAP:
        TRY(compare_tensors(onnxd_map_keys(actual), onnxd_map_keys(expected), tolerance));
        return compare_tensors(onnxd_map_values(actual), onnxd_map_values(expected), tolerance);
    case ONNXD_SEQUENCE: break;
    }
    size_t length = onnxd_sequence_length(expected);
    if (onnxd_sequence_length(actual) != length)
        return invalid_input("got %zu items, expected %zu", onnxd_sequence_length(actual), length);
    for (size_t i = 0; i < length; i++)
        TRY(onnxd_error_wrap(
            compare(onnxd_sequence_item(actual, i), onnxd_sequence_item(expected, i), tolerance), "item %zu",
            i));
    return NULL;
}

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool ended;
    Status error;
} Ending;

static void note_ending(void *user, Status error) {
    Ending *ending = user;
    pthread_mutex_lock(&ending->lock);
    ending->ended = true;
    ending->error = error;
    pthread_cond_signal(&ending->wake);
    pthread_mutex_unlock(&ending->lock);
}

Status self_test_run(const SelfTest *test, const Values *inputs, Values *outputs) {
    enum { CHECK_MS = 50 };
    onnxd_run *run;
    onnxd_run_options options = {.inputs = inputs->items,
                                 .budget = test->budget,
                                 .deadline = test->timeout ? onnxd_now() + test->timeout : 0};
    TRY(onnxd_run_new(test->model, &options, &run));
    Ending ending = {PTHREAD_MUTEX_INITIALIZER};
    condition_init(&ending.wake);
    onnxd_run_submit(run, note_ending, &ending);
    pthread_mutex_lock(&ending.lock);
    while (!ending.ended) {
        if (*test->stop)
            onnxd_run_cancel(run);
        condition_wait_until(&ending.wake, &ending.lock, onnxd_now() + CHECK_MS * NS_PER_MS);
    }
    pthread_mutex_unlock(&ending.lock);
    pthread_cond_destroy(&ending.wake);
    pthread_mutex_destroy(&ending.lock);
    Status error =
        ending.error ?: values_from_run(run, onnxd_model_signature(test->model)->output_count, outputs);
    onnxd_run_free(run);
    return error;
}

static Status check_set(const SelfTest *test, const char *folder) {
    const onnxd_signature *signature = onnxd_model_signature(test->model);
    Values inputs = {0}, expected = {0}, actual = {0};
    Status error = data_set_read_inputs(folder, signature, &inputs)
                       ?: data_set_read_outputs(folder, signature, &expected);
    if (!error)
        error = self_test_run(test, &inputs, &actual);
    for (size_t i = 0; !error && i < expected.count; i++)
        if (expected.items[i])
            error = onnxd_error_wrap(compare(actual.items[i], expected.items[i], test->tolerance),
                                     "output '%s'", signature->outputs[i].name);
    values_free(&inputs);
    values_free(&expected);
    values_free(&actual);
    return error;
}

Status self_test(const SelfTest *test, const char *folder, size_t *set_count) {
    DIR *listing = opendir(folder);
    Status error = NULL;
    for (const struct dirent *entry; listing && !error && (entry = readdir(listing));) {
        Path set = path_format("%s/%s", folder, entry->d_name);
        if (fnmatch("test_data_set_*", entry->d_name, 0) != 0 || !is_folder(set.text))
            continue;
        error = onnxd_error_wrap(check_set(test, set.text), "it fails %s", entry->d_name);
        ++*set_count;
    }
    if (listing)
        closedir(listing);
    return error;
}
