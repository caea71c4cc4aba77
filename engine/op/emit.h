/* Building nodes in place of another, from an `expand` hook or a pass.
 *
 * A new node is of its operator's newest version, goes just before the node being replaced, keeps that
 * node's name for errors, and is checked, expanded and prepared like one from a file. Errors are sticky:
 * after one, every call does nothing and returns NULL, and the hook's caller reports it. So a NULL edge
 * may be passed on unchecked but not dereferenced; emit_ok tells. As an input, NULL is one left out. */
#ifndef ENGINE_OP_EMIT_H
#define ENGINE_OP_EMIT_H

#include "engine/op/compiling.h"
#include "engine/op/running.h"

typedef struct {
    Edge *const *items;
    size_t count;
} Edges;

typedef struct {
    const Attribute *items;
    size_t count;
} Attributes;

#define LIST_OF(List, Item, ...) ((List){(Item[]){__VA_ARGS__}, sizeof((Item[]){__VA_ARGS__}) / sizeof(Item)})
#define EDGES(...) LIST_OF(Edges, Edge *, __VA_ARGS__)
#define INTS(...) LIST_OF(Ints, int64_t, __VA_ARGS__)
#define ATTRS(...) LIST_OF(Attributes, Attribute, __VA_ARGS__)
#define NO_ATTRS ((Attributes){NULL, 0})

#define INT_ATTR(name, value) ((Attribute){name, ATTR_INT, {.i = (value)}, NULL})
#define FLOAT_ATTR(name, value) ((Attribute){name, ATTR_FLOAT, {.f = (value)}, NULL})
#define STRING_ATTR(name, value) ((Attribute){name, ATTR_STRING, {.s = (value)}, NULL})
#define INTS_ATTR(name, value) ((Attribute){name, ATTR_INTS, {.ints = (value)}, NULL})
/* The attribute if `given`, else a blank that is skipped. */
#define ATTR_IF(given, attribute) ((given) ? (attribute) : (Attribute){0})

/* A node with one output. */
Edge *emit(Compiler *compiler, OpId op, Edges inputs, Attributes attributes);
#define EMIT(compiler, op, ...) emit(compiler, op, EDGES(__VA_ARGS__), NO_ATTRS)
void emit_many(Compiler *compiler, OpId op, Edges inputs, Attributes attributes, Edge **outputs,
               size_t output_count);

/* A node of one of the engine's own operators, with one output. `params` is copied. Its flags apply and
 * its `prepare` is called; the node is the edge's producer unless the flags put a cast in between. */
Edge *emit_fused(Compiler *compiler, const OpImpl *impl, Edges inputs, const void *params, size_t params_size,
                 Type type);

/* A node like `original`, which has one output, on other inputs. */
Edge *emit_like(Compiler *compiler, const Node *original, Edges inputs);

Edge *emit_constant(Compiler *compiler, DType dtype, const Shape *shape, const void *elements);
/* Retains `tensor`. */
Edge *emit_tensor(Compiler *compiler, Value *tensor);
Edge *emit_ints(Compiler *compiler, Ints values);
Edge *emit_scalar(Compiler *compiler, DType dtype, double value);
/* `edge` itself if it is NULL or of that type already. */
Edge *emit_cast(Compiler *compiler, Edge *edge, DType dtype);
Edge *emit_transpose(Compiler *compiler, Edge *x, const int *axes, int rank);

/* `edge` stands in for that output of the node being replaced, if the output is not left out. An `expand`
 * that calls this must do so for every output that is there. */
void emit_output(Compiler *compiler, size_t position, Edge *edge);

bool emit_ok(const Compiler *compiler);

#endif
