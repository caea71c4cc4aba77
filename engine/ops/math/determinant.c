/* Det, by Gaussian elimination with partial pivoting, in double. LAPACK's could not stop at a deadline. */
#include "engine/ops/pace.h"
#include "engine/ops/real.h"

#include <math.h>

#define TERMS_BETWEEN_CHECKPOINTS (1 << 20)

static Status det_shape(OpCall *call) {
    Shape shape = call->in[0]->shape;
    if (shape.rank < 2 || shape.dims[shape.rank - 1] != shape.dims[shape.rank - 2])
        return invalid_input("the last two axes of %s are not a square matrix", SHAPE_TEXT(&shape));
    shape.rank -= 2;
    return op_set_shape(call, 0, &shape);
}

/* Clears the column below the diagonal, and returns this step's factor of the determinant. */
static double eliminate(double *matrix, size_t n, size_t column) {
    double *top = matrix + column * n, *pivot = top;
    for (double *row = top + n; row < matrix + n * n; row += n)
        if (fabs(row[column]) > fabs(pivot[column]) || isnan(row[column]))
            pivot = row;
    if (pivot[column] == 0)
        return 0;
    for (size_t i = column; i < n; i++) {
        const double former = top[i];
        top[i] = pivot[i];
        pivot[i] = former;
    }
    for (double *row = top + n; row < matrix + n * n; row += n) {
        const double factor = row[column] / top[column];
        for (size_t i = column + 1; i < n; i++)
            row[i] -= factor * top[i];
    }
    return pivot == top ? top[column] : -top[column];
}

static Status det_run(OpCall *call) {
    const Value *x = call->in[0], *y = call->out[0];
    const size_t n = x->shape.dims[x->shape.rank - 1];
    double *matrix;
    TRY(OP_SCRATCH(call, matrix, n * n));
    size_t terms = 0;
    for (size_t i = 0; i < y->count; i++) {
        onnxd_convert(x->dtype, x->u8 + i * n * n * dtype_size(x->dtype), ONNXD_DOUBLE, matrix, n * n);
        /* The exponent is kept apart, so that only the result can overflow, not a product on the way. */
        double fraction = 1;
        int exponent = 0, step;
        for (size_t column = 0; column < n; column++) {
            fraction = frexp(fraction * eliminate(matrix, n, column), &step);
            exponent += step;
            TRY(pace(call, &terms, 32 + n * n, TERMS_BETWEEN_CHECKPOINTS));
        }
        store_double(y, i, ldexp(fraction, exponent));
    }
    return OK;
}

static const OpImpl rows[] = {{OP_Det, .shape = det_shape, .run = det_run}};
OP_FAMILY(determinant, rows);
