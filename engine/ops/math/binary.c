/* Arithmetic, comparison, logical and bitwise operators with broadcasting, and Where. */
#include "engine/op/emit.h"
#include "engine/ops/math/binary_rules.h"
#include "engine/ops/math/broadcast.h"

#include <inttypes.h>

typedef struct {
    BinaryKind kind;
    bool swapped;
} Binary;

/* ---- Running ---- */

DEFINE_SCALAR_LOOP(equal_strings, String, uint8_t, string_equal(a, b))

static ElementLoop *find_loop(BinaryKind kind, DType dtype) {
    switch (dtype) {
    case ONNXD_FLOAT: return binary_kernels()->binary[kind];
    case ONNXD_DOUBLE: return binary_loops_f64[kind];
    case ONNXD_STRING: return equal_strings;
    default: return integer_loop(kind, dtype_size(dtype), dtype_table[dtype].is_signed);
    }
}

static double element_cycles(const OpCall *call, BinaryKind kind) {
    const DType dtype = call->in[0]->dtype;
    if (kind == BINARY_POW)
        return dtype == ONNXD_FLOAT && call->in[1]->count == 1 && call->in[1]->f32[0] == 2 ? 0.3 : 8;
    if (kind == BINARY_MOD || kind == BINARY_FMOD || dtype == ONNXD_STRING)
        return 20;
    return dtype == ONNXD_FLOAT ? (kind == BINARY_DIV ? 0.7 : 0.3) : (kind == BINARY_DIV ? 10 : 1);
}

static Status check_divisors(const Value *divisors) {
    static const int64_t zero = 0;
    const size_t size = dtype_size(divisors->dtype);
    ElementLoop *equal = integer_loop(BINARY_EQUAL, size, false);
    uint8_t is_zero[512];
    for (size_t done = 0; done < divisors->count; done += sizeof is_zero) {
        const size_t count = MIN(divisors->count - done, sizeof is_zero);
        equal((const ElementOperand[]){{divisors->u8 + done * size, 1}, {&zero, 0}}, is_zero, count);
        const uint8_t *found = memchr(is_zero, 1, count);
        if (found)
            return invalid_input("integer division by zero: element %zu of the divisor is 0",
                                 done + (size_t)(found - is_zero));
    }
    return OK;
}

static Status binary_run(OpCall *call) {
    const Binary *binary = call->params ? call->params : call->family;
    const BinaryKind kind = binary->kind;
    const DType dtype = call->in[0]->dtype;
    if (dtype_table[dtype].is_integer && (kind == BINARY_DIV || kind == BINARY_MOD || kind == BINARY_FMOD))
        TRY(check_divisors(call->in[1]));
    return broadcast_run(
        call, (BroadcastLoop){find_loop(kind, dtype), element_cycles(call, kind), binary->swapped});
}

static Status where_run(OpCall *call) {
    const size_t size = dtype_size(call->out[0]->dtype);
    return broadcast_run(call, (BroadcastLoop){select_loop(size), size == sizeof(float) ? 0.4 : 2});
}

static Status prelu_shape(OpCall *call) {
    if (!shape_broadcasts_to(&call->in[1]->shape, &call->in[0]->shape))
        return invalid_input("the slope %s does not broadcast to the input", SHAPE_TEXT(&call->in[1]->shape));
    return broadcast_shape(call);
}

/* ---- Attributes that choose the loop ---- */

static Status set_kind(Node *node, Compiler *compiler, BinaryKind kind) {
    Binary *binary;
    TRY(OP_PARAMS(node, compiler, binary));
    binary->kind = kind;
    return OK;
}

static Status mod_prepare(Node *node, Compiler *compiler) {
    const ModAttrs *attrs = node->attrs;
    if (attrs->fmod != 0 && attrs->fmod != 1)
        return invalid_model("fmod is %" PRId64 ", but must be 0 or 1", attrs->fmod);
    return set_kind(node, compiler, attrs->fmod ? BINARY_FMOD : BINARY_MOD);
}

