/* Many passes through one graph, side by side. Each has a frame and a plan of its own, so it computes what it
 * would alone. Only at a node that treats rows one by one (OpRules.row_inputs) do they meet: their rows are
 * laid end to end, and the node runs once, reading its weights once. */
#ifndef ENGINE_EXEC_LOCKSTEP_H
#define ENGINE_EXEC_LOCKSTEP_H

#include "engine/exec/frame.h"

/* `inputs` has the graph's inputs for each pass in turn, and `outputs` receives their outputs likewise, with
 * NULL for those not `wanted`. The caller releases whatever is in both afterwards, also on failure. */
Status run_in_lockstep(OpCall *call, const Graph *graph, const bool *wanted, size_t count, Value **inputs,
                       Value **outputs);

#endif
