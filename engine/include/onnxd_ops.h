/* The catalogue of operators: what each version takes and gives, and whether this build runs it.
 * Everything returned is static, and may be read from any thread. */
#ifndef ONNXD_OPS_H
#define ONNXD_OPS_H

#include "onnxd.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* One version of one operator. */
typedef struct onnxd_schema onnxd_schema;

/* Returns how many there are. If `capacity` holds them all, it stores them, by name, domain and version. */
size_t onnxd_schema_list(const onnxd_schema **schemas, size_t capacity);

#define ONNXD_UNBOUNDED INT32_MAX

typedef struct {
    const char *domain; /* "ai.onnx" for the default one */
    const char *name;
    int version; /* the opset that it came with */
    bool implemented, deprecated, experimental;
    int32_t min_inputs, max_inputs, min_outputs, max_outputs; /* of a node */
    size_t input_count, output_count, attribute_count, variable_count;
} onnxd_schema_info;

onnxd_schema_info onnxd_schema_describe(const onnxd_schema *schema);

/* The functions below give a cleared result for an index past the last. */

typedef struct {
    const char *name;
    const char *variable; /* the type variable; NULL if the type is fixed */
    onnxd_type type;      /* the fixed type */
    bool optional, variadic;
} onnxd_schema_parameter;

onnxd_schema_parameter onnxd_schema_input(const onnxd_schema *schema, size_t index);
onnxd_schema_parameter onnxd_schema_output(const onnxd_schema *schema, size_t index);

/* The name of a type variable, and each of the types that it may stand for. */
const char *onnxd_schema_variable(const onnxd_schema *schema, size_t variable);
onnxd_type onnxd_schema_allowed_type(const onnxd_schema *schema, size_t variable, size_t index);

typedef struct {
    const char *name;
    const char *type; /* as Netron spells it: "float32", "int64[]", "graph", "DataType" */
    bool required, has_default, is_list;
    /* The default's elements are in the one of these that is not NULL. */
    const int64_t *ints;
    const float *floats;
    const onnxd_string *strings;
    size_t count;
} onnxd_schema_attribute_info;

onnxd_schema_attribute_info onnxd_schema_attribute(const onnxd_schema *schema, size_t index);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
