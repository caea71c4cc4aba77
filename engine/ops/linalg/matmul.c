/* MatMul and Gemm in their general form, through OpenBLAS. The passes move float products with constant
 * weights to dense.c. Integers wrap, and are multiplied by a plain loop. */
#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"
#include "engine/ops/data/copy.h"
#include "engine/ops/linalg/product.h"

#include <inttypes.h>

/* A stack of products. */
typedef struct {
    size_t m, n, k;
    bool a_transposed, b_transposed;
    double alpha;
    Shape stack;
    int64_t a_strides[MAX_RANK], b_strides[MAX_RANK]; /* in matrices */
} MatMulPlan;

static Status check_inner(int64_t a_columns, int64_t b_rows) {
    if (a_columns != b_rows)
        return invalid_input("the inner dimensions %" PRId64 " and %" PRId64 " differ", a_columns, b_rows);
    return OK;
}

static Status plan_products(OpCall *call, bool a_transposed, bool b_transposed, double alpha, Shape *result) {
    const Shape *a = &call->in[0]->shape, *b = &call->in[1]->shape;
    if (!a->rank || !b->rank)
        return invalid_input("a scalar has no matrix product");
    MatMulPlan *p;
    TRY(OP_STATE(call, p));
    *p = (MatMulPlan){
        .a_transposed = a_transposed && a->rank > 1, .b_transposed = b_transposed, .alpha = alpha};
    p->m = a->rank > 1 ? a->dims[a->rank - 2 + p->a_transposed] : 1;
    p->k = a->dims[a->rank - 1 - p->a_transposed];
    p->n = b->rank > 1 ? b->dims[b->rank - 1 - b_transposed] : 1;
    TRY(check_inner(p->k, b->dims[MAX(b->rank - 2, 0) + b_transposed]));
    Shape a_stack = *a, b_stack = *b;
    a_stack.rank = MAX(a->rank - 2, 0);
    b_stack.rank = MAX(b->rank - 2, 0);
    TRY(shape_broadcast(&a_stack, &b_stack, &p->stack));
    shape_broadcast_strides(&a_stack, &p->stack, p->a_strides);
    shape_broadcast_strides(&b_stack, &p->stack, p->b_strides);
    *result = p->stack;
    if (a->rank > 1)
        TRY(shape_append(result, p->m));
    if (b->rank > 1)
        TRY(shape_append(result, p->n));
    TRY(op_set_shape(call, 0, result));
    call->flops = 2.0 * (double)call->out[0]->count * (double)p->k;
    if (shape_product(&b_stack, 0, b_stack.rank) == 1 && !p->a_transposed) {
        p->m *= shape_product(&p->stack, 0, p->stack.rank);
        p->stack.rank = 0;
    }
    return product_check_size(MAX(MAX(p->m, p->n), p->k));
}

static Gemm product_at(const OpCall *call, size_t number, double beta) {
    const MatMulPlan *p = call->state;
    int64_t index[MAX_RANK], a_matrix = 0, b_matrix = 0;
    shape_unravel(&p->stack, (int64_t)number, index);
    for (int axis = 0; axis < p->stack.rank; axis++) {
        a_matrix += index[axis] * p->a_strides[axis];
        b_matrix += index[axis] * p->b_strides[axis];
    }
    const size_t size = dtype_size(call->out[0]->dtype);
    return (Gemm){
        p->m,
        p->n,
        p->k,
        {call->in[0]->u8 + a_matrix * p->m * p->k * size, p->a_transposed ? p->m : p->k, p->a_transposed},
        {call->in[1]->u8 + b_matrix * p->k * p->n * size, p->b_transposed ? p->k : p->n, p->b_transposed},
        call->out[0]->u8 + number * p->m * p->n * size,
        p->n,
        p->alpha,
        beta,
        size == sizeof(double)};
}

/* Integer products are never scaled here: gemm_expand sees to that. */
static void integer_rows(void *argument, Tile tile) {
    const OpCall *call = argument;
    const MatMulPlan *p = call->state;
    for (size_t row = tile.begin; row < tile.end; row++) {
        const Gemm g = product_at(call, row / p->m, 0);
        const size_t a_step = g.a.transposed ? g.m : 1, b_step = g.b.transposed ? g.k : 1;
        const uint64_t *a = (const uint64_t *)g.a.data + row % p->m * (g.a.transposed ? 1 : g.k);
        uint64_t *restrict c = (uint64_t *)g.c + row % p->m * g.n;
        memset(c, 0, g.n * sizeof *c);
        for (size_t k = 0; k < g.k; k++) {
            const uint64_t *b = (const uint64_t *)g.b.data + k * (g.b.transposed ? 1 : g.n);
            for (size_t column = 0; column < g.n; column++)
                c[column] += a[k * a_step] * b[column * b_step];
        }
    }
}

typedef struct {
    const OpCall *call;
    double beta;
} MatMulWork;

static void whole_products(void *argument, Tile tile) {
    const MatMulWork *job = argument;
    for (size_t i = tile.begin; i < tile.end; i++) {
        const Gemm product = product_at(job->call, i, job->beta);
        gemm(&product);
    }
}

