/* What layout rules are written with. A node that runs channels-last is followed by a Transpose back, an
 * "exit". A node that reads an exit and can work channels-last reads through it and gets an exit of its own,
 * so exits move down the graph and those that meet the next Conv vanish. */
#ifndef ENGINE_OP_ANALYSIS_CHANNELS_LAST_H
#define ENGINE_OP_ANALYSIS_CHANNELS_LAST_H

#include "engine/op/lower.h"

/* The rank of the channels-last tensor behind `edge`, or 0 if it is not an exit. */
int exit_rank(const Edge *edge);
int axis_when_last(int axis, int rank);
Edge *emit_exit_edge(Compiler *compiler, Edge *channels_last, int rank);
/* The same, as that output of the node being replaced. */
void emit_exit(Compiler *compiler, size_t position, Edge *channels_last, int rank);
/* `edge`, which has or broadcasts to `rank` axes, with its channels last. */
Edge *emit_entry(Compiler *compiler, Edge *edge, int rank);
/* For a node whose other inputs at `positions` list values by axis, and that has no other axes of its own. */
void move_by_lists(Compiler *compiler, const Node *node, int rank, uint32_t positions, int lists);

/* Whether `edge` is a constant of one element and at most `rank` axes. */
bool is_single_number(const Edge *edge, int rank);
/* The rule of an operator that works element by element on up to three inputs, which it may broadcast. */
NodeHook move_elementwise;
/* The rule of Transpose. A model's own way back from channels-last is an exit too, if it leads to a Conv. */
NodeHook adopt_exit;

#endif
