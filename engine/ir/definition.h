/* A model as its file or its builder states it: values joined by name, with nothing checked or rewritten,
 * so that it can be written back. Everything lives in the onnxd_graph's arena, which also holds the
 * references to tensors. No text is NULL unless its comment says so. Arrays grow with ARENA_GROW. */
#ifndef ENGINE_IR_DEFINITION_H
#define ENGINE_IR_DEFINITION_H

#include "engine/runtime/value.h"

enum { FIRST_IR_WITH_DEFAULTS = 4 };

typedef struct GraphDef GraphDef;

typedef struct {
    const int64_t *items;
    size_t count;
} Ints;

typedef struct {
    const float *items;
    size_t count;
} Floats;

typedef struct {
    const String *items;
    size_t count;
} Strings;

/* Numbered as in AttributeProto. */
typedef enum {
    ATTR_UNDEFINED,
    ATTR_FLOAT,
    ATTR_INT,
    ATTR_STRING,
    ATTR_TENSOR,
    ATTR_GRAPH,
    ATTR_FLOATS,
    ATTR_INTS,
    ATTR_STRINGS,
    ATTR_TENSORS,
    ATTR_GRAPHS,
    ATTR_SPARSE_TENSOR,
    ATTR_SPARSE_TENSORS,
    ATTR_TYPE_PROTO,
    ATTR_TYPE_PROTOS
} AttrType;

/* No operator takes a list of tensors, graphs or types, so those carry no value. */
typedef union {
    float f;
    int64_t i;
    String s;
    Value *tensor; /* a sparse tensor is made dense when it is read */
    const GraphDef *graph;
    Floats floats;
    Ints ints;
    Strings strings;
    const onnxd_port *type;
} AttrValue;

typedef struct {
    const char *name;
    AttrType type;
    AttrValue value;
    const char *reference; /* in a function body, the caller's attribute that it stands for; else NULL */
} Attribute;

typedef struct {
    const char *key, *value;
} Property;

typedef struct {
    const char *doc;
    Property *properties;
    size_t property_count;
} Notes;

typedef struct {
    const char *name, *op_type, *overload;
    const char *domain;             /* "" for the default domain, however the file spells it */
    const char **inputs, **outputs; /* "" for one left out */
    Attribute *attributes;
    size_t input_count, output_count, attribute_count;
    Notes notes;
} NodeDef;

typedef struct {
    const char *name;
    Value *tensor;
} Initializer;

/* A port with no declared type has ONNXD_UNDEFINED. `has_default` is not set here. */
struct GraphDef {
    const char *name;
    NodeDef **nodes; /* in the file's order, which need not be topological */
    Initializer *initializers;
    onnxd_port *inputs, *outputs, *value_infos;
    size_t node_count, initializer_count, input_count, output_count, value_info_count;
    Notes notes;
};

typedef struct {
    const char *domain; /* as in NodeDef */
    int64_t version;
} Opset;

typedef struct {
    const char *name, *domain, *overload;
    GraphDef body;         /* inputs and outputs have names only */
    Attribute *attributes; /* with its default, or ATTR_UNDEFINED for none */
    Opset *opsets;
    size_t attribute_count, opset_count;
} FunctionDef;

struct onnxd_graph {
    Arena arena;
    int64_t ir_version, model_version;
    const char *producer, *producer_version, *domain;
    Opset *opsets; /* one for each domain */
    FunctionDef **functions;
    size_t opset_count, function_count;
    GraphDef *main;
    Notes notes;
};

/* A cleared graph, for onnxd_graph_free. */
Status definition_new(onnxd_graph **graph);

/* The inputs that a caller gives, and the outputs, copied into `arena`. An input with an initializer has a
 * default from IR version 4 on; before that it is a constant and is left out. */
Status definition_signature(const onnxd_graph *graph, Arena *arena, onnxd_signature *signature);

#endif
