/* JSON Schema to rules. A keyword is enforced or refused; only what no draft gives a meaning is passed over.
 * Subschemas wait in a queue, so that no chain of references deepens the stack. */
#include "engine/generate/grammar/rules.h"
#include "engine/json/number.h"

#include <math.h>

enum { MOST_SUBSCHEMAS = 16384 };

typedef struct {
    const Json *schema;
    GrammarRule *rule;
} PendingSchema;

typedef struct {
    GrammarBuilder *builder;
    const Json *root;
    Table rules; /* by the address of their schema */
    PendingSchema *queue;
    size_t queued;
    Buffer text;
} SchemaReader;

static const char *const REFUSED[] = {"not",
                                      "if",
                                      "then",
                                      "else",
                                      "multipleOf",
                                      "divisibleBy",
                                      "contains",
                                      "minContains",
                                      "maxContains",
                                      "minProperties",
                                      "maxProperties",
                                      "patternProperties",
                                      "propertyNames",
                                      "dependencies",
                                      "dependentRequired",
                                      "dependentSchemas",
                                      "unevaluatedItems",
                                      "unevaluatedProperties",
                                      "additionalItems",
                                      "$dynamicRef",
                                      "$recursiveRef",
                                      "extends",
                                      "disallow",
                                      NULL};
static const char *const OF_VALUES[] = {"properties", "required",         "additionalProperties",
                                        "items",      "prefixItems",      "minItems",
                                        "maxItems",   "minLength",        "maxLength",
                                        "pattern",    "format",           "minimum",
                                        "maximum",    "exclusiveMinimum", "exclusiveMaximum",
                                        NULL};
/* Each of these stands alone, but for `type`. */
static const char *const LEADING[] = {"$ref", "anyOf", "oneOf", "allOf", "const", "enum", NULL};

static bool is_listed(String keyword, const char *const *list) {
    while (*list && !string_is(keyword, *list))
        list++;
    return *list;
}

/* Unlike json_get, it finds a null. */
static const Json *member_named(const Json *object, String key) {
    for (size_t i = json_is(object, JSON_OBJECT) ? object->count : 0; i--;)
        if (string_equal(object->items[i].key, key))
            return &object->items[i];
    return NULL;
}

static Status need_kind(const Json *value, JsonKind kind) {
    return !value || value->kind == kind
               ? OK
               : invalid_input("'%.*s' must be %s", STRING_ARGS(value->key), json_kind_name(kind));
}

/* The rule of a schema, which may not be filled in yet. Without a schema, anything goes. */
static Status rule_for(SchemaReader *reader, const Json *schema, GrammarRule **rule) {
    GrammarBuilder *builder = reader->builder;
    *rule = schema ? table_get(&reader->rules, (String){(const char *)&schema, sizeof schema})
                   : builder->anything;
    if (*rule)
        return OK;
    if (schema && ++builder->schema_count > MOST_SUBSCHEMAS)
        return too_large("the schema has more than %d subschemas", MOST_SUBSCHEMAS);
    TRY(builder_rule(builder, RULE_VALUE, rule));
    builder->anything = schema ? builder->anything : *rule;
    (*rule)->other_items = (*rule)->other_properties = builder->anything;
    if (!schema)
        return OK;
    const char *address;
    TRY(ARENA_COPY(&builder->scratch, address, (const void *)&schema, sizeof schema));
    TRY(table_put(&reader->rules, &builder->scratch, (String){address, sizeof schema}, *rule));
    TRY(ARENA_GROW(&builder->scratch, reader->queue, reader->queued));
    reader->queue[reader->queued++] = (PendingSchema){schema, *rule};
    return OK;
}

static Status read_parts(SchemaReader *reader, const Json *schemas, size_t count, GrammarRule *rule) {
    TRY(ARENA_NEW(reader->builder->arena, rule->parts, count));
    for (; rule->part_count < count; rule->part_count++)
        TRY(rule_for(reader, &schemas[rule->part_count], &rule->parts[rule->part_count]));
    return OK;
}

