/* The models of a pipeline, and what feeds each of their inputs. */
#ifndef ENGINE_API_COMPOSE_PART_H
#define ENGINE_API_COMPOSE_PART_H

#include "engine/ir/edit.h"

typedef struct Part Part;

/* An output or an input of an earlier model. With no `part`, the caller gives the input. */
typedef struct {
    Part *part;
    const onnxd_port *port;
} Feed;

struct Part {
    onnxd_graph *model;
    size_t number;             /* from 1 */
    onnxd_signature signature; /* a copy, which keeps the model's own names */
    Feed *feeds;               /* by input */
    bool *feeding, *kept;      /* by output */
    bool joined;
    Table values, sizes, functions; /* its own names, to those in the result */
};

/* Finds every input's feed, and checks its type and shape. */
Status link_parts(Part *parts, size_t part_count, const onnxd_link *items, size_t link_count, Arena *arena);

#endif
