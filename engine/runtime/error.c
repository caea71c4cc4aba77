/* Errors come from malloc, not the accounted allocator, so that a full budget can still be reported. */
#include "engine/runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct onnxd_error {
    onnxd_code code;
    char *message;
};

static onnxd_error no_memory = {ONNXD_NO_MEMORY, "out of memory"};

Status out_of_memory(void) {
    return &no_memory;
}

onnxd_error *onnxd_error_new(onnxd_code code, const char *format, ...) {
    onnxd_error *error = malloc(sizeof *error);
    if (!error)
        return &no_memory;
    error->code = code;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&error->message, format, arguments);
    va_end(arguments);
    if (length >= 0)
        return error;
    free(error);
    return &no_memory;
}

onnxd_error *onnxd_error_wrap(onnxd_error *error, const char *format, ...) {
    if (!error)
        return NULL;
    char *context;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&context, format, arguments);
    va_end(arguments);
    if (length < 0)
        return error;
    onnxd_error *wrapped = onnxd_error_new(error->code, "%s: %s", context, error->message);
    free(context);
    onnxd_error_free(error);
    return wrapped;
}

Status error_join(Status first, Status second) {
    if (!first || !second)
        return first ? first : second;
    Status joined = onnxd_error_new(first->code, "%s\n%s", first->message, second->message);
    onnxd_error_free(first);
    onnxd_error_free(second);
    return joined;
}

Status error_recode(Status error, onnxd_code from, onnxd_code to) {
    if (error && error != &no_memory && error->code == from)
        error->code = to;
    return error;
}

onnxd_code onnxd_error_code(const onnxd_error *error) {
    return error->code;
}

const char *onnxd_error_message(const onnxd_error *error) {
    return error->message;
}

void onnxd_error_free(onnxd_error *error) {
    if (!error || error == &no_memory)
        return;
    free(error->message);
    free(error);
}
