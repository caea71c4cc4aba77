#include "engine/ops/recurrent/cell.h"

#include "engine/ops/linalg/product.h"
#include "engine/ops/real.h"

#include <math.h>

Status cell_multiply(OpCall *call, size_t rows, CellRows a, const CellWeights *weights, const void *bias,
                     bool accumulate, CellRows c) {
    if (!weights->transposed) {
        const PackedGemm product = {
            rows, a.data, a.stride, weights->packed, c.data, c.stride, {bias, accumulate ? c.data : NULL}};
        if (call)
            return product_run_packed(call, &product);
        gemm_packed(&product);
        return OK;
    }
    const Gemm product = {
        rows,   weights->n, weights->k, {a.data, a.stride}, {weights->transposed, weights->k, true},
        c.data, c.stride,   .alpha = 1, .beta = accumulate, .is_double = true};
    if (call)
        TRY(product_run(call, &product));
    else
        gemm(&product);
    for (size_t row = 0; row < rows && bias; row++)
        real_accumulate(ONNXD_DOUBLE, bias, 1, 1, (double *)c.data + row * c.stride, weights->n);
    return OK;
}

/* Every step reads all the weights. Where they are about as large as the cache, reading them in the same
 * order would find none still there, so odd steps take these parts of them from the last to the first. */
#define SWEEP_PART_BYTES ((size_t)128 << 10)

static Status add_recurrence(OpCall *call, const Cell *cell, const TimeStep *step) {
    const CellWeights *weights = &cell->recurrent;
    if (call || weights->transposed || gemm_is_plain(weights->packed) || step->time % 2 == 0)
        return cell_multiply(call, step->rows, step->h, weights, NULL, true, step->gates);
    const PackedGemm product = {
        step->rows,       step->h.data,       step->h.stride,          weights->packed,
        step->gates.data, step->gates.stride, {NULL, step->gates.data}};
    const size_t width =
        ROUND_UP(CEIL_DIV(SWEEP_PART_BYTES / sizeof(float), MAX(weights->k, (size_t)1)), gemm_column_step());
    for (size_t part = CEIL_DIV(weights->n, width); part--;)
        gemm_packed_block(&product,
                          (GemmBlock){0, step->rows, part * width, MIN(width, weights->n - part * width)});
    return OK;
}

static void *row_at(const Cell *cell, CellRows rows, size_t row) {
    return element_at(cell->dtype, rows.data, row * rows.stride);
}

static void *gate_at(const Cell *cell, const void *gates, size_t gate) {
    return element_at(cell->dtype, gates, gate * cell->hidden);
}

/* Applies one of the cell's functions to `count` adjacent gates. */
static void activate(const Cell *cell, int function, void *gates, size_t count) {
    gate_apply(cell->functions[function], cell->clip, cell->dtype, gates, gates, count * cell->hidden);
}

static void multiply_add(const Cell *cell, const void *a, const void *b, const void *c, void *y) {
    real_multiply_add(cell->dtype, a, b, c, y, cell->hidden);
}

Status rnn_step(OpCall *call, const Cell *cell, const TimeStep *step) {
    TRY(add_recurrence(call, cell, step));
    for (size_t row = 0; row < step->rows; row++)
        if (step_is_active(step, row))
            gate_apply(cell->functions[0], cell->clip, cell->dtype, row_at(cell, step->gates, row),
                       row_at(cell, step->h, row), cell->hidden);
    return OK;
}

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

/* h = candidate + update (h - candidate) */
static void gru_finish(const Cell *cell, void *gates, const void *linear, void *h) {
    void *candidate = gate_at(cell, gates, GRU_CANDIDATE);
    if (cell->linear_before_reset)
        multiply_add(cell, gate_at(cell, gates, GRU_RESET), linear, candidate, candidate);
    activate(cell, 1, candidate, 1);
    real_accumulate(cell->dtype, candidate, 1, -1, h, cell->hidden);
    multiply_add(cell, gate_at(cell, gates, GRU_UPDATE), h, candidate, h);
}

Status gru_step(OpCall *call, const Cell *cell, const TimeStep *step) {
    TRY(add_recurrence(call, cell, step));
    for (size_t row = 0; row < step->rows; row++) {
        void *gates = row_at(cell, step->gates, row);
        activate(cell, 0, gates, 2);
        if (!cell->linear_before_reset)
            multiply_add(cell, gate_at(cell, gates, GRU_RESET), row_at(cell, step->h, row), NULL,
                         row_at(cell, step->spare, row));
    }
    const CellRows candidates = {gate_at(cell, step->gates.data, GRU_CANDIDATE), step->gates.stride};
    if (cell->linear_before_reset)
        TRY(cell_multiply(call, step->rows, step->h, &cell->candidate, cell->candidate_bias, false,
                          step->spare));
    else
        TRY(cell_multiply(call, step->rows, step->spare, &cell->candidate, NULL, true, candidates));
    for (size_t row = 0; row < step->rows; row++)
        if (step_is_active(step, row))
            gru_finish(cell, row_at(cell, step->gates, row), row_at(cell, step->spare, row),
                       row_at(cell, step->h, row));
    return OK;
}

/* The peepholes are in the same order. */
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };

static void lstm_peep(const Cell *cell, void *gates, int which, const void *c) {
    void *gate = gate_at(cell, gates, which);
    multiply_add(cell, gate_at(cell, cell->peepholes, which), c, gate, gate);
    activate(cell, 0, gate, 1);
}

static void lstm_finish(const Cell *cell, void *gates, void *c, void *h) {
    void *input = gate_at(cell, gates, LSTM_INPUT), *forget = gate_at(cell, gates, LSTM_FORGET);
    void *candidate = gate_at(cell, gates, LSTM_CANDIDATE);
    if (cell->peepholes) {
        lstm_peep(cell, gates, LSTM_INPUT, c);
        lstm_peep(cell, gates, LSTM_FORGET, c);
    } else {
        activate(cell, 0, gates, 3);
    }
    if (cell->input_forget)
        real_affine(cell->dtype, input, -1, 1, forget, cell->hidden);
    activate(cell, 1, candidate, 1);
    multiply_add(cell, input, candidate, NULL, candidate);
    multiply_add(cell, forget, c, candidate, c);
    if (cell->peepholes)
        lstm_peep(cell, gates, LSTM_OUTPUT, c);
    /* As in ONNX Runtime, `clip` bounds the gates but not the cell state. */
    gate_apply(cell->functions[2], INFINITY, cell->dtype, c, h, cell->hidden);
    multiply_add(cell, gate_at(cell, gates, LSTM_OUTPUT), h, NULL, h);
}

Status lstm_step(OpCall *call, const Cell *cell, const TimeStep *step) {
    TRY(add_recurrence(call, cell, step));
    for (size_t row = 0; row < step->rows; row++)
        if (step_is_active(step, row))
            lstm_finish(cell, row_at(cell, step->gates, row), row_at(cell, step->c, row),
                        row_at(cell, step->h, row));
    return OK;
}
