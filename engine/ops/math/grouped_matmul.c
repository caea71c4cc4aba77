/* GroupedMatMul. The rows that chose a group are gathered, so that each group is one product. */
#include "engine/ops/data/arguments.h"
#include "engine/ops/data/copy.h"
#include "engine/ops/linalg/product.h"

#include <inttypes.h>

typedef struct {
    size_t groups, selections, k, n;
    bool transposed;
} Sizes;

static Status grouped_shape(OpCall *call) {
    const Shape *x = &call->in[0]->shape, *weights = &call->in[1]->shape, *indices = &call->in[2]->shape;
    const bool transposed = ((const GroupedMatMulAttrs *)call->attrs)->transB;
    if (x->rank != 2 || weights->rank != 3 || indices->rank != 2 || indices->dims[0] != x->dims[0] ||
        weights->dims[1 + transposed] != x->dims[1])
        return invalid_input("expected input [M, K], weights %s and group_indices [M, S]",
                             transposed ? "[G, N, K]" : "[G, K, N]");
    const int64_t groups = weights->dims[0], n = weights->dims[2 - transposed];
    TRY(expect_shape(call->in[3], "the bias", SHAPE(groups, n)));
    TRY(product_check_size(MAX(MAX(x->dims[1], n), shape_product(indices, 0, 2))));
    Sizes *sizes;
    TRY(OP_STATE(call, sizes));
    *sizes = (Sizes){groups, indices->dims[1], x->dims[1], n, transposed};
    call->flops = 2.0 * (double)shape_product(indices, 0, 2) * (double)sizes->k * (double)n;
    return op_set_shape(call, 0, SHAPE(x->dims[0], indices->dims[1], n));
}

/* Lists the rows of the output by group. Those of group g end at ends[g]. */
static Status sort_by_group(const Value *indices, size_t groups, size_t *ends, size_t *order) {
    memset(ends, 0, (groups + 1) * sizeof *ends);
    for (size_t i = 0; i < indices->count; i++) {
        const int64_t group = tensor_int(indices, i);
        if (group < 0 || (size_t)group >= groups)
            return invalid_input("group index %" PRId64 " is outside [0, %zu)", group, groups);
        ends[group + 1]++;
    }
    for (size_t group = 1; group < groups; group++)
        ends[group] += ends[group - 1];
    for (size_t i = 0; i < indices->count; i++)
        order[ends[tensor_int(indices, i)]++] = i;
    return OK;
}

/* `gathered` and `results` have room for `count` rows. */
static Status multiply_group(OpCall *call, size_t group, const size_t *rows, size_t count, char *gathered,
                             char *results) {
    const Sizes *sizes = call->state;
    const Value *x = call->in[0], *bias = call->in[3];
    const size_t k = sizes->k, n = sizes->n, size = dtype_size(x->dtype);
    for (size_t i = 0; i < count; i++) {
        memcpy(gathered + i * k * size, tensor_at(x, rows[i] / sizes->selections * k), k * size);
        if (bias)
            memcpy(results + i * n * size, tensor_at(bias, group * n), n * size);
    }
    const Matrix weights = {tensor_at(call->in[1], group * k * n), sizes->transposed ? k : n,
                            sizes->transposed};
    TRY(product_run(call, &(Gemm){count,
                                  n,
                                  k,
                                  {gathered, k},
                                  weights,
                                  results,
                                  n,
                                  .alpha = 1,
                                  .beta = bias != NULL,
                                  .is_double = x->dtype == ONNXD_DOUBLE}));
    for (size_t i = 0; i < count; i++)
        memcpy(tensor_at(call->out[0], rows[i] * n), results + i * n * size, n * size);
    return op_checkpoint(call);
}

static Status grouped_run(OpCall *call) {
    const Sizes *sizes = call->state;
    const size_t size = dtype_size(call->in[0]->dtype);
    size_t *ends, *order;
    TRY(OP_SCRATCH(call, ends, sizes->groups + 1));
    TRY(OP_SCRATCH(call, order, call->in[2]->count));
    TRY(sort_by_group(call->in[2], sizes->groups, ends, order));
    size_t most = ends[0];
    for (size_t group = 1; group < sizes->groups; group++)
        most = MAX(most, ends[group] - ends[group - 1]);
    char *gathered, *results;
    TRY(op_scratch(call, most * sizes->k, size, (void *)&gathered));
    TRY(op_scratch(call, most * sizes->n, size, (void *)&results));
    for (size_t group = 0, begin = 0; group < sizes->groups; begin = ends[group++])
        if (ends[group] > begin)
            TRY(multiply_group(call, group, order + begin, ends[group] - begin, gathered, results));
    return OK;
}

static const OpImpl rows[] = {
    {OP_GroupedMatMul, .flags = OP_HALF_VIA_F32, .shape = grouped_shape, .run = grouped_run}};
OP_FAMILY(grouped_matmul, rows);
