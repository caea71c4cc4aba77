/* Dense: a product with constant weights in any format that takes rows of floats. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/fused/dense_int8.h"
#include "engine/ops/fused/weighted.h"

#include <inttypes.h>

enum { BLOCK_SCALES = WEIGHTED_INPUT_COUNT, BLOCK_ZEROS };

typedef struct {
    Weighted weighted;
    size_t depth;
    bool matrix_only, may_round;
    BlockSource blocks; /* `bits` is 0 for other weights */
    const PackedMatrix *packed;
    bool is_steady, is_int8;
    RoundedMatrix rounded; /* in place of `packed`, at int8 */
} Dense;

Edge *emit_dense(Compiler *compiler, Edge *x, Edge *weights, bool transposed, bool matrix_only) {
    const int64_t *dims = weights->constant->shape.dims;
    const Dense dense = {{dims[!transposed], transposed, matrix_only ? 2 : 1}, dims[transposed], matrix_only};
    return emit_fused(compiler, &dense_impl, EDGES(x, weights), &dense, sizeof dense,
                      tensor_type(ONNXD_FLOAT));
}

Edge *emit_dense_on_blocks(Compiler *compiler, Edges operands, BlockSource source, bool may_round) {
    const Dense dense = {{source.n, true, 1}, source.k, false, may_round, source};
    Edge *const inputs[] = {operands.items[0], operands.items[1], [BLOCK_SCALES] = operands.items[2],
                            operands.items[3]};
    return emit_fused(compiler, &dense_impl, (Edges){inputs, COUNT_OF(inputs)}, &dense, sizeof dense,
                      tensor_type(ONNXD_FLOAT));
}

Status dense_make_steady(Node *node) {
    Dense *dense;
    TRY(ARENA_COPY(node->graph->arena, dense, node->params, 1));
    dense->is_steady = true;
    node->params = dense;
    return OK;
}

size_t dense_choose_int8(Graph *graph) {
    size_t count = 0;
    FOR_EACH_NODE (node, graph) {
        Dense *dense = node->impl == &dense_impl ? node->params : NULL;
        if (dense && !dense->blocks.bits && int8_suits(dense->depth, dense->weighted.channels)) {
            dense->is_int8 = true;
            count++;
        }
        for (size_t i = 0; i < node->subgraph_count; i++)
            count += dense_choose_int8(node->subgraphs[i].graph);
    }
    return count;
}

static Status dense_pack(Node *node, Compiler *compiler) {
    Dense *dense = node->params;
    Value *weights = node_constant(node, WEIGHTED_WEIGHTS);
    const MatrixSource source = {
        0, 1, dense->weighted.channels, dense->depth, 1, dense->weighted.channels_first, compiler->route};
    TRY(dense->blocks.bits ? store_blocks(compiler->weights, weights, node_constant(node, BLOCK_SCALES),
                                          node_constant(node, BLOCK_ZEROS), dense->blocks, &dense->packed)
        : dense->is_int8   ? store_rounded(compiler->weights, weights, source, &dense->rounded)
                           : store_matrices(compiler->weights, weights, source, &dense->packed));
    for (size_t i = BLOCK_SCALES; i < node->input_count; i++)
        TRY(node_set_input(node, i, NULL));
    return node_set_input(node, WEIGHTED_WEIGHTS, NULL);
}

static Shape product_shape(const OpCall *call) {
    Shape shape = call->in[WEIGHTED_X]->shape;
    shape.dims[shape.rank - 1] = (int64_t)((const Dense *)call->params)->weighted.channels;
    return shape;
}

static Status dense_shape(OpCall *call) {
    const Dense *dense = call->params;
    const Shape *x = &call->in[WEIGHTED_X]->shape;
    if (!x->rank || (dense->matrix_only && x->rank != 2))
        return invalid_input("A has rank %d and must be a matrix", x->rank);
    if ((size_t)x->dims[x->rank - 1] != dense->depth)
        return invalid_input("the inner dimensions %" PRId64 " and %zu differ", x->dims[x->rank - 1],
                             dense->depth);
    call->flops = 2.0 * (double)call->in[WEIGHTED_X]->count * (double)dense->weighted.channels;
    const Shape product = product_shape(call);
    return weighted_set_shape(call, &product);
}

static Status dense_compute(OpCall *call, const Epilogue *epilogue, float *y) {
    const Dense *dense = call->params;
    const PackedMatrix *packed = dense->packed;
    const Value *x = call->in[WEIGHTED_X];
    const size_t rows = shape_product(&x->shape, 0, x->shape.rank - 1);
    if (dense->is_int8)
        return int8_multiply(call, x->f32, rows, &dense->rounded, *epilogue, y);
    const PackedGemm product = {rows, x->f32,    packed->k, packed,
                                y,    packed->n, *epilogue, .steady = dense->is_steady};
    return dense->may_round ? product_run_rounded(call, &product) : product_run_packed(call, &product);
}

static Status dense_run(OpCall *call) {
    const Shape product = product_shape(call);
    return weighted_run(call, &product, dense_compute);
}

static uint32_t dense_row_inputs(const Node *node) {
    (void)node;
    return INPUT_BIT(WEIGHTED_X) | INPUT_BIT(WEIGHTED_RESIDUAL);
}

const OpImpl dense_impl = {.name = "Dense",
                           .rules = RULES(.row_inputs = dense_row_inputs),
                           .in_place = INPUT_BIT(WEIGHTED_RESIDUAL),
                           .pack = dense_pack,
                           .shape = dense_shape,
                           .run = dense_run};