static Status read_types(const Json *type, unsigned *types) {
    static const struct {
        const char *name;
        unsigned types;
    } known[] = {{"null", ALLOWS_NULL},     {"boolean", ALLOWS_BOOLEAN}, {"integer", ALLOWS_INTEGER},
                 {"number", ALLOWS_NUMBER}, {"string", ALLOWS_STRING},   {"array", ALLOWS_ARRAY},
                 {"object", ALLOWS_OBJECT}};
    const bool is_list = type->kind == JSON_ARRAY;
    *types = 0;
    for (size_t i = 0; i < (is_list ? type->count : 1); i++) {
        const char *name = json_text_or(is_list ? &type->items[i] : type, "");
        size_t k = 0;
        while (k < COUNT_OF(known) && strcmp(name, known[k].name) != 0)
            k++;
        if (k == COUNT_OF(known))
            return invalid_input("'type' must name types of JSON Schema, not '%.*s'",
                                 STRING_ARGS(string_of(name)));
        *types |= known[k].types;
    }
    return OK;
}

static int hex_value(char c) {
    return c >= '0' && c <= '9' ? c - '0' : (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : -1;
}

/* Undoes the escapes of a URI and of a JSON pointer in the step at *at, which moves past it. */
static void read_step(const char **at, Buffer *step) {
    step->size = 0;
    for (const char *c = ++*at; *c && *c != '/'; *at = ++c) {
        if (*c == '%' && hex_value(c[1]) >= 0 && hex_value(c[2]) >= 0) {
            buffer_char(step, (char)(hex_value(c[1]) * 16 + hex_value(c[2])));
            c += 2;
        } else if (*c == '~' && (c[1] == '0' || c[1] == '1')) {
            buffer_char(step, *++c == '0' ? '~' : '/');
        } else {
            buffer_char(step, *c);
        }
    }
}

static Status read_reference(SchemaReader *reader, const Json *reference, GrammarRule *rule) {
    TRY(need_kind(reference, JSON_STRING));
    const char *at = reference->string.data;
    const Json *target = *at++ == '#' ? reader->root : NULL;
    while (target && *at == '/') {
        read_step(&at, &reader->text);
        TRY(buffer_terminate(&reader->text));
        TRY(builder_spend(reader->builder, json_count(target) * (1 + reader->text.size / 32)));
        Integer index;
        if (target->kind != JSON_ARRAY)
            target = member_named(target, (String){reader->text.data, reader->text.size});
        else if (integer_read(reader->text.data, &index) && index.status == INTEGER_EXACT &&
                 index.magnitude < target->count)
            target = &target->items[index.magnitude];
        else
            target = NULL;
    }
    if (!target || *at)
        return invalid_input(
            "'$ref' must point into this schema, as '#/$defs/name' does, and '%.*s' does not",
            STRING_ARGS(reference->string));
    return read_parts(reader, target, 1, rule);
}

static bool is_whole(double real) {
    return fabs(real) < 0x1p63 && real == floor(real);
}

static void write_constant(Buffer *out, const Json *value) {
    char number[NUMBER_ROOM];
    const bool is_object = value->kind == JSON_OBJECT;
    switch (value->kind) {
    case JSON_NULL: buffer_text(out, "null"); break;
    case JSON_BOOL: buffer_text(out, value->boolean ? "true" : "false"); break;
    case JSON_INTEGER: buffer_append(out, number, signed_write(number, value->integer) - number); break;
    case JSON_REAL:
        if (!(fabs(value->real) < 0x1p63) && !out->error)
            out->error = invalid_input("'enum' and 'const' take only numbers below 2^63");
        buffer_append(out, number,
                      (is_whole(value->real) ? signed_write(number, (int64_t)value->real)
                                             : double_write(number, value->real)) -
                          number);
        break;
    case JSON_STRING: write_spelled(out, value->string); break;
    default:
        buffer_char(out, is_object ? '{' : '[');
        for (size_t i = 0; i < value->count; i++) {
            buffer_text(out, i ? ", " : "");
            if (is_object) {
                write_spelled(out, value->items[i].key);
                buffer_text(out, ": ");
            }
            write_constant(out, &value->items[i]);
        }
        buffer_char(out, is_object ? '}' : ']');
    }
}

static Status spell(SchemaReader *reader, const Json *value, String *text) {
    reader->text.size = 0;
    write_constant(&reader->text, value);
    TRY(buffer_check(&reader->text));
    TRY(builder_spend(reader->builder, reader->text.size));
    text->size = reader->text.size;
    return arena_text(reader->builder->arena, (String){reader->text.data, text->size}, &text->data);
}

static Status read_constants(SchemaReader *reader, const Json *values, size_t count, GrammarRule *rule) {
    static const unsigned of_kinds[] = {ALLOWS_NULL,   ALLOWS_BOOLEAN, ALLOWS_INTEGER, ALLOWS_FRACTION,
                                        ALLOWS_STRING, ALLOWS_ARRAY,   ALLOWS_OBJECT};
    const unsigned allowed = rule->types;
    rule->kind = RULE_WORDS;
    rule->types = 0;
    TRY(ARENA_NEW(reader->builder->arena, rule->words, count));
    for (const Json *value = values; value != values + count; value++) {
        const bool is_integer = value->kind == JSON_REAL && value->real == floor(value->real);
        const unsigned type = allowed & (is_integer ? ALLOWS_INTEGER : of_kinds[value->kind]);
        rule->types |= type;
        if (type)
            TRY(spell(reader, value, &rule->words[rule->word_count++].text));
    }
    sort_words(rule);
    return OK;
}

/* Finds the property of that name, or adds it. */
static Status property_named(SchemaReader *reader, Table *known, String name, GrammarRule *rule,
                             GrammarWord **word) {
    if ((*word = table_get(known, name)))
        return OK;
    if (rule->word_count == MOST_PROPERTIES)
        return too_large("an object of the schema has more than %d properties", MOST_PROPERTIES);
    *word = &rule->words[rule->word_count++];
    **word = (GrammarWord){.value = rule->other_properties, .hash = EMPTY_KEY_HASH};
    TRY(spell(reader, &(Json){JSON_STRING, .string = name}, &(*word)->text));
    for (size_t i = 1; i + 1 < (*word)->text.size; i++)
        (*word)->hash = key_hash_add((*word)->hash, (*word)->text.data[i]);
    return table_put(known, &reader->builder->scratch, name, *word);
}

static Status read_object_keywords(SchemaReader *reader, const Json *schema, GrammarRule *rule) {
    const Json *properties = json_get(schema, "properties"), *required = json_get(schema, "required");
    const Json *others = json_get(schema, "additionalProperties");
    TRY(need_kind(properties, JSON_OBJECT));
    TRY(need_kind(required, JSON_ARRAY));
    TRY(rule_for(reader, others, &rule->other_properties));
    TRY(ARENA_NEW(reader->builder->arena, rule->words,
                  MIN(json_count(properties) + json_count(required), (size_t)MOST_PROPERTIES)));
    Table known = {0};
    GrammarWord *word;
    for (size_t i = 0; i < json_count(properties); i++) {
        TRY(property_named(reader, &known, properties->items[i].key, rule, &word));
        TRY(rule_for(reader, &properties->items[i], &word->value));
    }
    for (size_t i = 0; i < json_count(required); i++) {
        if (required->items[i].kind != JSON_STRING)
            return invalid_input("'required' must list strings");
        TRY(property_named(reader, &known, required->items[i].string, rule, &word));
        word->is_required = true;
    }
    for (uint32_t i = 0; i < rule->word_count; i++) {
        rule->words[i].turn = rule->required_count;
        rule->required_count += rule->words[i].is_required;
    }
    sort_words(rule);
    if (properties && !others)
        rule->other_properties = NULL;
    return OK;
}

static Status read_array_keywords(SchemaReader *reader, const Json *schema, GrammarRule *rule) {
    const Json *first = json_get(schema, "prefixItems"), *items = json_get(schema, "items");
    TRY(need_kind(first, JSON_ARRAY));
    if (json_is(items, JSON_ARRAY))
        return invalid_input("a list of 'items' is not supported; use 'prefixItems'");
    if (first)
        TRY(read_parts(reader, first->items, first->count, rule));
    TRY(read_count(schema, "minItems", &rule->min_items));
    TRY(read_count(schema, "maxItems", &rule->max_items));
    return rule_for(reader, items, &rule->other_items);
}

static Status read_leading(SchemaReader *reader, const Json *keyword, GrammarRule *rule) {
    if (string_is(keyword->key, "const"))
        return read_constants(reader, keyword, 1, rule);
    rule->kind = RULE_CHOICE;
    if (string_is(keyword->key, "$ref"))
        return read_reference(reader, keyword, rule);
    TRY(need_kind(keyword, JSON_ARRAY));
    if (string_is(keyword->key, "enum"))
        return read_constants(reader, keyword->items, keyword->count, rule);
    if (string_is(keyword->key, "allOf") && keyword->count != 1)
        return invalid_input("'allOf' is supported only with one branch");
    rule->is_exclusive = string_is(keyword->key, "oneOf");
    return read_parts(reader, keyword->items, keyword->count, rule);
}

/* Older pydantic writes a constant both ways. */
static bool repeats_constant(const Json *constant, const Json *keyword) {
    return string_is(keyword->key, "enum") && json_is(keyword, JSON_ARRAY) && keyword->count == 1 &&
           json_is(constant, JSON_STRING) && json_is(keyword->items, JSON_STRING) &&
           string_equal(constant->string, keyword->items->string);
}

static Status check_keywords(const SchemaReader *reader, const Json *schema, const Json **leading) {
    const Json *other = NULL, *constant = json_get(schema, "const");
    for (const Json *keyword = schema->items; keyword != schema->items + schema->count; keyword++) {
        if (is_listed(keyword->key, REFUSED) ||
            (string_is(keyword->key, "uniqueItems") && json_bool_or(keyword, true)))
            return invalid_input("the schema keyword '%.*s' is not supported", STRING_ARGS(keyword->key));
        if (string_is(keyword->key, "$id") && schema != reader->root && *json_text_or(keyword, "") != '#')
            return invalid_input("the schema keyword '$id' is supported only at the top");
        const bool leads = is_listed(keyword->key, LEADING) && !repeats_constant(constant, keyword);
        if (leads && !*leading)
            *leading = keyword;
        else if (leads || is_listed(keyword->key, OF_VALUES))
            other = keyword;
    }
    if (*leading && other)
        return invalid_input("'%.*s' is not supported beside '%.*s'", STRING_ARGS(other->key),
                             STRING_ARGS((*leading)->key));
    return OK;
}

static Status read_schema(SchemaReader *reader, const Json *schema, GrammarRule *rule) {
    if (schema->kind == JSON_BOOL) {
        rule->types = schema->boolean ? ALLOWS_ALL : 0;
        return OK;
    }
    if (schema->kind != JSON_OBJECT)
        return invalid_input("a schema must be an object or a boolean, not %s", json_kind_name(schema->kind));
    const Json *leading = NULL, *type = json_get(schema, "type");
    TRY(builder_spend(reader->builder, 64 * schema->count));
    TRY(check_keywords(reader, schema, &leading));
    if (type)
        TRY(read_types(type, &rule->types));
    if (leading)
        return read_leading(reader, leading, rule);
    TRY(read_number_keywords(reader->builder, schema, rule));
    TRY(read_string_keywords(reader->builder, schema, rule));
    TRY(read_array_keywords(reader, schema, rule));
    return read_object_keywords(reader, schema, rule);
}

Status builder_schema(GrammarBuilder *builder, const Json *schema, GrammarRule **rule) {
    SchemaReader reader = {builder, schema, .text = {builder->arena->budget}};
    Status error = rule_for(&reader, NULL, rule) ?: rule_for(&reader, schema, rule);
    for (size_t i = 0; i < reader.queued && !error; i++)
        error = read_schema(&reader, reader.queue[i].schema, reader.queue[i].rule);
    buffer_free(&reader.text);
    return error;
}

Status grammar_from_schema(const Json *schema, Arena *arena, const Grammar **grammar) {
    GrammarBuilder builder = {arena, {arena->budget}};
    GrammarRule *root = NULL;
    Status error = builder_schema(&builder, schema, &root);
    return builder_finish(&builder, error, root, grammar);
}

Status grammar_for_any_object(Arena *arena, const Grammar **grammar) {
    const Json type = {JSON_STRING, string_of("type"), .string = string_of("object")};
    return grammar_from_schema(&(Json){JSON_OBJECT, .items = &type, .count = 1}, arena, grammar);
}
