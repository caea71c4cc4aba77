/* Errors are values. NULL is success; anything else is owned by whoever receives it. */
#ifndef ENGINE_RUNTIME_ERROR_H
#define ENGINE_RUNTIME_ERROR_H

#include "engine/include/onnxd.h"

typedef onnxd_error *Status;
#define OK ((Status)NULL)

#define TRY(expression)                            \
    do {                                           \
        Status try_status = (expression);          \
        if (__builtin_expect(try_status != OK, 0)) \
            return try_status;                     \
    } while (0)

#define invalid_input(...) onnxd_error_new(ONNXD_INVALID_INPUT, __VA_ARGS__)
#define invalid_model(...) onnxd_error_new(ONNXD_INVALID_MODEL, __VA_ARGS__)
#define unsupported(...) onnxd_error_new(ONNXD_UNSUPPORTED, __VA_ARGS__)
#define too_large(...) onnxd_error_new(ONNXD_TOO_LARGE, __VA_ARGS__)
#define internal_error(...) onnxd_error_new(ONNXD_INTERNAL, __VA_ARGS__)

/* Allocates nothing. */
__attribute__((returns_nonnull)) Status out_of_memory(void);

/* Consumes both and returns one error with a line for each, and the code of the first. Either may be OK. */
Status error_join(Status first, Status second);

/* Changes what an error is blamed on, for a caller that knows better. Only `from` is changed. */
Status error_recode(Status error, onnxd_code from, onnxd_code to);

#endif
