/* Cast, CastLike and BitCast. Text is read and written in the C locale, whatever the process uses. */
#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"
#include "engine/ops/math/broadcast.h"
#include "engine/runtime/convert.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* ---- Numbers to text ---- */

#define NUMBER_TEXT_SIZE 32

/* The fewest digits that read back as the same float or double, without an exponent where that is short. */
static int print_float(char *text, double x, bool is_double) {
    if (!isfinite(x))
        return snprintf(text, NUMBER_TEXT_SIZE, "%s", isnan(x) ? "NaN" : x < 0 ? "-INF" : "INF");
    int digits = is_double ? 15 : 6, size;
    /* %g drops trailing zeros, so starting at the digits that the type always holds misses nothing. */
    for (;; digits++) {
        size = snprintf(text, NUMBER_TEXT_SIZE, "%.*g", digits, x);
        if (digits == 17 || (is_double ? strtod(text, NULL) : strtof(text, NULL)) == x)
            break;
    }
    if (strchr(text, '+') && fabs(x) < 1e16)
        return snprintf(text, NUMBER_TEXT_SIZE, "%.0f", strtod(text, NULL));
    return size;
}

static int print_number(char *text, const Value *x, size_t index) {
    if (dtype_table[x->dtype].is_float)
        return print_float(text, tensor_double(x, index), x->dtype == ONNXD_DOUBLE);
    if (x->dtype == ONNXD_UINT64)
        return snprintf(text, NUMBER_TEXT_SIZE, "%" PRIu64, (uint64_t)x->i64[index]);
    return snprintf(text, NUMBER_TEXT_SIZE, "%" PRId64, tensor_int(x, index));
}

/* ---- Text to numbers ---- */

static bool ends_number(const char *text, const char *rest, const char *end) {
    if (rest == text)
        return false;
    while (rest < end && isspace((unsigned char)*rest))
        rest++;
    return rest == end;
}

/* `text` is terminated at `end`. Integers keep all 64 bits; anything else is cast as a float would be. */
static bool parse_number(ConvertOptions options, const char *text, const char *end, DType dtype,
                         void *target) {
    char *rest;
    if (dtype_table[dtype].is_integer) {
        errno = 0;
        const uint64_t integer =
            dtype == ONNXD_UINT64 ? strtoull(text, &rest, 10) : (uint64_t)strtoll(text, &rest, 10);
        if (errno == 0 && ends_number(text, rest, end)) {
            onnxd_convert(ONNXD_UINT64, &integer, dtype, target, 1);
            return true;
        }
    }
    const double number = dtype == ONNXD_FLOAT ? strtof(text, &rest) : strtod(text, &rest);
    convert_with(options, ONNXD_DOUBLE, &number, dtype, target, 1);
    return ends_number(text, rest, end);
}

/* ---- Running ---- */

/* `text` has room for every printed number, or for the longest string that is read. */
static Status cast_text_range(OpCall *call, char *text, size_t begin, size_t end) {
    const Value *x = call->in[0], *y = call->out[0];
    for (size_t i = begin; i < end; i++) {
        if (y->dtype == ONNXD_STRING) {
            char *own = text + i * NUMBER_TEXT_SIZE;
            y->strings[i] = (String){own, (size_t)print_number(own, x, i)};
            continue;
        }
        const String string = x->strings[i];
        if (string.size)
            memcpy(text, string.data, string.size);
        text[string.size] = '\0';
        if (!parse_number(*(const ConvertOptions *)call->params, text, text + string.size, y->dtype,
                          y->u8 + i * dtype_size(y->dtype)))
            return invalid_input("element %zu, '%.*s', is not a number", i, STRING_ARGS(string));
    }
    return OK;
}

static Status cast_text(OpCall *call) {
    enum { BETWEEN_CHECKPOINTS = 1024 };
    const Value *x = call->in[0];
    size_t bytes = x->dtype == ONNXD_STRING ? 1 : x->count * NUMBER_TEXT_SIZE;
    for (size_t i = 0; x->dtype == ONNXD_STRING && i < x->count; i++)
        bytes = MAX(bytes, x->strings[i].size + 1);
    char *text;
    TRY(OP_SCRATCH(call, text, bytes));
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return out_of_memory();
    Status status = OK;
    for (size_t done = 0; done < x->count && !status; done += BETWEEN_CHECKPOINTS) {
        const locale_t former = uselocale(plain);
        status = cast_text_range(call, text, done, MIN(done + BETWEEN_CHECKPOINTS, x->count));
        uselocale(former);
        status = status ? status : op_checkpoint(call);
    }
    freelocale(plain);
    return status;
}

static void cast_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const Value *x = call->in[0], *y = call->out[0];
    const size_t begin = tile.begin * ELEMENT_GRAIN, end = MIN(tile.end * ELEMENT_GRAIN, x->count);
    convert_with(*(const ConvertOptions *)call->params, x->dtype, x->u8 + begin * dtype_size(x->dtype),
                 y->dtype, y->u8 + begin * dtype_size(y->dtype), end - begin);
}

