/* `onnxd ops`: each argument narrows the list of schemas, and the view is chosen by how many there were. */
#include "config/spelling.h"
#include "server/commands/commands.h"
#include "server/commands/ops_json.h"

/* Sorted by name, domain and version. */
typedef struct {
    const onnxd_schema **items;
    size_t count;
} Schemas;

static onnxd_schema_info info_at(const Schemas *schemas, size_t index) {
    return onnxd_schema_describe(schemas->items[index]);
}

/* ---- Narrowing ---- */

typedef enum { BY_DOMAIN, BY_NAME } Key;

static const char *key_at(const Schemas *schemas, size_t index, Key key) {
    return key == BY_DOMAIN ? info_at(schemas, index).domain : info_at(schemas, index).name;
}

static bool matches(const Schemas *schemas, size_t index, Key key, const char *typed) {
    return same_name(typed, strlen(typed), key_at(schemas, index, key));
}

/* Leaves the list as it is, and returns false, if nothing matches. */
static bool narrow(Schemas *schemas, Key key, const char *typed) {
    size_t kept = 0;
    for (size_t i = 0; i < schemas->count; i++)
        if (matches(schemas, i, key, typed))
            schemas->items[kept++] = schemas->items[i];
    schemas->count = kept ? kept : schemas->count;
    return kept > 0;
}

static const char *nearest(const Schemas *schemas, Key key, const char *typed) {
    Suggestion suggestion = {typed, strlen(typed)};
    for (size_t i = 0; i < schemas->count; i++)
        suggestion_consider(&suggestion, key_at(schemas, i, key));
    return suggestion.best;
}

/* The operator with the nearest name, in `domain` if that has one so named. Its name is NULL for none. */
static onnxd_schema_info nearest_operator(const Schemas *schemas, const char *domain, const char *typed) {
    const char *name = nearest(schemas, BY_NAME, typed);
    onnxd_schema_info best = {0};
    for (size_t i = 0; name && i < schemas->count; i++)
        if (matches(schemas, i, BY_NAME, name) && (!best.name || matches(schemas, i, BY_DOMAIN, domain)))
            best = info_at(schemas, i);
    return best;
}

static Status choose_domain(Schemas *schemas, const char *typed) {
    if (narrow(schemas, BY_DOMAIN, typed))
        return NULL;
    const char *domain = nearest(schemas, BY_DOMAIN, typed);
    const onnxd_schema_info op = nearest_operator(schemas, "ai.onnx", typed);
    if (domain)
        return invalid_input("there is no domain '%s'; did you mean `onnxd ops %s`?", typed, domain);
    if (op.name)
        return invalid_input("there is no domain '%s'; did you mean `onnxd ops %s %s`?", typed, op.domain,
                             op.name);
    return invalid_input("there is no domain '%s'; `onnxd ops` lists them", typed);
}

static Status choose_operator(Schemas *schemas, const char *domain, const char *typed) {
    const onnxd_schema_info near = nearest_operator(schemas, domain, typed);
    TRY(choose_domain(schemas, domain));
    if (narrow(schemas, BY_NAME, typed))
        return NULL;
    if (near.name)
        return invalid_input("%s has no operator '%s'; did you mean `onnxd ops %s %s`?", domain, typed,
                             near.domain, near.name);
    return invalid_input("%s has no operator '%s'; `onnxd ops %s` lists them", domain, typed, domain);
}

/* Takes the version in force at an opset, since that is the number that a model states. */
static Status choose_version(Schemas *schemas, const char *typed) {
    const long opset = strtol(typed, NULL, 10);
    const onnxd_schema_info first = info_at(schemas, 0);
    if (opset < first.version)
        return invalid_input("%s came with opset %d of %s", first.name, first.version, first.domain);
    while (info_at(schemas, schemas->count - 1).version > opset)
        schemas->count--;
    schemas->items[0] = schemas->items[schemas->count - 1];
    schemas->count = 1;
    return NULL;
}

static Status choose(Schemas *schemas, const TextList *words) {
    if (words->count == 0)
        return NULL;
    const char *domain = *words->items[0] ? words->items[0] : "ai.onnx";
    if (words->count == 1)
        return choose_domain(schemas, domain);
    TRY(choose_operator(schemas, domain, words->items[1]));
    return words->count == 2 ? NULL : choose_version(schemas, words->items[2]);
}

/* ---- Views ---- */

static bool starts_operator(const Schemas *schemas, size_t index) {
    return index == 0 || strcmp(key_at(schemas, index - 1, BY_NAME), key_at(schemas, index, BY_NAME)) != 0 ||
           strcmp(key_at(schemas, index - 1, BY_DOMAIN), key_at(schemas, index, BY_DOMAIN)) != 0;
}

/* In alphabetical order; NULL after the last. */
static const char *domain_after(const Schemas *schemas, const char *previous) {
    const char *next = NULL;
    for (size_t i = 0; i < schemas->count; i++) {
        const char *domain = key_at(schemas, i, BY_DOMAIN);
        if (strcmp(domain, previous) > 0 && (!next || strcmp(domain, next) < 0))
            next = domain;
    }
    return next;
}

static void print_domains(const Schemas *schemas) {
    printf("%-24s %9s %12s\n", "Domain", "Operators", "Newest opset");
    for (const char *domain = ""; (domain = domain_after(schemas, domain));) {
        size_t operators = 0, newest = 0;
        for (size_t i = 0; i < schemas->count; i++) {
            const onnxd_schema_info info = info_at(schemas, i);
            if (strcmp(info.domain, domain) != 0)
                continue;
            operators += starts_operator(schemas, i);
            newest = larger(newest, (size_t)info.version);
        }
        printf("%-24s %9zu %12zu\n", domain, operators, newest);
    }
    puts("\n`onnxd ops DOMAIN` lists the operators of one.");
}

