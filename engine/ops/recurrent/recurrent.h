/* What recurrent.c, which reads and checks RNN, GRU and LSTM nodes, hands to unroll.c, which runs them. */
#ifndef ENGINE_OPS_RECURRENT_RECURRENT_H
#define ENGINE_OPS_RECURRENT_RECURRENT_H

#include "engine/ops/recurrent/cell.h"

enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_H, IN_C, IN_PEEPHOLES };
enum { OUT_Y, OUT_H, OUT_C };

#define MAX_DIRECTIONS 2
#define MAX_FUNCTIONS 3

/* A row's `family`. */
typedef struct {
    size_t gates, recurrent_gates; /* the rest are in a Cell's `candidate` */
    StepFunction *step;
    size_t function_count;
    GateFunction default_functions[MAX_FUNCTIONS];
} CellKind;

typedef struct {
    CellWeights input, recurrent, candidate;
} DirectionWeights;

typedef struct {
    size_t directions;
    bool reverse, batch_first, input_forget, linear_before_reset;
    float clip;
    int64_t declared_hidden; /* 0 without the attribute */
    GateFunction functions[MAX_DIRECTIONS * MAX_FUNCTIONS];
    bool packed; /* then W and R are dropped, and these stand for them */
    Shape w_shape, r_shape;
    DirectionWeights weights[MAX_DIRECTIONS];
} RecurrentParams;

typedef struct {
    size_t steps, batch, inputs, hidden;
} RecurrentSizes;

/* Makes one direction's weights from checked W and R: for the model given a `compiler`, else for the `call`.
 */
Status recurrent_lay_out(Compiler *compiler, OpCall *call, const CellKind *kind, Value *w, Value *r,
                         size_t direction, DirectionWeights *weights);

/* The `run` hook. */
Status recurrent_unroll(OpCall *call);

#endif
