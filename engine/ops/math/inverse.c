/* com.microsoft's Inverse, by Gauss-Jordan elimination with partial pivoting, in double.
 * LAPACK's could not stop at a deadline. A singular matrix gives infinities and NaN. */
#include "engine/ops/pace.h"

#include <math.h>

#define TERMS_BETWEEN_CHECKPOINTS (1 << 20)

static Status inverse_shape(OpCall *call) {
    const Shape *shape = &call->in[0]->shape;
    if (shape->rank < 2 || shape->dims[shape->rank - 1] != shape->dims[shape->rank - 2])
        return invalid_input("the last two axes of %s are not a square matrix", SHAPE_TEXT(shape));
    call->flops = 3.0 * (double)call->in[0]->count * (double)shape->dims[shape->rank - 1];
    return op_same_shape(call);
}

/* `table` is n rows of 2n: the matrix, and beside it what becomes its inverse. */
static void eliminate(double *table, size_t n, size_t column) {
    const size_t width = 2 * n;
    double *own = table + column * width, *pivot = own;
    for (double *row = own + width; row < table + n * width; row += width)
        if (fabs(row[column]) > fabs(pivot[column]))
            pivot = row;
    const double divisor = pivot[column];
    for (size_t i = column; i < width; i++) {
        const double scaled = pivot[i] / divisor;
        pivot[i] = own[i];
        own[i] = scaled;
    }
    for (double *row = table; row < table + n * width; row += width) {
        const double factor = row[column];
        for (size_t i = column; row != own && i < width; i++)
            row[i] -= factor * own[i];
    }
}

static Status inverse_run(OpCall *call) {
    const Value *x = call->in[0], *y = call->out[0];
    const size_t n = x->shape.dims[x->shape.rank - 1], size = dtype_size(x->dtype);
    double *table;
    TRY(OP_SCRATCH(call, table, 2 * n * n));
    size_t terms = 0;
    for (size_t first = 0; first < x->count; first += n * n) {
        memset(table, 0, 2 * n * n * sizeof *table);
        for (size_t i = 0; i < n; i++) {
            onnxd_convert(x->dtype, x->u8 + (first + i * n) * size, ONNXD_DOUBLE, table + 2 * n * i, n);
            table[2 * n * i + n + i] = 1;
        }
        for (size_t column = 0; column < n; column++) {
            eliminate(table, n, column);
            TRY(pace(call, &terms, 32 + 2 * n * n, TERMS_BETWEEN_CHECKPOINTS));
        }
        for (size_t i = 0; i < n; i++)
            onnxd_convert(ONNXD_DOUBLE, table + 2 * n * i + n, y->dtype, y->u8 + (first + i * n) * size, n);
    }
    return OK;
}

static const OpImpl rows[] = {{OP_MsInverse, .shape = inverse_shape, .run = inverse_run}};
OP_FAMILY(inverse, rows);