static void print_remarks(onnxd_schema_info info) {
    printf("%s%s%s", info.deprecated ? " (deprecated)" : "", info.experimental ? " (experimental)" : "",
           info.implemented ? "" : " (not implemented)");
}

static void print_operators(const Schemas *schemas) {
    printf("%-34s Versions", "Operator");
    for (size_t i = 0; i < schemas->count; i++) {
        const onnxd_schema_info info = info_at(schemas, i);
        if (starts_operator(schemas, i))
            printf("\n%-34s %d", info.name, info.version);
        else
            printf(", %d", info.version);
        print_remarks(info);
    }
    printf("\n\n`onnxd ops %s OPERATOR` shows the versions of one.\n", info_at(schemas, 0).domain);
}

static void print_name(onnxd_schema_parameter parameter, size_t position) {
    printf("%s%s%s", position ? ", " : "", parameter.name,
           parameter.variadic ? "..." : (parameter.optional ? "?" : ""));
}

static void print_versions(const Schemas *schemas) {
    for (size_t i = 0; i < schemas->count; i++) {
        const onnxd_schema *schema = schemas->items[i];
        const onnxd_schema_info info = onnxd_schema_describe(schema);
        printf("%3d  %s(", info.version, info.name);
        for (size_t input = 0; input < info.input_count; input++)
            print_name(onnxd_schema_input(schema, input), input);
        fputs(") -> ", stdout);
        for (size_t output = 0; output < info.output_count; output++)
            print_name(onnxd_schema_output(schema, output), output);
        print_remarks(info);
        putchar('\n');
    }
    const onnxd_schema_info first = info_at(schemas, 0);
    printf("\n`onnxd ops %s %s VERSION` shows the signature of one.\n", first.domain, first.name);
}

static void print_heading(const char *heading, size_t count) {
    if (count)
        printf("\n%s\n", heading);
}

static void print_parameter(onnxd_schema_parameter parameter) {
    printf("  %-24s %s%s%s\n", parameter.name, parameter_type(parameter).text,
           parameter.optional ? ", optional" : "", parameter.variadic ? ", variadic" : "");
}

static void print_attribute(const onnxd_schema *schema, size_t index) {
    const onnxd_schema_attribute_info attribute = onnxd_schema_attribute(schema, index);
    const bool bracketed = attribute.has_default && attribute.is_list;
    printf("  %-24s %s%s%s%s", attribute.name, attribute.type, attribute.required ? ", required" : "",
           attribute.has_default ? " = " : "", bracketed ? "[" : "");
    for (size_t i = 0; i < attribute.count; i++) {
        fputs(i ? ", " : "", stdout);
        if (attribute.ints)
            printf("%" PRId64, attribute.ints[i]);
        else if (attribute.floats)
            printf("%.7g", attribute.floats[i]);
        else
            printf("\"%.*s\"", STRING_ARGS(attribute.strings[i]));
    }
    puts(bracketed ? "]" : "");
}

static void print_variable(const onnxd_schema *schema, size_t variable) {
    printf("  %-24s", onnxd_schema_variable(schema, variable));
    onnxd_type type;
    for (size_t i = 0; (type = onnxd_schema_allowed_type(schema, variable, i)).dtype; i++)
        printf("%s %s", i ? "," : "", onnxd_type_text(type).text);
    putchar('\n');
}

static void print_signature(const Schemas *schemas) {
    const onnxd_schema *schema = schemas->items[0];
    const onnxd_schema_info info = onnxd_schema_describe(schema);
    printf("%s, version %d of %s", info.name, info.version, info.domain);
    print_remarks(info);
    putchar('\n');
    print_heading("Inputs", info.input_count);
    for (size_t i = 0; i < info.input_count; i++)
        print_parameter(onnxd_schema_input(schema, i));
    print_heading("Outputs", info.output_count);
    for (size_t i = 0; i < info.output_count; i++)
        print_parameter(onnxd_schema_output(schema, i));
    print_heading("Attributes", info.attribute_count);
    for (size_t i = 0; i < info.attribute_count; i++)
        print_attribute(schema, i);
    print_heading("Types", info.variable_count);
    for (size_t i = 0; i < info.variable_count; i++)
        print_variable(schema, i);
}

/* By the number of arguments. */
static void (*const views[])(const Schemas *schemas) = {print_domains, print_operators, print_versions,
                                                        print_signature};

const char *ops_misuse(const Settings *settings) {
    const TextList *words = &settings->arguments;
    if (words->count >= COUNT_OF(views))
        return "name at most a domain, an operator and a version";
    const char *version = words->count == 3 ? words->items[2] : "1";
    return *version && !version[strspn(version, "0123456789")] ? NULL : "the version must be a whole number";
}

Status ops_command(const Settings *settings) {
    Schemas schemas = {.count = onnxd_schema_list(NULL, 0)};
    schemas.items = (const onnxd_schema **)calloc(schemas.count, sizeof(onnxd_schema *));
    if (!schemas.items)
        return out_of_memory();
    onnxd_schema_list(schemas.items, schemas.count);
    Status error = choose(&schemas, &settings->arguments);
    if (!error && settings->json)
        error = print_schemas_as_json(schemas.items, schemas.count);
    else if (!error)
        views[settings->arguments.count](&schemas);
    free((void *)schemas.items);
    return error;
}
