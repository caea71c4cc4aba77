/* Finding schemas, and the one checker that holds every node to its own. */
#include "engine/ir/schema.h"

#include "engine/runtime/table.h"

#include <stdlib.h>

static int compare_operators(const void *key, const void *entry) {
    const Operator *a = key, *b = entry;
    const int order = strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->name, b->name);
}

const Operator *operator_find(const char *domain, const char *name) {
    return bsearch(&(Operator){domain, name}, schema_operators, OP_COUNT, sizeof(Operator),
                   compare_operators);
}

const Schema *operator_version(const Operator *op, int64_t opset) {
    for (size_t i = op->version_count; i-- > 0;)
        if (op->versions[i].since <= opset)
            return &op->versions[i];
    return NULL;
}

/* ---- Attributes ---- */

static const struct {
    const char *name;
    size_t size; /* of its field in an attribute struct */
} attribute_types[] = {
    [ATTR_UNDEFINED] = {"undefined"},
    [ATTR_FLOAT] = {"float", sizeof(float)},
    [ATTR_INT] = {"int", sizeof(int64_t)},
    [ATTR_STRING] = {"string", sizeof(String)},
    [ATTR_TENSOR] = {"tensor", sizeof(Value *)},
    [ATTR_GRAPH] = {"graph", sizeof(GraphDef *)},
    [ATTR_FLOATS] = {"floats", sizeof(Floats)},
    [ATTR_INTS] = {"ints", sizeof(Ints)},
    [ATTR_STRINGS] = {"strings", sizeof(Strings)},
    [ATTR_TENSORS] = {"tensors"},
    [ATTR_GRAPHS] = {"graphs"},
    [ATTR_SPARSE_TENSOR] = {"sparse tensor", sizeof(Value *)},
    [ATTR_SPARSE_TENSORS] = {"sparse tensors"},
    [ATTR_TYPE_PROTO] = {"type", sizeof(onnxd_port *)},
    [ATTR_TYPE_PROTOS] = {"types"},
};

static bool *has_flag(const AttrSchema *field, void *attrs) {
    return (bool *)attrs + field->has_offset;
}

static void store(const AttrSchema *field, const AttrValue *value, void *attrs) {
    memcpy((char *)attrs + field->offset, value, attribute_types[field->type].size);
    *has_flag(field, attrs) = true;
}

static bool is_list(AttrType type) {
    return type == ATTR_FLOATS || type == ATTR_INTS || type == ATTR_STRINGS;
}

static Status read_attribute(const Schema *schema, const Attribute *attribute, void *attrs) {
    for (size_t i = 0; i < schema->attribute_count; i++) {
        const AttrSchema *field = &schema->attributes[i];
        if (strcmp(field->name, attribute->name) != 0)
            continue;
        /* Writers cannot tell the type of an empty list, and guess. */
        const bool empty =
            is_list(field->type) && is_list(attribute->type) && attribute->value.ints.count == 0;
        if (attribute->type != field->type && !empty)
            return invalid_model("attribute '%s' must be of type %s, not %s", field->name,
                                 attribute_types[field->type].name, attribute_types[attribute->type].name);
        if (*has_flag(field, attrs))
            return invalid_model("attribute '%s' is given twice", field->name);
        store(field, &attribute->value, attrs);
        return OK;
    }
    /* ONNX reserves names that begin with two underscores for tools' own notes. */
    if (strncmp(attribute->name, "__", 2) == 0)
        return OK;
    return invalid_model("version %d of the operator has no attribute '%s'", schema->since, attribute->name);
}

Status schema_read_attributes(const Schema *schema, const Attribute *attributes, size_t count, void *attrs) {
    for (size_t i = 0; i < count; i++)
        if (attributes[i].name)
            TRY(read_attribute(schema, &attributes[i], attrs));
    for (size_t i = 0; i < schema->attribute_count; i++) {
        const AttrSchema *field = &schema->attributes[i];
        if (*has_flag(field, attrs))
            continue;
        if (field->has_default)
            store(field, &field->default_value, attrs);
        else if (field->required)
            return invalid_model("attribute '%s' is required", field->name);
    }
    return OK;
}

static Status keep_strings(Arena *arena, Strings *strings) {
    String *copies;
    TRY(ARENA_COPY(arena, copies, strings->items, strings->count));
    strings->items = copies;
    for (size_t i = 0; i < strings->count; i++)
        TRY(arena_text(arena, copies[i], &copies[i].data));
    return OK;
}

static Status keep_value(Arena *arena, AttrType type, AttrValue *value) {
    switch (type) {
    case ATTR_FLOAT:
    case ATTR_INT: return OK;
    case ATTR_STRING: return arena_text(arena, value->s, &value->s.data);
    case ATTR_FLOATS: return ARENA_COPY(arena, value->floats.items, value->floats.items, value->floats.count);
    case ATTR_INTS: return ARENA_COPY(arena, value->ints.items, value->ints.items, value->ints.count);
    case ATTR_STRINGS: return keep_strings(arena, &value->strings);
    case ATTR_TENSOR:
    case ATTR_SPARSE_TENSOR: return value_keep(arena, value_retain(value->tensor));
    default: value->graph = NULL; return OK;
    }
}

Status schema_keep_attributes(const Schema *schema, Arena *arena, void *attrs) {
    for (size_t i = 0; i < schema->attribute_count; i++) {
        const AttrSchema *field = &schema->attributes[i];
        if (!*has_flag(field, attrs))
            continue;
        AttrValue value = {0};
        memcpy(&value, (char *)attrs + field->offset, attribute_types[field->type].size);
        TRY(keep_value(arena, field->type, &value));
        store(field, &value, attrs);
    }
    return OK;
}

