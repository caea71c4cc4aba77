/* The public view of the schemas and the registry. An onnxd_schema is a Schema. */
#include "engine/include/onnxd_ops.h"
#include "engine/ops/op.h"

#include <stdlib.h>

static const Schema *inner(const onnxd_schema *schema) {
    return (const Schema *)schema;
}

static const char *domain_of(const Operator *op) {
    return *op->domain ? op->domain : "ai.onnx";
}

static int compare_schemas(const void *left, const void *right) {
    const Schema *a = inner(*(const onnxd_schema *const *)left),
                 *b = inner(*(const onnxd_schema *const *)right);
    int order = strcmp(schema_operator(a)->name, schema_operator(b)->name);
    if (!order)
        order = strcmp(domain_of(schema_operator(a)), domain_of(schema_operator(b)));
    return order ? order : a->since - b->since;
}

size_t onnxd_schema_list(const onnxd_schema **schemas, size_t capacity) {
    size_t count = 0;
    const Operator *op;
    for (size_t i = 0; (op = op_at(i)); i++)
        for (size_t version = 0; version < op->version_count; version++, count++)
            if (count < capacity)
                schemas[count] = (const onnxd_schema *)&op->versions[version];
    if (count && count <= capacity)
        qsort((void *)schemas, count, sizeof(onnxd_schema *), compare_schemas);
    return count;
}

onnxd_schema_info onnxd_schema_describe(const onnxd_schema *schema) {
    const Schema *self = inner(schema);
    return (onnxd_schema_info){
        .domain = domain_of(schema_operator(self)),
        .name = schema_operator(self)->name,
        .version = self->since,
        .implemented = op_is_selected(self) && op_resolve(self),
        .deprecated = self->deprecated,
        .experimental = self->experimental,
        .min_inputs = self->min_inputs,
        .max_inputs = self->max_inputs,
        .min_outputs = self->min_outputs,
        .max_outputs = self->max_outputs,
        .input_count = self->input_count,
        .output_count = self->output_count,
        .attribute_count = self->attribute_count,
        .variable_count = self->variable_count,
    };
}

static onnxd_schema_parameter describe_parameter(const Schema *schema, const ParamSchema *param) {
    onnxd_schema_parameter result = {
        .name = param->name,
        .optional = param->option == PARAM_OPTIONAL,
        .variadic = param->option == PARAM_VARIADIC || param->option == PARAM_VARIADIC_MIXED,
    };
    if (param->variable >= 0)
        result.variable = schema->variables[param->variable].name;
    else
        result.type = type_set_member(schema_types(schema, param->types), 0);
    return result;
}

onnxd_schema_parameter onnxd_schema_input(const onnxd_schema *schema, size_t index) {
    const Schema *self = inner(schema);
    return index < self->input_count ? describe_parameter(self, &self->inputs[index])
                                     : (onnxd_schema_parameter){0};
}

onnxd_schema_parameter onnxd_schema_output(const onnxd_schema *schema, size_t index) {
    const Schema *self = inner(schema);
    return index < self->output_count ? describe_parameter(self, &self->outputs[index])
                                      : (onnxd_schema_parameter){0};
}

const char *onnxd_schema_variable(const onnxd_schema *schema, size_t variable) {
    return variable < inner(schema)->variable_count ? inner(schema)->variables[variable].name : NULL;
}

onnxd_type onnxd_schema_allowed_type(const onnxd_schema *schema, size_t variable, size_t index) {
    const Schema *self = inner(schema);
    if (variable >= self->variable_count)
        return (Type){0};
    return type_set_member(schema_types(self, self->variables[variable].types), index);
}

static const char *const attribute_types[ATTR_TYPE_PROTOS + 1] = {
    [ATTR_FLOAT] = "float32",         [ATTR_INT] = "int64",    [ATTR_STRING] = "string",
    [ATTR_FLOATS] = "float32[]",      [ATTR_INTS] = "int64[]", [ATTR_STRINGS] = "string[]",
    [ATTR_TENSOR] = "tensor",         [ATTR_GRAPH] = "graph",  [ATTR_SPARSE_TENSOR] = "sparse_tensor",
    [ATTR_TYPE_PROTO] = "type_proto",
};

static onnxd_schema_attribute_info describe_default(AttrType type, const AttrValue *value) {
    typedef onnxd_schema_attribute_info Info;
    switch (type) {
    case ATTR_INT: return (Info){.ints = &value->i, .count = 1};
    case ATTR_FLOAT: return (Info){.floats = &value->f, .count = 1};
    case ATTR_STRING: return (Info){.strings = &value->s, .count = 1};
    case ATTR_INTS: return (Info){.ints = value->ints.items, .count = value->ints.count};
    case ATTR_FLOATS: return (Info){.floats = value->floats.items, .count = value->floats.count};
    case ATTR_STRINGS: return (Info){.strings = value->strings.items, .count = value->strings.count};
    default: return (Info){0};
    }
}

onnxd_schema_attribute_info onnxd_schema_attribute(const onnxd_schema *schema, size_t index) {
    onnxd_schema_attribute_info result = {0};
    if (index >= inner(schema)->attribute_count)
        return result;
    const AttrSchema *attribute = &inner(schema)->attributes[index];
    const AttrType type = attribute->type;
    if (attribute->has_default)
        result = describe_default(type, &attribute->default_value);
    result.name = attribute->name;
    result.type = attribute->is_dtype ? "DataType" : attribute_types[type];
    result.required = attribute->required;
    result.has_default = attribute->has_default;
    result.is_list = type == ATTR_INTS || type == ATTR_FLOATS || type == ATTR_STRINGS;
    return result;
}
