/* What an operator calls while a model is compiled. */
#ifndef ENGINE_OP_COMPILING_H
#define ENGINE_OP_COMPILING_H

#include "engine/op/row.h"
#include "kernels/gemm/route.h"

struct Compiler {
    Arena *arena;                /* the model's */
    Arena *temporary;            /* freed when compiling ends */
    onnxd_budget *budget;        /* for tensors that the model keeps */
    struct WeightStore *weights; /* where `pack` asks for the layouts of constants */
    GemmRoute route;
    bool optimize;
    bool types_only; /* importing stops at each node's `types` */
    onnxd_engine *engine;
    struct Scope *scope;     /* import.c's */
    struct Emitter *emitter; /* emit.c's */
    /* What the passes may take in all. Beyond it, nodes are left as they are. */
    int64_t passes_deadline;
    size_t folding_bytes;  /* in use of `budget`, with folded constants */
    struct Folded *folded; /* folding.c's */
};

/* Allocates node->params, cleared, and points `pointer` at it. */
#define OP_PARAMS(node, compiler, pointer) op_params(node, compiler, sizeof(*(pointer)), (void *)&(pointer))
Status op_params(Node *node, Compiler *compiler, size_t size, void *result);

/* Uncleared memory aligned to 64 bytes, which the model keeps: for large tables of the operator's own. */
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

#endif