/* The bytes that make up an attribute's value: none if it is absent. */
static String value_bytes(const AttrSchema *field, const void *attrs) {
    const char *own = (const char *)attrs + field->offset;
    if (!*has_flag(field, (void *)attrs))
        return (String){"", 0};
    switch (field->type) {
    case ATTR_STRING: return *(const String *)own;
    case ATTR_FLOATS:
        return (String){(const char *)((const Floats *)own)->items,
                        ((const Floats *)own)->count * sizeof(float)};
    case ATTR_INTS:
        return (String){(const char *)((const Ints *)own)->items,
                        ((const Ints *)own)->count * sizeof(int64_t)};
    default: return (String){own, attribute_types[field->type].size};
    }
}

bool schema_same_attributes(const Schema *schema, const void *a, const void *b) {
    for (size_t i = 0; i < schema->attribute_count; i++) {
        const AttrSchema *field = &schema->attributes[i];
        if (*has_flag(field, (void *)a) != *has_flag(field, (void *)b) ||
            !string_equal(value_bytes(field, a), value_bytes(field, b)))
            return false;
    }
    return true;
}

uint64_t schema_hash_attributes(const Schema *schema, const void *attrs) {
    uint64_t hash = 0;
    for (size_t i = 0; i < schema->attribute_count; i++) {
        const String bytes = value_bytes(&schema->attributes[i], attrs);
        hash = hash * 31 + hash_bytes(bytes.data, bytes.size);
    }
    return hash;
}

/* ---- Types ---- */

static const Type form_types[FORM_COUNT] = {
    [FORM_SEQUENCE] = {.sequence = true},
    [FORM_OPTIONAL_TENSOR] = {.optional = true},
    [FORM_OPTIONAL_SEQUENCE] = {.sequence = true, .optional = true},
    [FORM_INT_MAP] = {.key = ONNXD_INT64},
    [FORM_STRING_MAP] = {.key = ONNXD_STRING},
    [FORM_INT_MAP_SEQUENCE] = {.key = ONNXD_INT64, .sequence = true},
    [FORM_STRING_MAP_SEQUENCE] = {.key = ONNXD_STRING, .sequence = true},
};

bool type_set_contains(const TypeSet *set, Type type) {
    const Type bare = {.key = type.key, .sequence = type.sequence, .optional = type.optional};
    for (size_t form = 0; form < FORM_COUNT; form++)
        if (type_equal(form_types[form], bare))
            return set->dtypes[form] >> type.dtype & 1;
    return false;
}

Type type_set_member(const TypeSet *set, size_t index) {
    for (size_t form = 0; form < FORM_COUNT; form++) {
        for (uint64_t rest = set->dtypes[form]; rest; rest &= rest - 1) {
            if (index-- > 0)
                continue;
            Type member = form_types[form];
            member.dtype = (DType)__builtin_ctzll(rest);
            return member;
        }
    }
    return (Type){0};
}

/* The set's member if it has just one; else an undefined type. */
static Type only_type(const TypeSet *set) {
    return type_set_member(set, 1).dtype == ONNXD_UNDEFINED ? type_set_member(set, 0) : (Type){0};
}

static Status check_count(const char *what, size_t count, int32_t least, int32_t most) {
    if (count < (size_t)least)
        return invalid_model("has %zu %s and needs at least %d", count, what, least);
    if (count > (size_t)most)
        return invalid_model("has %zu %s and takes at most %d", count, what, most);
    return OK;
}

static bool binds_variable(const ParamSchema *param) {
    return param->variable >= 0 && param->option != PARAM_VARIADIC_MIXED;
}

static Status check_input(const Schema *schema, size_t position, Type type, Type *variables) {
    const ParamSchema *param = schema_param(schema->inputs, schema->input_count, position);
    if (type.dtype == ONNXD_UNDEFINED)
        return param->option == PARAM_OPTIONAL
                   ? OK
                   : invalid_model("input %zu (%s) is required", position, param->name);
    if (!type_set_contains(schema_types(schema, param->types), type))
        return invalid_model("input %zu (%s) cannot be %s in version %d of the operator", position,
                             param->name, TYPE_TEXT(type), schema->since);
    if (!binds_variable(param))
        return OK;
    Type *bound = &variables[param->variable];
    if (bound->dtype != ONNXD_UNDEFINED && !type_equal(*bound, type))
        return invalid_model("input %zu (%s) is %s, but an earlier input makes it %s", position, param->name,
                             TYPE_TEXT(type), TYPE_TEXT(*bound));
    *bound = type;
    return OK;
}

Status schema_check_types(const Schema *schema, const Type *inputs, size_t input_count, Type *outputs,
                          size_t output_count) {
    TRY(check_count("inputs", input_count, schema->min_inputs, schema->max_inputs));
    TRY(check_count("outputs", output_count, schema->min_outputs, schema->max_outputs));
    Type variables[SCHEMA_MAX_VARIABLES] = {0};
    for (size_t i = 0; i < input_count; i++)
        TRY(check_input(schema, i, inputs[i], variables));
    for (size_t i = 0; i < output_count; i++) {
        const ParamSchema *param = schema_param(schema->outputs, schema->output_count, i);
        const bool bound = binds_variable(param) && variables[param->variable].dtype != ONNXD_UNDEFINED;
        outputs[i] = bound ? variables[param->variable] : only_type(schema_types(schema, param->types));
    }
    return OK;
}
