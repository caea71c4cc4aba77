/* A frame: the values of one pass through one graph. Steps whose producers have ended may run at once. */
#ifndef ENGINE_EXEC_FRAME_H
#define ENGINE_EXEC_FRAME_H

#include "engine/exec/plan.h"

typedef struct {
    Context *context;
    Plan *plan;
    Value **values;          /* by slot; the frame owns those that the plan does not have */
    _Atomic uint32_t *reads; /* by slot: how many are still to come */
} Frame;

/* Takes over the plan's reference, and on success those in `inputs`, which it sets to NULL.
 * Follow it with frame_end, also when it fails. */
Status frame_begin(Frame *frame, Context *context, Plan *plan, Value **inputs);
Status frame_run_step(Frame *frame, const PlanStep *step);
/* In place of frame_run_step, for a node that was run elsewhere. Takes over the references in `outputs`. */
void frame_end_step(Frame *frame, const Node *node, Value *const *outputs);
/* Tells the run's profile of a call that began at `start` and has just ended. */
void report_call(const OpCall *op, int64_t start);
/* A new reference to each wanted output, and NULL for the others. */
void frame_outputs(const Frame *frame, Value **outputs);
/* Also safe on a zeroed or ended frame. */
void frame_end(Frame *frame);

#endif