static Status shift_prepare(Node *node, Compiler *compiler) {
    const BitShiftAttrs *attrs = node->attrs;
    int right;
    TRY(OP_CHOICE("direction", attrs->direction, &right, "LEFT", "RIGHT"));
    return set_kind(node, compiler, right ? BINARY_SHIFT_RIGHT : BINARY_SHIFT_LEFT);
}

/* ---- Broadcasting before opset 7, where the second input starts at a given axis of the first ---- */

typedef struct {
    int64_t axis;
    bool only_vectors; /* any other rank is aligned at the end */
} Alignment;

static Status align_shape(OpCall *call) {
    const Alignment *alignment = call->params;
    Shape shape = call->in[0]->shape;
    const int rank = call->in[1]->shape.rank;
    if (call->in[0]->count == 1)
        return op_set_shape(call, 0, SCALAR_SHAPE);
    if (alignment->only_vectors && (shape.rank != 1 || rank < 2))
        return op_same_shape(call);
    int axis;
    TRY(resolve_axis(alignment->axis, rank, &axis));
    if (axis + shape.rank > rank)
        return invalid_input("%s does not fit the first input from axis %d on", SHAPE_TEXT(&shape), axis);
    while (axis + shape.rank < rank)
        TRY(shape_append(&shape, 1));
    return op_set_shape(call, 0, &shape);
}

static Status expand_aligned(Node *node, Compiler *compiler, Alignment alignment) {
    static const OpImpl align = {.name = "AlignAxes", .flags = OP_VIEW, .shape = align_shape};
    Edge *a = node->inputs[0], *b = node->inputs[1];
    Edge *aligned = emit_fused(compiler, &align, EDGES(b, a), &alignment, sizeof alignment, b->type);
    emit_output(compiler, 0, EMIT(compiler, node->schema->op, a, aligned));
    return OK;
}

/* Without an axis, NumPy's rule gives the same for everything that was allowed. */
#define DEFINE_LEGACY_EXPAND(name, Attrs)                                                   \
    static Status name(Node *node, Compiler *compiler) {                                    \
        const Attrs *attrs = node->attrs;                                                   \
        const bool aligned = node_version(node) < 7 && attrs->broadcast && attrs->has.axis; \
        return aligned ? expand_aligned(node, compiler, (Alignment){attrs->axis}) : OK;     \
    }
DEFINE_LEGACY_EXPAND(arithmetic_expand, AddAttrs)
DEFINE_LEGACY_EXPAND(logical_expand, AndAttrs)

static Status prelu_expand(Node *node, Compiler *compiler) {
    return node_version(node) < 7 ? expand_aligned(node, compiler, (Alignment){1, .only_vectors = true}) : OK;
}

/* ---- Operators that become others ---- */

static bool is_exact_as_float(const Value *constant) {
    return constant && constant->count == 1 &&
           (float)tensor_double(constant, 0) == tensor_double(constant, 0);
}

/* Mixed types meet in one that holds both. */
static Status pow_expand(Node *node, Compiler *compiler) {
    Edge *base = node->inputs[0], *exponent = node->inputs[1];
    const DType dtype = base->type.dtype, exponent_dtype = exponent->type.dtype;
    if (dtype == exponent_dtype)
        return logical_expand(node, compiler);
    DType common = ONNXD_DOUBLE;
    if (dtype_table[dtype].is_integer && dtype_table[exponent_dtype].is_integer)
        common = ONNXD_INT64;
    else if (dtype == ONNXD_FLOAT && (exponent_dtype == ONNXD_FLOAT || dtype_size(exponent_dtype) <= 2 ||
                                      is_exact_as_float(exponent->constant)))
        common = ONNXD_FLOAT;
    base = emit_cast(compiler, base, common);
    exponent = emit_cast(compiler, exponent, common);
    emit_output(compiler, 0, emit_cast(compiler, EMIT(compiler, OP_Pow, base, exponent), dtype));
    return OK;
}

static Edge *emit_chain(const Node *node, Compiler *compiler, OpId op) {
    Edge *result = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++)
        result = EMIT(compiler, op, result, node->inputs[i]);
    return result;
}

