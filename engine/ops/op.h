/* The operator interface. An operator is a row in its family's table; docs/architecture.md has the tour.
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

#include "engine/graph/graph.h"
#include "kernels/gemm/route.h"

typedef struct Compiler Compiler;
typedef struct OpCall OpCall;

enum {
    /* Output 0 is input 0 with another shape. There is no `run`. */
    OP_VIEW = 1 << 0,
    /* Reads the shapes of its inputs and never their elements, so that planning can fold it. */
    OP_SHAPE_ONLY = 1 << 1,
    /* Equal inputs may give different outputs: never folded or merged. */
    OP_RANDOM = 1 << 2,
    /* Casts are put around the node, and its edges retyped, so that every later hook sees ... */
    OP_HALF_VIA_F32 = 1 << 3,  /* ... float in place of float16 and bfloat16 */
    OP_FLOAT_VIA_F64 = 1 << 4, /* ... double in place of float, float16 and bfloat16 */
    OP_INT_VIA_I64 = 1 << 5,   /* ... int64 in place of the 8-, 16- and 32-bit integers */
    /* Runs with denormals as they are; other operators see and produce zero in their place. */
    OP_KEEPS_DENORMALS = 1 << 6,
    /* The attributes are large and read only up to `prepare`, so the model keeps no copy. */
    OP_TRANSIENT_ATTRS = 1 << 7,
    /* The time that `run` takes depends on the values of the inputs, not just on their shapes. */
    OP_VARIABLE_TIME = 1 << 8,
    /* Not filled in yet: the row serves nothing. */
    OP_SCAFFOLD = 1 << 9,
};

#define INPUT_BIT(position) (1u << (position))

typedef struct OpImpl {
    OpId op;
    uint16_t since, until; /* the schema versions that it serves, inclusive; 0 leaves an end open */
    uint32_t flags;
    uint32_t shape_reads; /* INPUT_BITs of the inputs whose elements `shape` reads */
    uint32_t in_place;  /* INPUT_BITs of the inputs that output 0 may overwrite, given equal type and shape */
    const void *family; /* the row's own data, such as the loops of an elementwise operator */
    const char *name;   /* only for the engine's own fused operators, which have no `op` and no table */

    /* Sets the output types that the schema leaves open (op_set_type), and imports subgraphs. */
    Status (*types)(Node *node, Compiler *compiler);
    /* Stands other nodes in for this one (emit.h). If it calls no emit_output, the node stays. */
    Status (*expand)(Node *node, Compiler *compiler);
    /* Checks attributes, fills node->params, and turns old versions' attributes into constant inputs. */
    Status (*prepare)(Node *node, Compiler *compiler);
    /* Lays out constant inputs for speed. It may then drop them: node_set_input(node, i, NULL).
     * `run` must also work without it: constant folding comes first, and weights may be inputs. */
    Status (*pack)(Node *node, Compiler *compiler);
    /* Validates shapes and sets every output's (op_set_shape). Only `shape_reads` inputs have elements.
     * Without this hook, `run` makes the outputs itself (op_output, op_set_output). */
    Status (*shape)(OpCall *call);
    /* After `shape`, the outputs are allocated and undefined, and `run` is skipped if all are empty. */
    Status (*run)(OpCall *call);
} OpImpl;

typedef struct {
    const OpImpl *rows;
    size_t count;
    const Operator *custom; /* the operator of a user's own domain that the rows serve, or NULL */
} OpFamily;

/* Write these at the start of a line: that is how the build finds every family. */
#define OP_FAMILY(name, table) OP_CUSTOM_FAMILY(name, table, NULL)
#define OP_CUSTOM_FAMILY(name, table, custom) \
    extern const OpFamily op_family_##name;   \
    const OpFamily op_family_##name = {table, COUNT_OF(table), custom}

/* ---- The registry ---- */

/* Operator number `index`: those of the generated tables, then the custom ones. NULL past the last. */
const Operator *op_at(size_t index);
/* As operator_find, with the custom operators. */
const Operator *op_find(const char *domain, const char *name);
/* The row that serves `schema`, or NULL. Of two, the one that starts later wins. */
const OpImpl *op_resolve(const Schema *schema);
/* Whether models may use the operator. A small build also has rows that are only there to be emitted. */
bool op_is_selected(const Schema *schema);

/* ---- While compiling ---- */

struct Compiler {
    Arena *arena;         /* the model's */
    Arena *temporary;     /* freed when compiling ends */
    onnxd_budget *budget; /* for tensors that the model keeps */
    GemmRoute route;
    bool optimize;
    bool types_only; /* importing stops at each node's `types` */
    onnxd_engine *engine;
    struct Scope *scope;     /* import.c's */
    struct Emitter *emitter; /* emit.c's */
    /* What the passes may take in all. Beyond it, nodes are left as they are. */
    int64_t passes_deadline;
    size_t folding_bytes; /* in use of `budget`, with folded constants */
};

/* Allocates node->params, cleared, and points `pointer` at it. */
#define OP_PARAMS(node, compiler, pointer) op_params(node, compiler, sizeof(*(pointer)), (void *)&(pointer))
Status op_params(Node *node, Compiler *compiler, size_t size, void *result);

