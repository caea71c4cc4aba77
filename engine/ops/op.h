/* What an operator's file includes. An operator is a row in its family's table: engine/op/row.h lists its
 * hooks, and the other two headers what they may call.
 *
 * While compiling, in this order, on one thread:  types, expand, prepare, (the passes), pack.
 * For each new set of input shapes:               shape.
 * For each run, on any thread, many at once:      run.
 *
 * Hooks free nothing: the model owns what the first four allocate, the plan what `shape` does and the
 * call what `run` does, so every error path is a plain return. The caller adds the node's name, its
 * operator and its input shapes to an error; the hook names the offending value. */
#ifndef ENGINE_OPS_OP_H
#define ENGINE_OPS_OP_H

#include "engine/op/compiling.h"
#include "engine/op/row.h"
#include "engine/op/running.h"

#endif
