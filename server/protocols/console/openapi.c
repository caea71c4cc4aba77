/* /openapi.json: the file of that name here and in each protocol of the route table, joined, and completed
 * from the running daemon. */
#include "server/base/words.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/console/console.h"
#include "server/protocols/console/operations.h"

#include <stdio.h>

EMBED(openapi_template, "server/protocols/console/openapi.json");

typedef struct {
    cJSON *paths;
    Failure *failure;
} Document;

static cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* Consumes `item`. */
static void add_member(const Document *document, cJSON *object, const char *key, cJSON *item) {
    if (cJSON_AddItemToObject(object, key, item))
        return;
    cJSON_Delete(item);
    succeeds(document->failure, out_of_memory());
}

/* Repeats a route with /versions/{version} or /labels/{label} after its {model}. */
static void add_selector(const Document *document, const cJSON *item, const char *selector) {
    const char *rest = strchr(item->string, '}') + 1;
    char text[128];
    cJSON *copy = cJSON_Duplicate(item, true), *operation = member(copy, "get") ?: member(copy, "post");
    snprintf(text, sizeof text, "%s_by_%s", cJSON_GetStringValue(member(operation, "operationId")) ?: "",
             selector);
    cJSON_DeleteItemFromObject(operation, "operationId");
    add_member(document, operation, "operationId", cJSON_CreateString(text));
    snprintf(text, sizeof text, "#/components/parameters/%s", selector);
    add_member(document, reply_append(member(copy, "parameters"), cJSON_CreateObject()), "$ref",
               cJSON_CreateString(text));
    snprintf(text, sizeof text, "%.*s/%ss/{%s}%s", (int)(rest - item->string), item->string, selector,
             selector, rest);
    add_member(document, document->paths, text, copy);
}

static void add_selectors(const Document *document) {
    const cJSON *item = document->paths->child;
    for (int left = cJSON_GetArraySize(document->paths); left; left--, item = item->next) {
        if (strstr(item->string, "{model}") && !strstr(item->string, "/repository/")) {
            add_selector(document, item, "version");
            add_selector(document, item, "label");
        }
    }
}

/* A path from the settings wins over a route that is there already, as it does in the router. */
static void add_alias(const Document *document, const char *alias, const char *original, const char *method) {
    if (!alias)
        return;
    Buffer path = {0};
    buffer_char(&path, '/');
    percent_encode(&path, string_of(alias + strspn(alias, "/")), "-_.~/:%");
    if (succeeds(document->failure, buffer_terminate(&path))) {
        cJSON *operation = cJSON_Duplicate(member(member(document->paths, original), method), true);
        cJSON *item =
            member(document->paths, path.data) ?: cJSON_AddObjectToObject(document->paths, path.data);
        cJSON_DeleteItemFromObject(operation, "operationId");
        cJSON_DeleteItemFromObject(item, method);
        add_member(document, item, method, operation);
    }
    buffer_free(&path);
}

static void add_prediction_paths(const Document *document, const Version *version, const char *selector) {
    static const struct {
        const char *before, *after;
        void (*write)(Buffer *out, const onnxd_signature *signature);
    } protocols[] = {{"/v1/models/", ":predict", write_predict_item},
                     {"/v2/models/", "/infer", write_infer_item}};
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        Buffer path = {0}, item = {0};
        buffer_text(&path, protocols[i].before);
        percent_encode(&path, string_of(version->model->name), "-_.~");
        buffer_format(&path, "%s%s", selector, protocols[i].after);
        protocols[i].write(&item, onnxd_model_signature(version->instance->model));
        if (succeeds(document->failure, buffer_terminate(&path) ?: buffer_terminate(&item)))
            add_member(document, document->paths, path.data, cJSON_CreateRaw(item.data));
        buffer_free(&path);
        buffer_free(&item);
    }
}

static void add_model(const Model *model, void *document) {
    Failure unknown = {0};
    const Version *usual = model_select(model, &(ModelSpec){model->name, ANY_VERSION}, &unknown);
    onnxd_error_free(unknown.error);
    for (const Version *version = model->versions; version; version = version->next) {
        if (!version->instance)
            continue;
        char selector[32] = "";
        if (version != usual)
            snprintf(selector, sizeof selector, "/versions/%" PRId64, version->number);
        add_prediction_paths(document, version, selector);
    }
}

/* Moves the members of one object to another, joining objects of the same name down to `depth`. */
static void merge(const Document *document, cJSON *whole, cJSON *part, int depth) {
    while (part && part->child) {
        cJSON *item = cJSON_DetachItemViaPointer(part, part->child), *same = member(whole, item->string);
        if (same && depth) {
            merge(document, same, item, depth - 1);
            cJSON_Delete(item);
        } else {
            add_member(document, whole, item->string, item);
        }
    }
}

static void add_groups(const Document *document, cJSON *root, RouteTable table) {
    for (; *table; table++) {
        cJSON *part = (*table)->openapi ? cJSON_Parse((*table)->openapi) : NULL;
        merge(document, root, part, 2);
        cJSON_Delete(part);
    }
}

static void add_aliases(const Document *document, const Service *service) {
    for (RouteTable group = service->routes; *group; group++)
        for (const Route *route = (*group)->routes; route->method; route++)
            if (route->other_path)
                add_alias(document, route->other_path(service->settings),
                          path_format("/%s", route->path).text, *route->method == 'G' ? "get" : "post");
}

void answer_openapi(Job *job) {
    Service *service = job->service;
    cJSON *root = cJSON_Parse(openapi_template);
    Document document = {member(root, "paths"), &job->failure};
    add_member(&document, member(root, "info"), "version", cJSON_CreateString(ONNXD_VERSION));
    if (service->keys.client.is_required) /* the first choice is to send no key */
        cJSON_DeleteItemFromArray(member(root, "security"), 0);
    if (document.paths) {
        add_groups(&document, root, service->routes);
        add_selectors(&document);
        add_aliases(&document, service);
        repository_visit(service->repository, NULL, add_model, &document);
    }
    reply_json(job, root);
}
