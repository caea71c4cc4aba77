/* Operator schemas as data, and the one checker that holds a node to them. The tables are in generated/. */
#ifndef ENGINE_IR_SCHEMA_H
#define ENGINE_IR_SCHEMA_H

#include "engine/ir/definition.h"
#include "engine/ir/generated/operators.h"

typedef enum {
    FORM_TENSOR,
    FORM_SEQUENCE,
    FORM_OPTIONAL_TENSOR,
    FORM_OPTIONAL_SEQUENCE,
    FORM_INT_MAP,
    FORM_STRING_MAP,
    FORM_INT_MAP_SEQUENCE,
    FORM_STRING_MAP_SEQUENCE,
    FORM_COUNT
} TypeForm;

/* For each form, one bit for each element type allowed in it. */
typedef struct {
    uint64_t dtypes[FORM_COUNT];
} TypeSet;

typedef enum { PARAM_SINGLE, PARAM_OPTIONAL, PARAM_VARIADIC, PARAM_VARIADIC_MIXED } ParamOption;

#define SCHEMA_MAX_VARIABLES 16
#define SCHEMA_MAX_PARAMS 24
#define SCHEMA_UNBOUNDED INT32_MAX

typedef struct {
    const char *name;
    uint8_t option;  /* ParamOption */
    int8_t variable; /* index into the schema's variables, or -1 for a fixed type */
    uint16_t types;  /* for schema_types */
} ParamSchema;

typedef struct {
    const char *name;
    uint16_t types;
} TypeVariable;

typedef struct {
    const char *name;
    AttrType type;
    uint16_t offset, has_offset; /* in the operator's attribute struct */
    bool required, has_default;
    AttrValue default_value;
    bool is_dtype; /* an ATTR_INT that holds an element type's number */
} AttrSchema;

typedef struct Operator Operator;

/* The id of every operator of a user's own domain. It indexes no table. */
#define OP_CUSTOM OP_COUNT

/* One version of one operator. */
typedef struct {
    OpId op;
    uint16_t since;
    bool deprecated, experimental;
    int32_t min_inputs, max_inputs, min_outputs, max_outputs;
    const ParamSchema *inputs;
    uint8_t input_count;
    const ParamSchema *outputs;
    uint8_t output_count;
    const TypeVariable *variables;
    uint8_t variable_count;
    const AttrSchema *attributes;
    uint8_t attribute_count;
    const Operator *custom; /* only with OP_CUSTOM */
} Schema;

struct Operator {
    const char *domain, *name;
    const Schema *versions; /* oldest first */
    uint16_t version_count, attrs_size;
    const TypeSet *type_sets; /* a custom operator's own; the others share schema_type_sets */
};

typedef struct {
    const char *name;
    int newest_opset;
} Domain;

extern const TypeSet schema_type_sets[];
extern const Operator schema_operators[OP_COUNT]; /* by OpId, which is sorted by domain, then name */
extern const Domain schema_domains[DOMAIN_COUNT];

/* Among the generated tables; NULL if there is none. The default domain is "". */
const Operator *operator_find(const char *domain, const char *name);
/* The version in force at `opset`; NULL if the operator came later. */
const Schema *operator_version(const Operator *op, int64_t opset);

static inline const Schema *schema_newest(OpId op) {
    return &schema_operators[op].versions[schema_operators[op].version_count - 1];
}

static inline const Operator *schema_operator(const Schema *schema) {
    return schema->custom ? schema->custom : &schema_operators[schema->op];
}

/* The set that the `types` of one of the schema's parameters or variables stands for. */
static inline const TypeSet *schema_types(const Schema *schema, size_t types) {
    return &(schema->custom ? schema->custom->type_sets : schema_type_sets)[types];
}

/* The parameter that the value at `position` belongs to: a variadic one takes all the rest. */
static inline const ParamSchema *schema_param(const ParamSchema *params, size_t count, size_t position) {
    return &params[MIN(position, count - 1)];
}

#define DTYPE_BIT(dtype) (UINT64_C(1) << (dtype))

bool type_set_contains(const TypeSet *set, Type type);
/* Member number `index`, by form and then element type; an undefined type past the last. */
Type type_set_member(const TypeSet *set, size_t index);

/* Fills the operator's attribute struct, which starts cleared, from `attributes` and the defaults.
 * The struct borrows what the attributes point to. */
Status schema_read_attributes(const Schema *schema, const Attribute *attributes, size_t count, void *attrs);
/* Makes a filled attribute struct independent of its source. Graphs and types become NULL. */
Status schema_keep_attributes(const Schema *schema, Arena *arena, void *attrs);

/* For merging equal nodes. Tensors, graphs and types are the same only if they are one object. */
bool schema_same_attributes(const Schema *schema, const void *a, const void *b);
uint64_t schema_hash_attributes(const Schema *schema, const void *attrs);

/* Checks the arity and the input types; a left-out input has ONNXD_UNDEFINED. Sets each output type that
 * follows from the constraints, and ONNXD_UNDEFINED for one that only the operator can tell. */
Status schema_check_types(const Schema *schema, const Type *inputs, size_t input_count, Type *outputs,
                          size_t output_count);

#endif