static bool is_tiny_float(DType dtype) {
    return dtype_table[dtype].is_float && dtype_size(dtype) == 1;
}

static Status cast_run(OpCall *call) {
    const DType from = call->in[0]->dtype, to = call->out[0]->dtype;
    if (from == ONNXD_STRING || to == ONNXD_STRING)
        return cast_text(call);
    const double cycles = is_tiny_float(from) || is_tiny_float(to)   ? 10
                          : from == ONNXD_FLOAT || to == ONNXD_FLOAT ? 0.3
                                                                     : 1.5;
    return op_parallel(call, CEIL_DIV(call->in[0]->count, ELEMENT_GRAIN), ELEMENT_GRAIN * cycles, cast_tile,
                       call);
}

/* ---- Compiling ---- */

/* Opset 1 names the type. */
static Status cast_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const CastAttrs *attrs = node->attrs;
    if (node_version(node) > 1)
        return op_set_dtype(node, 0, attrs->to);
    for (DType dtype = ONNXD_FLOAT; dtype < ONNXD_DTYPE_COUNT; dtype++) {
        const String name = string_of(dtype_name(dtype));
        if (attrs->to_string.size == name.size &&
            strncasecmp(attrs->to_string.data, name.data, name.size) == 0)
            return op_set_dtype(node, 0, dtype);
    }
    return invalid_model("'%.*s' is not an element type", STRING_ARGS(attrs->to_string));
}

static Status same_type_expand(Node *node, Compiler *compiler) {
    if (node->inputs[0]->type.dtype == node->outputs[0]->type.dtype)
        emit_output(compiler, 0, node->inputs[0]);
    return OK;
}

static Status cast_prepare(Node *node, Compiler *compiler) {
    const CastAttrs *attrs = node->attrs;
    const DType to = node->outputs[0]->type.dtype;
    if (to == ONNXD_COMPLEX64 || to == ONNXD_COMPLEX128)
        return invalid_model("there is no cast to %s", dtype_name(to));
    int mode = ROUND_AWAY;
    if (node_version(node) >= 24)
        TRY(OP_CHOICE("round_mode", attrs->round_mode, &mode, "up", "down", "nearest"));
    ConvertOptions *options;
    TRY(OP_PARAMS(node, compiler, options));
    *options = (ConvertOptions){node_version(node) < 19 || attrs->saturate, mode};
    return OK;
}

static Status cast_like_expand(Node *node, Compiler *compiler) {
    const CastLikeAttrs *attrs = node->attrs;
    emit_output(compiler, 0,
                emit(compiler, OP_Cast, EDGES(node->inputs[0]),
                     ATTRS(INT_ATTR("to", node->inputs[1]->type.dtype),
                           ATTR_IF(attrs->has.saturate, INT_ATTR("saturate", attrs->saturate)),
                           ATTR_IF(attrs->has.round_mode, STRING_ATTR("round_mode", attrs->round_mode)))));
    return OK;
}

/* ---- BitCast ---- */

static Status bit_cast_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const int64_t to = ((const BitCastAttrs *)node->attrs)->to;
    TRY(op_set_dtype(node, 0, to));
    const DType from = node->inputs[0]->type.dtype;
    if (dtype_table[from].bits != dtype_table[to].bits)
        return invalid_model("%s and %s differ in width", dtype_name(from), dtype_name((DType)to));
    return OK;
}

/* Bools and the types below a byte are then put in the one form that they have in memory. */
static Status bit_cast_run(OpCall *call) {
    const Value *x = call->in[0], *y = call->out[0];
    const onnxd_dtype_info *info = &dtype_table[y->dtype];
    if (y->dtype == ONNXD_BOOL || (info->bits < 8 && info->is_integer))
        onnxd_convert(ONNXD_UINT8, x->data, y->dtype, y->data, x->count);
    else if (info->bits < 8)
        onnxd_convert(ONNXD_UINT8, x->data, ONNXD_UINT4, y->data, x->count);
    else
        memcpy(y->data, x->data, tensor_bytes(x));
    return OK;
}

static const OpImpl rows[] = {
    {OP_Cast, .flags = OP_KEEPS_DENORMALS | OP_KEEPS_HALF, .types = cast_types, .expand = same_type_expand,
     .prepare = cast_prepare, .shape = op_same_shape, .run = cast_run,
     .rules = RULES(infer_elementwise, .elements = same_element, .channels_last = move_elementwise)},
    {OP_CastLike, .flags = OP_KEEPS_HALF, .expand = cast_like_expand},
    {OP_BitCast, .flags = OP_KEEPS_HALF, .types = bit_cast_types, .shape = op_same_shape,
     .run = bit_cast_run},
};
OP_FAMILY(cast, rows);
