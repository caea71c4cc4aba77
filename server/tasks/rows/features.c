/* From a model's inputs, settings and metadata to its features. */
#include "server/tasks/rows/features.h"
#include "engine/compile/metadata.h"
#include "engine/json/text.h"
#include "engine/json/tree.h"
#include "server/base/values.h"
#include "server/tasks/rows/answers.h"

bool port_has_rows(const onnxd_port *port) {
    onnxd_dtype dtype = port->type.dtype;
    return port_is_tensor(port) && port->rank && dtype != ONNXD_COMPLEX64 && dtype != ONNXD_COMPLEX128 &&
           (port_is_required(port) || (port->rank > 0 && port->dims[0] < 0 &&
                                       (port->rank == 1 || (port->rank == 2 && port->dims[1] == 1))));
}

/* 0 if the model leaves it open, and more than MOST_COLUMNS if no number of columns settles the shape. */
static size_t declared_width(const onnxd_port *port) {
    if (port->rank < 0 || (port->rank == 2 && port->dims[1] < 0))
        return 0;
    size_t width = 1;
    for (int axis = 1; axis < port->rank && width <= MOST_COLUMNS; axis++)
        width = port->dims[axis] > 0 ? width * smaller(port->dims[axis], MOST_COLUMNS + 1) : SIZE_MAX;
    return smaller(width, MOST_COLUMNS + 1);
}

/* Sets `required`, and returns an error if a table cannot fill the inputs. */
static Status measure(FeatureSet *features, size_t *inputs) {
    const onnxd_port *open = NULL;
    features->required = 0;
    for (const onnxd_port *port = features->ports; port < features->ports + features->port_count; port++) {
        if (!port_is_required(port))
            continue;
        features->required += declared_width(port);
        open = declared_width(port) ? open : port;
        if (!port_has_rows(port) || features->required > MOST_COLUMNS || (++*inputs > 1 && open))
            return invalid_input(
                "the model takes no table, since its input '%s' is not rows of a known number "
                "of values (at most %d); send \"instances\" or \"inputs\"",
                (open ?: port)->name, MOST_COLUMNS);
    }
    return *inputs ? OK : invalid_input("the model takes no table, since it needs no input");
}

static Status add_input(FeatureSet *features, size_t input, size_t width, const String *names, Arena *arena) {
    const onnxd_port *port = &features->ports[input];
    for (size_t i = 0; i < width; i++) {
        const char *own = port->name;
        if (!names && width > 1)
            TRY(arena_format(arena, &own, "%s_%zu", port->name, i));
        String name = names ? names[features->count] : string_of(own);
        features->items[features->count++] =
            (Feature){name, input, i * dtype_size(port->type.dtype), port->type.dtype};
    }
    return OK;
}

Status features_make(FeatureSet *features, const String *names, size_t count, Arena *arena) {
    size_t inputs = 0;
    TRY(measure(features, &inputs));
    if (count && features->required && count != features->required)
        return invalid_input("it names %zu columns, but the model takes %zu", count, features->required);
    if (!count && inputs == 1 && features->required != 1)
        return OK;
    features->required = features->required ?: count;
    features->count = 0;
    features->by_name = features->by_folded_name = (Table){0};
    TRY(ARENA_NEW(arena, features->items, features->required + features->port_count));
    for (size_t i = 0; i < features->port_count; i++)
        if (port_is_required(&features->ports[i]))
            TRY(add_input(features, i, declared_width(&features->ports[i]) ?: count, names, arena));
    for (size_t i = 0; i < features->port_count; i++)
        if (!port_is_required(&features->ports[i]))
            TRY(add_input(features, i, 1, NULL, arena));
    return features_index(features, arena);
}

typedef struct {
    String *items;
    size_t count;
} NameList;

static Status add_name(NameList *names, String name, Arena *arena) {
    TRY(ARENA_GROW(arena, names->items, names->count));
    names->items[names->count].size = name.size;
    return arena_text(arena, name, &names->items[names->count++].data);
}

