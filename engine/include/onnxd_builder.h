/* Builds ONNX graphs in C. onnxd_operators.h adds a typed function for each operator.
 *
 * - Errors are sticky: after the first, every call does nothing and returns NULL, and onnxd_builder_finish
 *   reports it. So a chain of calls needs one check.
 * - Arguments are copied. Terms and subgraphs belong to their builder, which one thread uses at a time.
 * - A shape is text: sizes, names or "?" between commas, as in "batch, 3, ?". "" is a scalar's, and NULL
 *   leaves even the rank open.
 *
 * onnxd.h states what later releases may change. */
#ifndef ONNXD_BUILDER_H
#define ONNXD_BUILDER_H

#include "onnxd.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct onnxd_builder onnxd_builder;
/* A value in the graph: an input, a constant or any output of a node. */
typedef struct onnxd_term onnxd_term;
typedef struct onnxd_subgraph onnxd_subgraph;

/* `opset` is that of the default domain. */
onnxd_error *onnxd_builder_new(int64_t opset, onnxd_builder **builder);
/* Chooses another domain's opset, before its first node. ai.onnx.ml starts at 3 and the others at 1. */
void onnxd_builder_import(onnxd_builder *builder, const char *domain, int64_t opset);
void onnxd_builder_metadata(onnxd_builder *builder, const char *key, const char *value);
/* The first error so far, or NULL. It is lent. */
const onnxd_error *onnxd_builder_error(const onnxd_builder *builder);
/* Consumes the builder, also when it fails. What no output depends on is left out, except for inputs. */
onnxd_error *onnxd_builder_finish(onnxd_builder *builder, onnxd_graph **graph);
/* For a builder that will not be finished. */
void onnxd_builder_free(onnxd_builder *builder);

/* ---- Terms ---- */

static inline onnxd_type onnxd_tensor_of(onnxd_dtype dtype) {
    onnxd_type type = {dtype, ONNXD_UNDEFINED, false, false};
    return type;
}

/* The next input of the graph, or of the open subgraph. `name` may be NULL until later. */
onnxd_term *onnxd_builder_input(onnxd_builder *builder, const char *name, onnxd_type type, const char *shape);
/* Makes `term` the next output likewise, and returns the term that stands for that output. */
onnxd_term *onnxd_builder_output(onnxd_builder *builder, const char *name, onnxd_term *term);
/* Equal constants are one term. `shape` has numbers only; strings are given as onnxd_string. */
onnxd_term *onnxd_builder_constant(onnxd_builder *builder, onnxd_dtype dtype, const char *shape,
                                   const void *elements);
/* As onnxd_builder_constant, but retains a filled tensor and copies nothing. */
onnxd_term *onnxd_builder_tensor(onnxd_builder *builder, onnxd_value *tensor);

/* Names or renames a term. Inside a subgraph a name that is taken gets a suffix. */
void onnxd_builder_name(onnxd_builder *builder, onnxd_term *term, const char *name);
/* The visible term of that name. That there is none is an error. */
onnxd_term *onnxd_builder_find(onnxd_builder *builder, const char *name);
/* Declares the shape of an input anew, or that of an output as far as it cannot be inferred. */
void onnxd_builder_shape(onnxd_builder *builder, onnxd_term *term, const char *shape);
/* Replaces a named size in the shapes declared so far by `size`: a number, another name or "?". */
void onnxd_builder_size(onnxd_builder *builder, const char *name, const char *size);
/* All zeros for NULL. */
onnxd_type onnxd_term_type(const onnxd_term *term);

/* Between these, inputs, nodes and outputs go to a subgraph, which can read the terms around it.
 * It is for one attribute of a node that comes after its end. */
void onnxd_builder_begin(onnxd_builder *builder);
onnxd_subgraph *onnxd_builder_end(onnxd_builder *builder);

/* ---- Nodes ---- */

/* A zeroed attribute of any kind is left out, so numbers are made by the two functions below. */
typedef struct {
    int64_t value;
    bool given;
} onnxd_int_attribute;

typedef struct {
    float value;
    bool given;
} onnxd_float_attribute;

static inline onnxd_int_attribute onnxd_int(int64_t value) {
    onnxd_int_attribute attribute = {value, true};
    return attribute;
}

static inline onnxd_float_attribute onnxd_float(float value) {
    onnxd_float_attribute attribute = {value, true};
    return attribute;
}

typedef struct {
    const int64_t *items;
    size_t count;
} onnxd_ints;

typedef struct {
    const float *items;
    size_t count;
} onnxd_floats;

typedef struct {
    const char *const *items;
    size_t count;
} onnxd_strings;

typedef struct {
    onnxd_term *const *items;
    size_t count;
} onnxd_terms;

/* Lists written in place. C++ has no compound literals, and writes {array, count}. */
#ifndef __cplusplus
#define ONNXD_LIST(List, Item, ...) \
    ((List){(Item[]){__VA_ARGS__}, sizeof((Item[]){__VA_ARGS__}) / sizeof(Item)})
#define ONNXD_INTS(...) ONNXD_LIST(onnxd_ints, int64_t, __VA_ARGS__)
#define ONNXD_FLOATS(...) ONNXD_LIST(onnxd_floats, float, __VA_ARGS__)
#define ONNXD_STRINGS(...) ONNXD_LIST(onnxd_strings, const char *, __VA_ARGS__)
#define ONNXD_TERMS(...) ONNXD_LIST(onnxd_terms, onnxd_term *, __VA_ARGS__)
#endif

/* Numbered as in ONNX. Each comment is what an onnxd_attribute's `value` points to. */
typedef enum {
    ONNXD_ATTRIBUTE_FLOAT = 1, /* onnxd_float_attribute */
    ONNXD_ATTRIBUTE_INT,       /* onnxd_int_attribute */
    ONNXD_ATTRIBUTE_STRING,    /* const char * */
    ONNXD_ATTRIBUTE_TENSOR,    /* onnxd_value * */
    ONNXD_ATTRIBUTE_GRAPH,     /* onnxd_subgraph * */
    ONNXD_ATTRIBUTE_FLOATS,    /* onnxd_floats */
    ONNXD_ATTRIBUTE_INTS,      /* onnxd_ints */
    ONNXD_ATTRIBUTE_STRINGS,   /* onnxd_strings */
    ONNXD_ATTRIBUTE_TYPE = 13, /* onnxd_type */
} onnxd_attribute_kind;

typedef struct {
    const char *name;
    onnxd_attribute_kind kind;
    const void *value;
} onnxd_attribute;

typedef struct {
    const char *domain, *op_type; /* the default domain is "" */
    onnxd_terms inputs;           /* NULL for one left out */
    onnxd_terms more_inputs;      /* these follow `inputs` */
    const onnxd_attribute *attributes;
    size_t attribute_count;
} onnxd_node;

/* Adds a node, checked against its operator's schema at the builder's opset, and fills `outputs`.
 * An output that the opset lacks is an error once it is used. */
void onnxd_builder_node(onnxd_builder *builder, const onnxd_node *node, onnxd_term **outputs,
                        size_t output_count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
