/* Running a recurrent operator through time.
 *
 * The inputs of all steps are projected in one product. The steps then run in lanes, each a direction and a
 * part of the batch, which share nothing and so go to different threads. A lone lane threads its products
 * instead. */
#include "engine/ops/linalg/product.h"
#include "engine/ops/real.h"
#include "engine/ops/recurrent/recurrent.h"

#include <inttypes.h>

/* Lanes meet for a checkpoint about this often. */
#define SEGMENT_CYCLES 4e6
/* Reading the weights costs a step as much as this many rows of arithmetic, so lanes are no narrower. */
#define LANE_MIN_ROWS 4

typedef struct {
    Cell cell;
    void *gates;         /* [steps and batch in the order of X, width] */
    char *h, *c, *spare; /* [batch, hidden] */
} Direction;

typedef struct {
    const OpCall *call;
    const RecurrentParams *params;
    const CellKind *kind;
    RecurrentSizes sizes;
    DType dtype;
    const int32_t *lengths;
    size_t longest;
    Direction directions[MAX_DIRECTIONS];
    size_t parts;      /* of the batch */
    size_t begin, end; /* the current segment, in steps taken */
} Unroll;

static Status read_lengths(Unroll *unroll) {
    const Value *lengths = unroll->call->in[IN_LENGTHS];
    unroll->lengths = lengths ? lengths->i32 : NULL;
    unroll->longest = lengths ? 0 : unroll->sizes.steps;
    for (size_t i = 0; lengths && i < lengths->count; i++) {
        const int32_t length = lengths->i32[i];
        if (length < 0 || (size_t)length > unroll->sizes.steps)
            return invalid_input("sequence_lens holds %" PRId32 ", outside [0, %zu]", length,
                                 unroll->sizes.steps);
        unroll->longest = MAX(unroll->longest, (size_t)length);
    }
    return OK;
}

/* A row of an initial or final state. */
static void *state_at(const Unroll *unroll, const Value *state, size_t direction, size_t row) {
    const size_t at = unroll->params->batch_first ? row * unroll->params->directions + direction
                                                  : direction * unroll->sizes.batch + row;
    return element_at(unroll->dtype, state->data, at * unroll->sizes.hidden);
}

static void *output_at(const Unroll *unroll, size_t time, size_t direction, size_t row) {
    const size_t directions = unroll->params->directions;
    const size_t at = unroll->params->batch_first
                          ? (row * unroll->sizes.steps + time) * directions + direction
                          : (time * directions + direction) * unroll->sizes.batch + row;
    return element_at(unroll->dtype, unroll->call->out[OUT_Y]->data, at * unroll->sizes.hidden);
}

static size_t row_bytes(const Unroll *unroll) {
    return unroll->sizes.hidden * dtype_size(unroll->dtype);
}

/* A sequence of length 0 ends in zeros, as it does in ONNX Runtime. */
static Status start_state(OpCall *call, const Unroll *unroll, const Value *initial, size_t direction,
                          char **state) {
    const size_t bytes = row_bytes(unroll);
    TRY(OP_SCRATCH(call, *state, unroll->sizes.batch * bytes));
    for (size_t row = 0; row < unroll->sizes.batch; row++)
        if (initial && (!unroll->lengths || unroll->lengths[row]))
            memcpy(*state + row * bytes, state_at(unroll, initial, direction, row), bytes);
        else
            memset(*state + row * bytes, 0, bytes);
    return OK;
}

static void store_state(const Unroll *unroll, const char *state, size_t direction, Value *final) {
    for (size_t row = 0; final && row < unroll->sizes.batch; row++)
        memcpy(state_at(unroll, final, direction, row), state + row * row_bytes(unroll), row_bytes(unroll));
}

/* The sum of the input and recurrent biases, but for the one that linear_before_reset keeps inside the cell.
 */
static Status sum_biases(OpCall *call, const Unroll *unroll, size_t direction, Cell *cell, void **sum) {
    const DType dtype = unroll->dtype;
    const size_t width = unroll->kind->gates * cell->hidden;
    const size_t summed = cell->linear_before_reset ? width - cell->hidden : width;
    const void *biases = element_at(dtype, call->in[IN_BIAS]->data, direction * 2 * width);
    TRY(op_scratch(call, width, dtype_size(dtype), (void *)sum));
    memcpy(*sum, biases, width * dtype_size(dtype));
    real_accumulate(dtype, element_at(dtype, biases, width), 1, 1, *sum, summed);
    cell->candidate_bias = element_at(dtype, biases, width + summed);
    return OK;
}

