/* An operator's row, which holds all that the engine knows of it, and the registry of rows. */
#ifndef ENGINE_OP_ROW_H
#define ENGINE_OP_ROW_H

#include "engine/ir/graph.h"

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
    OP_HALF_VIA_F32 = 1 << 3, /* ... float in place of float16 and bfloat16 */
    OP_INT_VIA_I64 = 1 << 5,  /* ... int64 in place of the 8-, 16- and 32-bit integers */
    /* Runs with denormals as they are; other operators see and produce zero in their place. */
    OP_KEEPS_DENORMALS = 1 << 6,
    /* The attributes are large and read only up to `prepare`, so the model keeps no copy. */
    OP_TRANSIENT_ATTRS = 1 << 7,
    /* The time that `run` takes depends on the values of the inputs, not just on their shapes. */
    OP_VARIABLE_TIME = 1 << 8,
    /* Not filled in yet: the row serves nothing. */
    OP_SCAFFOLD = 1 << 9,
    /* float16 and bfloat16 are part of what it means, so its values are rounded to them. Other built-in
     * operators get floats in their place, as do custom ones with OP_HALF_VIA_F32 (compile/half.h). */
    OP_KEEPS_HALF = 1 << 10,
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
    const struct OpRules *rules; /* engine/op/analysis/rules.h; may be NULL */

    /* Sets the output types that the schema leaves open (op_set_type), and imports subgraphs. */
    Status (*types)(Node *node, Compiler *compiler);
    /* Stands other nodes in for this one (emit.h). If it calls no emit_output, the node stays. */
    Status (*expand)(Node *node, Compiler *compiler);
    /* Checks attributes, fills node->params, and turns old versions' attributes into constant inputs. */
    Status (*prepare)(Node *node, Compiler *compiler);
    /* Asks the store of weights (engine/weights) for layouts of constant inputs. It may then drop them:
     * node_set_input(node, i, NULL). `run` must also work without it: constant folding comes first, and
     * weights may be inputs. */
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

#endif
