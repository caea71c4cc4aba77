/* Imports a definition only to check it and to learn its types and shapes. That needs no engine. */
#ifndef ENGINE_COMPILE_PROBE_H
#define ENGINE_COMPILE_PROBE_H

#include "engine/ir/graph.h"

/* The graph lives in `arena` and borrows from the definition. Its nodes are typed and nothing more. */
Status probe_types(const onnxd_graph *definition, Arena *arena, Graph **graph);
/* As probe_types, with the nodes checked in full and Edge.known set. */
Status probe_shapes(const onnxd_graph *definition, Arena *arena, Graph **graph);

/* Checks a definition, and gives its outputs their true types and whatever is proven of their shapes. */
Status complete_outputs(onnxd_graph *definition);

#endif