static Status start_direction(OpCall *call, Unroll *unroll, size_t number) {
    const RecurrentParams *params = unroll->params;
    const RecurrentSizes *sizes = &unroll->sizes;
    Direction *direction = &unroll->directions[number];
    DirectionWeights weights = params->weights[number];
    if (!params->packed)
        TRY(recurrent_lay_out(NULL, call, unroll->kind, call->in[IN_W], call->in[IN_R], number, &weights));
    direction->cell = (Cell){
        unroll->dtype,     sizes->hidden,        params->functions + number * unroll->kind->function_count,
        params->clip,      params->input_forget, params->linear_before_reset,
        weights.recurrent, weights.candidate};
    if (call->in[IN_PEEPHOLES])
        direction->cell.peepholes =
            element_at(unroll->dtype, call->in[IN_PEEPHOLES]->data, number * 3 * sizes->hidden);
    void *bias = NULL;
    if (call->in[IN_BIAS])
        TRY(sum_biases(call, unroll, number, &direction->cell, &bias));
    TRY(start_state(call, unroll, call->in[IN_H], number, &direction->h));
    TRY(start_state(call, unroll, call->in[IN_C], number, &direction->c));
    TRY(start_state(call, unroll, NULL, number, &direction->spare));

    const size_t rows = (params->batch_first ? sizes->steps : unroll->longest) * sizes->batch;
    TRY(op_scratch(call, rows, unroll->kind->gates * row_bytes(unroll), (void *)&direction->gates));
    return cell_multiply(call, rows, (CellRows){call->in[IN_X]->data, sizes->inputs}, &weights.input, bias,
                         false, (CellRows){direction->gates, weights.input.n});
}

/* Takes a lane through the current segment. `call` is as for cell_multiply. */
static Status run_lane(OpCall *call, const Unroll *unroll, size_t lane) {
    const RecurrentSizes *sizes = &unroll->sizes;
    const size_t number = lane / unroll->parts, part = lane % unroll->parts;
    const size_t first = sizes->batch * part / unroll->parts, bytes = row_bytes(unroll);
    const size_t width = unroll->kind->gates * sizes->hidden;
    const bool batch_first = unroll->params->batch_first;
    const Direction *direction = &unroll->directions[number];
    TimeStep step = {.rows = sizes->batch * (part + 1) / unroll->parts - first,
                     .gates.stride = batch_first ? sizes->steps * width : width,
                     .h = {direction->h + first * bytes, sizes->hidden},
                     .c = {direction->c + first * bytes, sizes->hidden},
                     .spare = {direction->spare + first * bytes, sizes->hidden},
                     .lengths = unroll->lengths ? unroll->lengths + first : NULL};
    for (size_t taken = unroll->begin; taken < unroll->end; taken++) {
        step.time = number == 1 || unroll->params->reverse ? unroll->longest - 1 - taken : taken;
        const size_t at = batch_first ? first * sizes->steps + step.time : step.time * sizes->batch + first;
        step.gates.data = element_at(unroll->dtype, direction->gates, at * width);
        TRY(unroll->kind->step(call, &direction->cell, &step));
        for (size_t row = 0; row < step.rows && unroll->call->out[OUT_Y]; row++)
            if (step_is_active(&step, row))
                memcpy(output_at(unroll, step.time, number, first + row),
                       direction->h + (first + row) * bytes, bytes);
    }
    return OK;
}

static void lane_tile(void *argument, Tile tile) {
    for (size_t lane = tile.begin; lane < tile.end; lane++)
        run_lane(NULL, argument, lane);
}

static Status run_steps(OpCall *call, Unroll *unroll) {
    const RecurrentSizes *sizes = &unroll->sizes;
    const size_t directions = unroll->params->directions, threads = op_threads(call);
    unroll->parts = MAX(MIN(threads / directions, sizes->batch / LANE_MIN_ROWS), 1);
    const size_t lanes = directions * unroll->parts, rows = MAX(sizes->batch / unroll->parts, LANE_MIN_ROWS);
    const double step_cycles = 100 + (double)rows * unroll->kind->gates * sizes->hidden *
                                         (1 + sizes->hidden * PRODUCT_CYCLES_PER_TERM);
    const size_t segment = (size_t)(SEGMENT_CYCLES / step_cycles) + 1;
    for (unroll->begin = 0; unroll->begin < unroll->longest; unroll->begin = unroll->end) {
        unroll->end = MIN(unroll->begin + segment, unroll->longest);
        if (lanes == 1)
            TRY(run_lane(threads > 1 || step_cycles > SEGMENT_CYCLES ? call : NULL, unroll, 0));
        else
            TRY(op_parallel(call, lanes, step_cycles * (unroll->end - unroll->begin), lane_tile, unroll));
        TRY(op_checkpoint(call));
    }
    return OK;
}

Status recurrent_unroll(OpCall *call) {
    Unroll unroll = {call, call->params, call->family, *(const RecurrentSizes *)call->state,
                     call->in[IN_X]->dtype};
    TRY(read_lengths(&unroll));
    if (unroll.lengths && call->out[OUT_Y])
        memset(call->out[OUT_Y]->data, 0, tensor_bytes(call->out[OUT_Y]));
    for (size_t i = 0; i < unroll.params->directions; i++)
        TRY(start_direction(call, &unroll, i));
    TRY(run_steps(call, &unroll));
    for (size_t i = 0; i < unroll.params->directions; i++) {
        store_state(&unroll, unroll.directions[i].h, i, call->out[OUT_H]);
        store_state(&unroll, unroll.directions[i].c, i, call->out[OUT_C]);
    }
    return OK;
}