static Status extremum_expand(Node *node, Compiler *compiler) {
    if (node->input_count == 2)
        return OK;
    emit_output(compiler, 0, emit_chain(node, compiler, node->schema->op));
    return OK;
}

static Status sum_expand(Node *node, Compiler *compiler) {
    emit_output(compiler, 0, emit_chain(node, compiler, OP_Add));
    return OK;
}

static Status mean_expand(Node *node, Compiler *compiler) {
    Edge *sum = emit_chain(node, compiler, OP_Add);
    Edge *count = emit_scalar(compiler, node->inputs[0]->type.dtype, (double)node->input_count);
    emit_output(compiler, 0, EMIT(compiler, OP_Div, sum, count));
    return OK;
}

#define BINARY(id, ...)                                                    \
    id, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(0) | INPUT_BIT(1), \
        .family = &(const Binary){__VA_ARGS__}, .shape = broadcast_shape, .run = binary_run

static const OpImpl rows[] = {
    {BINARY(OP_Add, BINARY_ADD), .expand = arithmetic_expand, .rules = &add_rules},
    {BINARY(OP_Sub, BINARY_SUB), .expand = arithmetic_expand, .rules = &sub_rules},
    {BINARY(OP_Mul, BINARY_MUL), .expand = arithmetic_expand, .rules = &mul_rules},
    {BINARY(OP_Div, BINARY_DIV), .expand = arithmetic_expand, .rules = &div_rules},
    {BINARY(OP_Pow, BINARY_POW), .expand = pow_expand, .rules = &pow_rules},
    {BINARY(OP_Mod, BINARY_MOD), .prepare = mod_prepare, .rules = BROADCAST_RULES},
    {BINARY(OP_Min, BINARY_MIN), .expand = extremum_expand, .rules = &min_rules},
    {BINARY(OP_Max, BINARY_MAX), .expand = extremum_expand, .rules = &max_rules},
    {BINARY(OP_And, BINARY_AND), .expand = logical_expand, .rules = &logic_rules},
    {BINARY(OP_Or, BINARY_OR), .expand = logical_expand, .rules = &logic_rules},
    {BINARY(OP_Xor, BINARY_XOR), .expand = logical_expand, .rules = &logic_rules},
    {BINARY(OP_BitwiseAnd, BINARY_AND), .rules = BROADCAST_RULES},
    {BINARY(OP_BitwiseOr, BINARY_OR), .rules = BROADCAST_RULES},
    {BINARY(OP_BitwiseXor, BINARY_XOR), .rules = BROADCAST_RULES},
    {BINARY(OP_BitShift, BINARY_SHIFT_LEFT), .prepare = shift_prepare, .rules = BROADCAST_RULES},
    {BINARY(OP_Equal, BINARY_EQUAL), .expand = logical_expand, .rules = &equal_rules},
    {BINARY(OP_Less, BINARY_LESS), .expand = logical_expand, .rules = &logic_rules},
    {BINARY(OP_Greater, BINARY_LESS, .swapped = true), .expand = logical_expand, .rules = &logic_rules},
    {BINARY(OP_LessOrEqual, BINARY_LESS_OR_EQUAL), .rules = BROADCAST_RULES},
    {BINARY(OP_GreaterOrEqual, BINARY_LESS_OR_EQUAL, .swapped = true), .rules = BROADCAST_RULES},
    {OP_PRelu, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(0), .family = &(const Binary){BINARY_PRELU},
     .expand = prelu_expand, .shape = prelu_shape, .run = binary_run, .rules = &prelu_rules},
    {OP_Sum, .expand = sum_expand, .rules = BROADCAST_RULES},
    {OP_Mean, .expand = mean_expand, .rules = BROADCAST_RULES},
    {OP_Where, .in_place = INPUT_BIT(1) | INPUT_BIT(2), .shape = broadcast_shape, .run = where_run,
     .rules = &where_rules},
};
OP_FAMILY(binary, rows);
