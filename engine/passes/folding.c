/* Evaluating one node whose inputs are all constants.
 *
 * Branches and variants of a graph often do the same to the same weights, such as transposing them. They get
 * the same result, so that the store of weights sees one constant. */
#include "engine/op/call.h"
#include "engine/passes/passes.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/table.h"

/* A node that would make much more than it reads is left to the runs that need it. */
#define FOLDING_FLOOR_BYTES ((size_t)4 << 20)
#define FOLDING_GROWTH 16
/* Larger inputs are told apart by their address, and smaller ones by their contents. */
#define SMALLEST_WEIGHTS ((size_t)16 << 10)

typedef struct {
    const void *attrs;
    size_t count;
    Value **outputs;
} FoldResult;

/* In compiler->temporary. */
typedef struct Folded {
    Table results;
} Folded;

static size_t bytes_of(const Value *input) {
    return input && input->kind == ONNXD_TENSOR ? tensor_bytes(input) : 0;
}

static Status evaluate(const Compiler *compiler, const Node *node, Value **outputs, bool *folded) {
    const size_t used = onnxd_budget_used(compiler->budget);
    if (used >= compiler->folding_bytes || onnxd_now() > compiler->passes_deadline)
        return OK;
    size_t allowed = FOLDING_FLOOR_BYTES;
    for (size_t i = 0; i < node->input_count; i++)
        allowed += FOLDING_GROWTH * bytes_of(node_constant(node, i));
    Context context = {.route = compiler->route, .deadline = compiler->passes_deadline};
    TRY(onnxd_budget_new(MIN(allowed, compiler->folding_bytes - used), compiler->budget, &context.budget));
    Status status = evaluate_constant_node(&context, node, outputs);
    /* The results keep this budget, and every view that a caller takes of them is charged to it. */
    budget_lift_limit(context.budget);
    onnxd_budget_release(context.budget);
    *folded = !status;
    if (status && onnxd_error_code(status) == ONNXD_NO_MEMORY)
        return status;
    /* Any other failure is for a run to report: the node may be in a branch that is never taken. */
    onnxd_error_free(status);
    return OK;
}

/* Whether the node reads plain tensors, and among them weights that another graph has too. */
static bool reads_shared_weights(const Node *node) {
    bool found = false;
    for (size_t i = 0; i < node->input_count; i++) {
        const Value *input = node_constant(node, i);
        if (input && (input->kind != ONNXD_TENSOR || input->dtype == ONNXD_STRING))
            return false;
        found |= bytes_of(input) >= SMALLEST_WEIGHTS && input->references > 1;
    }
    return found && node->attrs;
}

static void put_bytes(char *key, size_t *size, const void *bytes, size_t count) {
    if (key && count)
        memcpy(key + *size, bytes, count);
    *size += count;
}

/* Returns its size. With a NULL `key` it only measures. */
static size_t write_key(const Node *node, char *key) {
    const uintptr_t head[] = {(uintptr_t)node->schema, schema_hash_attributes(node->schema, node->attrs)};
    size_t size = 0;
    put_bytes(key, &size, head, sizeof head);
    for (size_t i = 0; i < node->input_count; i++) {
        const Value *input = node_constant(node, i);
        const int64_t form[] = {input ? input->dtype : 0, input ? input->shape.rank : 0};
        put_bytes(key, &size, form, sizeof form);
        if (!input)
            continue;
        put_bytes(key, &size, input->shape.dims, input->shape.rank * sizeof(int64_t));
        if (tensor_bytes(input) >= SMALLEST_WEIGHTS)
            put_bytes(key, &size, (const void *)&input->data, sizeof input->data);
        else
            put_bytes(key, &size, input->data, tensor_bytes(input));
    }
    return size;
}

static Status make_key(Arena *arena, const Node *node, String *key) {
    char *bytes;
    TRY(ARENA_NEW(arena, bytes, write_key(node, NULL)));
    *key = (String){bytes, write_key(node, bytes)};
    return OK;
}

static bool recall(const FoldResult *earlier, const Node *node, Value **outputs) {
    if (!earlier || earlier->count != node->output_count ||
        !schema_same_attributes(node->schema, node->attrs, earlier->attrs))
        return false;
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] &&
            !(earlier->outputs[i] && earlier->outputs[i]->dtype == node->outputs[i]->type.dtype))
            return false;
    for (size_t i = 0; i < node->output_count; i++)
        outputs[i] = node->outputs[i] ? value_retain(earlier->outputs[i]) : NULL;
    return true;
}

/* The inputs are held too, so that their addresses are not reused. */
static Status remember(Compiler *compiler, const Node *node, String key, Value **outputs) {
    Arena *arena = compiler->temporary;
    FoldResult *result;
    TRY(ARENA_NEW(arena, result, 1));
    *result = (FoldResult){node->attrs, node->output_count};
    TRY(ARENA_COPY(arena, result->outputs, outputs, node->output_count));
    for (size_t i = 0; i < node->input_count; i++)
        TRY(value_keep(arena, value_retain(node_constant(node, i))));
    for (size_t i = 0; i < node->output_count; i++)
        TRY(value_keep(arena, value_retain(outputs[i])));
    return table_put(&compiler->folded->results, arena, key, result);
}

Status fold_constants(Compiler *compiler, const Node *node, Value **outputs, bool *folded) {
    *folded = false;
    if (!reads_shared_weights(node))
        return evaluate(compiler, node, outputs, folded);
    if (!compiler->folded)
        TRY(ARENA_NEW(compiler->temporary, compiler->folded, 1));
    String key;
    TRY(make_key(compiler->temporary, node, &key));
    if ((*folded = recall(table_get(&compiler->folded->results, key), node, outputs)))
        return OK;
    TRY(evaluate(compiler, node, outputs, folded));
    Status status = *folded ? remember(compiler, node, key, outputs) : OK;
    for (size_t i = 0; status && i < node->output_count; i++)
        value_release(outputs[i]);
    return status;
}