/* Names with commas between them, bare or as Python prints a list. */
static Status split_names(const char *text, NameList *names, Arena *arena) {
    bool is_list = *text == '[';
    for (text += is_list; *(text += strspn(text, " \n")) && !(is_list && *text == ']');) {
        const char *quote = is_list && (*text == '\'' || *text == '"') ? strchr(text + 1, *text) : NULL;
        const char *end = quote ? quote + 1 : text + strcspn(text, is_list ? ",]" : ",");
        TRY(add_name(names,
                     quote ? (String){text + 1, quote - text - 1} : text_trim((String){text, end - text}),
                     arena));
        text = end + strspn(end, ", ");
    }
    return OK;
}

static Status read_names(const char *text, NameList *names, Arena *arena) {
    const Json *list = NULL;
    Status error = json_parse(string_of(text), arena, &list);
    if (error && onnxd_error_code(error) != ONNXD_INVALID_INPUT)
        return error;
    onnxd_error_free(error);
    if (!json_is(list, JSON_ARRAY) || !list->count || list->items[0].kind != JSON_STRING)
        return split_names(text, names, arena);
    for (size_t i = 0; i < list->count; i++)
        TRY(add_name(names, string_of(json_text_or(&list->items[i], "")), arena));
    return OK;
}

static Status name_columns(FeatureSet *features, const NameList *names, Arena *arena) {
    FeatureSet named = *features;
    named.has_own_names = true;
    TRY(features_make(&named, names->items, names->count, arena));
    *features = named;
    return OK;
}

/* A file's names are of use only if they fit, and are no reason to refuse the file. */
static Status name_from_metadata(FeatureSet *features, const onnxd_model *model, Arena *arena) {
    static const char *const keys[] = {"feature_names", "feature_names_in_", "columns"};
    for (size_t i = 0; i < COUNT_OF(keys) && !features->items; i++) {
        NameList names = {0};
        TRY(read_names(model_metadata(model, keys[i]) ?: "", &names, arena));
        Status error = names.count ? name_columns(features, &names, arena) : OK;
        if (error && onnxd_error_code(error) != ONNXD_INVALID_INPUT)
            return error;
        onnxd_error_free(error);
    }
    return OK;
}

static Status name_from_setting(FeatureSet *features, const TextList *columns, Arena *arena) {
    NameList names = {0};
    for (size_t i = 0; i < columns->count; i++)
        if (!is_utf8(string_of(columns->items[i])))
            return invalid_input("the setting \"columns\" is not UTF-8; save its file as UTF-8");
    if (columns->count == 1 && features->required != 1)
        TRY(split_names(columns->items[0], &names, arena));
    else
        for (size_t i = 0; i < columns->count; i++)
            TRY(add_name(&names, string_of(columns->items[i]), arena));
    return onnxd_error_wrap(name_columns(features, &names, arena), "the setting \"columns\"");
}

static int choice_of(const char *word, const char *first, const char *second) {
    return !word ? 0 : strcmp(word, first) == 0 ? 1 : strcmp(word, second) == 0 ? 2 : 0;
}

Status features_open(TaskOpening *opening) {
    const LoadOptions *options = opening->options;
    const onnxd_signature *signature = onnxd_model_signature(opening->model);
    const TextList *own = &options->model_settings->own.columns;
    const TextList *columns = own->count ? own : &options->settings->columns;
    const char *encoding = MODEL_SETTING(options, encoding);
    Arena *arena = opening->arena;
    FeatureSet *features;
    TRY(ARENA_NEW(arena, features, 1));
    opening->features = features;
    *features = (FeatureSet){.ports = signature->inputs,
                             .port_count = signature->input_count,
                             .in_order = columns->count == 1 && strcmp(columns->items[0], "in-order") == 0,
                             .mark = choice_of(MODEL_SETTING(options, decimal), "point", "comma"),
                             .header = choice_of(MODEL_SETTING(options, header), "on", "off")};
    if (encoding)
        TRY(arena_text(arena, string_of(encoding), &features->encoding));
    answers_choose_ports(opening->task, features);
    Status error = features_make(features, NULL, 0, arena);
    if (!error)
        error = columns->count && !features->in_order ? name_from_setting(features, columns, arena)
                                                      : name_from_metadata(features, opening->model, arena);
    if (!error || own->count || onnxd_error_code(error) != ONNXD_INVALID_INPUT)
        return error_recode(error, ONNXD_INVALID_INPUT, ONNXD_INVALID_MODEL);
    Status lack = arena_text(arena, string_of(onnxd_error_message(error)), &features->obstacle);
    onnxd_error_free(error);
    return lack;
}
