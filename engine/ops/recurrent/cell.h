/* One time step of RNN, GRU and LSTM, on floats or doubles. */
#ifndef ENGINE_OPS_RECURRENT_CELL_H
#define ENGINE_OPS_RECURRENT_CELL_H

#include "engine/ops/recurrent/gate.h"
#include "kernels/gemm/gemm.h"

/* The right-hand side [k, n] of a product: packed if it is float, else as the model has it, transposed. */
typedef struct {
    const PackedMatrix *packed;
    const double *transposed;
    size_t k, n;
} CellWeights;

/* Rows of a matrix, `stride` elements apart. */
typedef struct {
    void *data;
    size_t stride;
} CellRows;

/* c = a weights + bias, plus c itself if `accumulate`. `bias` may be NULL.
 * Given a `call` it works on the pool, and only then can it fail. */
Status cell_multiply(OpCall *call, size_t rows, CellRows a, const CellWeights *weights, const void *bias,
                     bool accumulate, CellRows c);

/* What is fixed for one direction of one run. */
typedef struct {
    DType dtype;
    size_t hidden;
    const GateFunction *functions;
    float clip;
    bool input_forget, linear_before_reset;
    CellWeights recurrent, candidate; /* a GRU's third gate is apart, in `candidate` */
    const void *candidate_bias;       /* with linear_before_reset; may be NULL */
    const void *peepholes;            /* may be NULL */
} Cell;

/* Some rows of the batch at one time. */
typedef struct {
    size_t rows;
    CellRows gates;         /* the projected input with its biases, which the step overwrites */
    CellRows h, c, spare;   /* each `hidden` wide */
    const int32_t *lengths; /* a row keeps its state unless `time` is below its length; may be NULL */
    int64_t time;
} TimeStep;

static inline bool step_is_active(const TimeStep *step, size_t row) {
    return !step->lengths || step->time < step->lengths[row];
}

/* `call` is as for cell_multiply. */
typedef Status StepFunction(OpCall *call, const Cell *cell, const TimeStep *step);
StepFunction rnn_step, gru_step, lstm_step;

#endif