static Status multiply(OpCall *call, double beta) {
    const MatMulPlan *p = call->state;
    const size_t count = shape_product(&p->stack, 0, p->stack.rank);
    const double row_terms = (double)p->n * (double)p->k, terms = row_terms * (double)p->m,
                 largest_whole = 5e7;
    if (dtype_table[call->out[0]->dtype].is_integer)
        return op_parallel(call, count * p->m, 50 + row_terms, integer_rows, call);
    if (count >= 2 * (size_t)op_threads(call) && terms < largest_whole)
        return op_parallel(call, count, 300 + terms * PRODUCT_CYCLES_PER_TERM, whole_products,
                           &(MatMulWork){call, beta});
    for (size_t i = 0; i < count; i++) {
        const Gemm product = product_at(call, i, beta);
        TRY(op_checkpoint(call));
        TRY(product_run(call, &product));
    }
    return OK;
}

static Status matmul_shape(OpCall *call) {
    Shape result;
    return plan_products(call, false, false, 1, &result);
}

static Status matmul_run(OpCall *call) {
    return multiply(call, 0);
}

/* ---- Gemm ---- */

static Edge *scaled(Compiler *compiler, Edge *x, float factor) {
    if (!x || factor == 1)
        return x;
    Edge *wide = EMIT(compiler, OP_Mul, emit_cast(compiler, x, ONNXD_DOUBLE),
                      emit_scalar(compiler, ONNXD_DOUBLE, factor));
    return emit_cast(compiler, wide, x->type.dtype);
}

static Status gemm_expand(Node *node, Compiler *compiler) {
    const GemmAttrs *attrs = node->attrs;
    Edge *a = node->inputs[0], *b = node->inputs[1], *c = node_input(node, 2);
    if (!dtype_table[a->type.dtype].is_integer || (attrs->alpha == 1 && !c))
        return OK;
    Edge *y = emit(compiler, OP_Gemm, EDGES(a, b),
                   ATTRS(INT_ATTR("transA", attrs->transA), INT_ATTR("transB", attrs->transB)));
    y = scaled(compiler, y, attrs->alpha);
    emit_output(compiler, 0,
                c && attrs->beta != 0 ? EMIT(compiler, OP_Add, y, scaled(compiler, c, attrs->beta)) : y);
    return OK;
}

static Status gemm_shape(OpCall *call) {
    const GemmAttrs *attrs = call->attrs;
    if (call->in[1]->shape.rank != 2 || (node_version(call->node) < 29 && call->in[0]->shape.rank != 2))
        return invalid_input("A and B must be matrices");
    Shape result;
    TRY(plan_products(call, attrs->transA, attrs->transB, attrs->alpha, &result));
    if (call->in[2] && !shape_broadcasts_to(&call->in[2]->shape, &result))
        return invalid_input("C does not broadcast to %s", SHAPE_TEXT(&result));
    return OK;
}

static Status gemm_run(OpCall *call) {
    const GemmAttrs *attrs = call->attrs;
    if (!call->in[2] || attrs->beta == 0)
        return multiply(call, 0);
    TRY(copy_broadcast(call, call->in[2], call->out[0]));
    return multiply(call, attrs->beta);
}

/* ---- Rules ---- */

static const char *follow_matmul(const Following *following) {
    const int b_inner = MIN(edge_rank(following->node->inputs[1]), 2);
    if ((following->in[0].kind == FLOW_ROWS && rows_from_end(following, 0) == 1) ||
        (following->in[1].kind == FLOW_ROWS && rows_from_end(following, 1) == b_inner))
        return MIXES;
    return require_aligned(following, 2, FLOW_ROWS);
}

/* From opset 29 on, A may have any rank. */
static bool infer_gemm(Inference *in) {
    const GemmAttrs *attrs = in->node->attrs;
    const int rank = node_version(in->node) < 29 ? 2 : in->out->rank;
    if (rank < 2)
        return false;
    in->out->rank = rank;
    in->out->dims[rank - 2] = edge_size(in->x, attrs->transA ? -1 : -2);
    in->out->dims[rank - 1] = edge_size(in->node->inputs[1], attrs->transB ? 0 : 1);
    in->out->worked_axes = AXIS_BIT(attrs->transA ? rank - 2 : rank - 1);
    return true;
}

static const char *follow_gemm(const Following *following) {
    return follow_with_addend(following, 2, edge_rank(following->result));
}

static const OpImpl rows[] = {
    {OP_MatMul, .flags = OP_HALF_VIA_F32 | OP_INT_VIA_I64, .shape = matmul_shape, .run = matmul_run,
     .rules = RULES(infer_matmul, .rows = follow_matmul)},
    {OP_Gemm, .flags = OP_HALF_VIA_F32 | OP_INT_VIA_I64, .expand = gemm_expand, .shape = gemm_shape,
     .run = gemm_run,
     .rules = RULES(infer_gemm, .takes_any_rank = true, .rows = follow_gemm,
                    .versions = VERSION_CHANGES({7, drop_broadcast}))},
};
OP_FAMILY(matmul, rows);