/* Uncleared memory aligned to 64 bytes, which the model keeps: for packed weights and large tables. */
#define OP_WEIGHTS(compiler, pointer, count) \
    op_weights(compiler, count, sizeof(*(pointer)), (void *)&(pointer))
Status op_weights(Compiler *compiler, size_t count, size_t size, void *result);

/* Does nothing for an output that is left out. */
void op_set_type(Node *node, size_t position, Type type);
/* As op_set_type, from an attribute that holds an element type's number. */
Status op_set_dtype(Node *node, size_t position, int64_t dtype);

/* Gives the node a new constant input. */
Status op_set_constant(Node *node, Compiler *compiler, size_t position, DType dtype, const Shape *shape,
                       const void *elements);

/* Sets *choice to the index of a string attribute's value among `choices`; the error lists them. */
#define OP_CHOICE(name, value, choice, ...) \
    op_choice(name, value, (const char *const[]){__VA_ARGS__, NULL}, choice)
Status op_choice(const char *name, String value, const char *const *choices, int *choice);

/* From `types`: imports a graph attribute, whose inputs have the given types, as the node's next subgraph.
 * The outer values that it reads are added to the node's inputs. Its outputs are graph->sink->inputs. */
Status op_import_subgraph(Node *node, Compiler *compiler, const GraphDef *definition, const Type *input_types,
                          size_t input_count, Graph **graph);

/* ---- While planning and running ---- */

struct OpCall {
    const Node *node;
    const void *attrs, *params, *family; /* the node's and its row's */
    /* NULL for one left out. Both arrays can be indexed up to SCHEMA_MAX_PARAMS whatever the counts. */
    Value **in, **out;
    size_t input_count, output_count; /* without captures */
    const void *state;                /* what `shape` left for `run` (OP_STATE) */
    double flops;                     /* `shape` may set it, for profiles and scheduling */
    GemmRoute route;
    onnxd_budget *budget;
    struct Context *context; /* the executor's */
    Arena *arena;            /* likewise */
};

/* From `shape`. Refuses negative and oversized shapes. Does nothing for an output that is left out. */
Status op_set_shape(OpCall *call, size_t position, const Shape *shape);
/* As op_set_shape, for an output that is the elements of input 0 from number `first` on. It is not copied,
 * `run` must not write it, and `run` is skipped if every output is such a view. */
Status op_set_view(OpCall *call, size_t position, size_t first, const Shape *shape);
/* A `shape` hook: output 0 is shaped like input 0. */
Status op_same_shape(OpCall *call);

/* From `shape`: allocates call->state, cleared, and points `pointer` at it. It must not point into the
 * inputs, and `run` must not change it: many runs share it. OP_PLAN_ARRAY makes more that it may point to. */
#define OP_STATE(call, pointer) op_state(call, sizeof(*(pointer)), (void *)&(pointer))
#define OP_PLAN_ARRAY(call, pointer, count) ARENA_NEW((call)->arena, pointer, count)
Status op_state(OpCall *call, size_t size, void *result);

/* From `run` without `shape`: allocates call->out[position] with its edge's element type. It stays NULL for
 * an output that is left out. */
Status op_output(OpCall *call, size_t position, const Shape *shape);
/* From `run`: makes `value` the output, in place of any allocated one, taking over the caller's reference. */
void op_set_output(OpCall *call, size_t position, Value *value);

/* From `run`: whether an `in_place` input is a sequence that nothing else will read. */
bool op_owns_sequence(const OpCall *call, size_t position);

/* Uncleared memory aligned to 64 bytes, until the hook returns. The product is overflow-checked.
 * A string output may point into it: outputs are sealed first. */
#define OP_SCRATCH(call, pointer, count) op_scratch(call, count, sizeof(*(pointer)), (void *)&(pointer))
Status op_scratch(OpCall *call, size_t count, size_t size, void *result);
/* A tensor that lives until the hook returns, unless it is retained. */
Status op_temporary(OpCall *call, DType dtype, const Shape *shape, Value **tensor);

/* Fails once the run is cancelled or past its deadline, and lets other models have their turn. A loop that
 * can take longer than a millisecond outside op_parallel calls it about that often. Not from a tile. */
Status op_checkpoint(OpCall *call);

typedef struct {
    size_t begin, end;
    void *scratch; /* this thread's own, aligned to 64 bytes, uncleared */
} Tile;

typedef void TileFunction(void *argument, Tile tile);

/* Calls `function` on ranges that together cover [0, count), on idle workers too when that pays.
 * `cycles` is a rough cost of one item. It passes checkpoints between tiles. Not from a tile. */
Status op_parallel_scratch(OpCall *call, size_t count, double cycles, size_t scratch_bytes,
                           TileFunction *function, void *argument);

static inline Status op_parallel(OpCall *call, size_t count, double cycles, TileFunction *function,
                                 void *argument) {
    return op_parallel_scratch(call, count, cycles, 0, function, argument);
}

/* How many threads could work on a parallel loop that began now: 1 when the pool is busy. */
int op_threads(const OpCall *call);

/* Runs the node's subgraph number `index` on its declared inputs; the captures are added here. It takes
 * over the references in `inputs`, also when it fails, so that a loop's state can be updated in place.
 * On success the caller owns a reference to each of `outputs`. */
Status op_call_subgraph(OpCall *call, size_t index, Value **inputs, Value **outputs);

#endif
