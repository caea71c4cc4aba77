/* Conversions between number types, as Cast does them.
 *
 * - To a float type: one rounding, to nearest even. The 4- and 6-bit floats have no infinity or NaN, so they
 *   always saturate and take NaN as their largest value.
 * - Integer to integer: the high bits are dropped.
 * - Float to integer: truncated, with NaN as 0. ONNX leaves a value out of range undefined. Here int32, int64
 *   and uint64 saturate; the 8- and 16-bit types take the low bits of the int32, and uint32 and a negative
 *   uint64 those of the int64; the types below a byte give 0, as ONNX's own tests expect.
 *
 * The source and the target do not overlap, unless they are the same and of one type. */
#ifndef ENGINE_RUNTIME_CONVERT_H
#define ENGINE_RUNTIME_CONVERT_H

#include "engine/runtime/value.h"

/* In magnitude; ROUND_NEAREST takes ties up. */
typedef enum { ROUND_AWAY, ROUND_DOWN, ROUND_NEAREST } RoundMode;

typedef struct {
    bool saturate;        /* for the 8-bit floats: beyond the range is its end, not infinity or NaN */
    RoundMode round_mode; /* for float8e8m0 */
} ConvertOptions;

#define CONVERT_DEFAULTS ((ConvertOptions){.saturate = true, .round_mode = ROUND_AWAY})

/* onnxd_convert, which is this with CONVERT_DEFAULTS. */
void convert_with(ConvertOptions options, DType from, const void *source, DType to, void *target,
                  size_t count);

#endif
