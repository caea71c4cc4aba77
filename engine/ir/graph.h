/* The graph that is compiled and run: nodes joined by typed edges, with functions inlined and every
 * outer-scope name made an explicit input.
 *
 * Invariants
 * - Nodes are listed in topological order.
 * - Inputs change only through node_set_input, which keeps each edge's list of uses exact.
 * - The graph's outputs are the inputs of its `sink`, so they count as uses like any other.
 * - Everything lives in the model's arena, and nothing but the plan cache changes after compiling. */
#ifndef ENGINE_IR_GRAPH_H
#define ENGINE_IR_GRAPH_H

#include "engine/ir/schema.h"

typedef struct Edge Edge;
typedef struct Node Node;
typedef struct Graph Graph;

typedef struct Use {
    Node *node;
    size_t position;
    struct Use *previous, *next;
} Use;

/* One value of the graph: a node's output, an input of the graph, or a constant. */
struct Edge {
    const char *name; /* the file's, or "" */
    Type type;
    Node *producer;
    size_t position; /* among the producer's outputs */
    Value *constant; /* released by graph_sweep once nothing uses the edge */
    Use *uses;
    size_t use_count;
    const onnxd_port *declared;   /* of a main graph input: the shape that every run is held to */
    const struct Symbolic *known; /* what the analysis proved of it for all runs; may be NULL */
    size_t slot;                  /* its index in a run's values, once the graph is frozen */
    Edge *next_constant;
};

/* A graph attribute. The node's inputs from `first_capture` on feed the graph's captures. */
typedef struct {
    Graph *graph;
    size_t first_capture;
} Subgraph;

#define NODE_MAX_SUBGRAPHS 2

struct Node {
    const struct OpImpl *impl; /* NULL only in the sink */
    const Schema *schema;      /* NULL for the engine's own fused operators */
    const char *name;          /* of the file's node that this one stands for: for errors and profiles */
    const char *op_type;       /* likewise */
    const void *attrs;         /* the operator's generated attribute struct */
    void *params;              /* whatever `prepare` and `pack` worked out */
    Edge **inputs, **outputs;  /* NULL entries for those left out */
    size_t input_count, output_count;
    size_t capture_count; /* how many of the last inputs are captures of subgraphs */
    Subgraph subgraphs[NODE_MAX_SUBGRAPHS];
    size_t subgraph_count;
    Graph *graph; /* NULL once removed */
    Node *previous, *next;
    Use *uses;
    size_t input_capacity;
};

struct Graph {
    Arena *arena;
    Node *first, *sink; /* the sink is last in the list, and first in an empty graph */
    Edge **inputs;      /* the declared ones, then the captures */
    size_t input_count, capture_count;
    Edge *constants;
    bool is_swept;                 /* nothing has been added or lost a reader since graph_sweep */
    size_t slot_count, node_count; /* set by graph_freeze */
    struct PlanCache *plans;
};

/* The current node may be removed in the body, and nodes added before it. */
#define FOR_EACH_NODE(node, graph) \
    for (Node *node = (graph)->first; node != (graph)->sink; node = node_next(node))

static inline Node *node_next(const Node *node) {
    Node *next = node->next;
    while (!next->graph)
        next = next->next;
    return next;
}

static inline Edge *node_input(const Node *node, size_t position) {
    return position < node->input_count ? node->inputs[position] : NULL;
}

static inline Edge *node_output(const Node *node, size_t position) {
    return position < node->output_count ? node->outputs[position] : NULL;
}

/* The input's value if it is there and constant, else NULL. */
static inline Value *node_constant(const Node *node, size_t position) {
    const Edge *edge = node_input(node, position);
    return edge ? edge->constant : NULL;
}

/* The opset that introduced the node's version of its operator. */
static inline int node_version(const Node *node) {
    return node->schema->since;
}

static inline bool node_is(const Node *node, OpId op) {
    return node && node->schema && node->schema->op == op;
}

/* The only node that reads `edge`, if it reads it once and the edge is not a graph output; else NULL. */
static inline Node *edge_only_reader(const Edge *edge) {
    return edge && edge->use_count == 1 && edge->uses->node->impl ? edge->uses->node : NULL;
}

Status graph_new(Arena *arena, Graph **result);
Status graph_add_input(Graph *graph, const char *name, Type type, Edge **edge);
/* Takes over the caller's reference to `value`, also when it fails. */
Status graph_add_constant(Graph *graph, Type type, Value *value, Edge **edge);
/* Makes an existing edge a constant, as graph_add_constant does, detaching it from its producer. */
void edge_make_constant(Graph *graph, Edge *edge, Value *value);

/* A node just before `before`, named like `origin` (may be NULL), with no inputs and all outputs left out. */
Status node_new(Node *before, const Node *origin, size_t output_count, Node **result);
/* `edge` may be NULL. The list of inputs grows as needed. */
Status node_set_input(Node *node, size_t position, Edge *edge);
Status node_add_output(Node *node, size_t position, Type type);
void node_move_before(Node *node, Node *before);
void node_remove_inputs(Node *node);
void node_remove(Node *node);
/* Whether nothing reads any of its outputs. */
bool node_is_unused(const Node *node);
/* Every reader of `edge` reads `replacement` instead. */
void edge_replace(Edge *edge, Edge *replacement);
/* Releases the value of a constant that nothing uses. */
void edge_drop_if_unused(Edge *edge);

/* Removes nodes, optional outputs and constants that nothing uses. */
void graph_sweep(Graph *graph);

#endif
