/* cJSON accepts NULL for any item, so a failed allocation is reported only at the end. */
#include "server/commands/ops_json.h"
#include "config/json_memory.h"

#include <cJSON.h>
#include <stdio.h>

typedef onnxd_schema_parameter ParameterGetter(const onnxd_schema *schema, size_t index);

/* Adds `item` to an object, or to an array if `key` is NULL. */
static cJSON *add(cJSON *parent, const char *key, cJSON *item) {
    if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    return NULL;
}

static void add_text(cJSON *parent, const char *key, const char *text) {
    add(parent, key, cJSON_CreateString(text));
}

onnxd_text parameter_type(onnxd_schema_parameter parameter) {
    onnxd_text result = onnxd_type_text(parameter.type);
    if (parameter.variable)
        snprintf(result.text, sizeof result.text, "%s", parameter.variable);
    return result;
}

/* Numbers are printed here because cJSON would round them. */
static cJSON *default_element(const onnxd_schema_attribute_info *attribute, size_t index) {
    char number[32];
    if (attribute->strings)
        return cJSON_CreateString(attribute->strings[index].data);
    if (attribute->ints)
        snprintf(number, sizeof number, "%" PRId64, attribute->ints[index]);
    else
        snprintf(number, sizeof number, "%.17g", attribute->floats[index]);
    return cJSON_CreateRaw(number);
}

static void add_attribute(cJSON *list, const onnxd_schema_attribute_info *attribute) {
    cJSON *entry = add(list, NULL, cJSON_CreateObject());
    add_text(entry, "name", attribute->name);
    add_text(entry, "type", attribute->type);
    add(entry, "required", cJSON_CreateBool(attribute->required));
    if (!attribute->has_default)
        return;
    cJSON *parent = attribute->is_list ? add(entry, "default", cJSON_CreateArray()) : entry;
    for (size_t i = 0; i < attribute->count; i++)
        add(parent, attribute->is_list ? NULL : "default", default_element(attribute, i));
}

static void add_attributes(cJSON *entry, const onnxd_schema *schema, size_t count) {
    if (!count)
        return;
    cJSON *list = add(entry, "attributes", cJSON_CreateArray());
    for (size_t i = 0; i < count; i++) {
        const onnxd_schema_attribute_info attribute = onnxd_schema_attribute(schema, i);
        add_attribute(list, &attribute);
    }
}

static void add_parameters(cJSON *entry, const char *key, const onnxd_schema *schema, ParameterGetter *get,
                           size_t count) {
    if (!count)
        return;
    cJSON *list = add(entry, key, cJSON_CreateArray());
    for (size_t i = 0; i < count; i++) {
        const onnxd_schema_parameter parameter = get(schema, i);
        cJSON *item = add(list, NULL, cJSON_CreateObject());
        add_text(item, "name", parameter.name);
        add_text(item, "type", parameter_type(parameter).text);
        if (parameter.optional)
            add_text(item, "option", "optional");
        if (parameter.variadic)
            add(item, "list", cJSON_CreateTrue());
    }
}

static void add_range(cJSON *entry, const char *key, int32_t least, int32_t most) {
    char text[32];
    if (most == ONNXD_UNBOUNDED)
        snprintf(text, sizeof text, "%d - ∞", least);
    else
        snprintf(text, sizeof text, "%d - %d", least, most);
    if (least != most)
        add_text(entry, key, text);
}

static void add_constraints(cJSON *entry, const onnxd_schema *schema, size_t count) {
    if (!count)
        return;
    cJSON *list = add(entry, "type_constraints", cJSON_CreateArray());
    for (size_t variable = 0; variable < count; variable++) {
        cJSON *item = add(list, NULL, cJSON_CreateObject());
        add_text(item, "type_param_str", onnxd_schema_variable(schema, variable));
        cJSON *allowed = add(item, "allowed_type_strs", cJSON_CreateArray());
        onnxd_type type;
        for (size_t i = 0; (type = onnxd_schema_allowed_type(schema, variable, i)).dtype; i++)
            add_text(allowed, NULL, onnxd_type_text(type).text);
    }
}

static void add_schema(cJSON *list, const onnxd_schema *schema) {
    const onnxd_schema_info info = onnxd_schema_describe(schema);
    cJSON *entry = add(list, NULL, cJSON_CreateObject());
    add_text(entry, "name", info.name);
    add_text(entry, "module", info.domain);
    add(entry, "version", cJSON_CreateNumber(info.version));
    if (info.experimental)
        add_text(entry, "status", "experimental");
    add_attributes(entry, schema, info.attribute_count);
    add_parameters(entry, "inputs", schema, onnxd_schema_input, info.input_count);
    add(entry, "min_input", cJSON_CreateNumber(info.min_inputs));
    add(entry, "max_input", cJSON_CreateNumber(info.max_inputs));
    add_parameters(entry, "outputs", schema, onnxd_schema_output, info.output_count);
    add(entry, "min_output", cJSON_CreateNumber(info.min_outputs));
    add(entry, "max_output", cJSON_CreateNumber(info.max_outputs));
    add_range(entry, "inputs_range", info.min_inputs, info.max_inputs);
    add_range(entry, "outputs_range", info.min_outputs, info.max_outputs);
    add_constraints(entry, schema, info.variable_count);
    add(entry, "implemented", cJSON_CreateBool(info.implemented));
}

Status print_schemas_as_json(const onnxd_schema *const *schemas, size_t count) {
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < count; i++)
        add_schema(list, schemas[i]);
    char *text = json_memory_ran_out() ? NULL : cJSON_Print(list);
    cJSON_Delete(list);
    if (!text)
        return out_of_memory();
    puts(text);
    cJSON_free(text);
    return NULL;
}
