/* The activation functions that a recurrent operator's attributes can name. */
#ifndef ENGINE_OPS_RECURRENT_GATE_H
#define ENGINE_OPS_RECURRENT_GATE_H

#include "engine/ops/op.h"

typedef enum {
    GATE_RELU,
    GATE_TANH,
    GATE_SIGMOID,
    GATE_AFFINE,
    GATE_LEAKY_RELU,
    GATE_THRESHOLDED_RELU,
    GATE_SCALED_TANH,
    GATE_HARD_SIGMOID,
    GATE_ELU,
    GATE_SOFTSIGN,
    GATE_SOFTPLUS,
    GATE_KIND_COUNT
} GateKind;

typedef struct {
    GateKind kind;
    float alpha, beta;
} GateFunction;

/* Reads `count` names, in any case. Only a function that has an alpha or a beta takes the next from its list.
 */
Status gate_functions_read(const String *names, size_t count, Floats alphas, Floats betas,
                           GateFunction *functions);

/* y = function(x clipped to [-clip, clip]), on floats or doubles. `y` may be `x`. */
void gate_apply(GateFunction function, float clip, DType dtype, const void *x, void *y, size_t count);

#endif
