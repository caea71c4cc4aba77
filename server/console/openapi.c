/* /openapi.json: the file of that name, which describes each route once, completed from the running daemon.
 */
#include "server/base/words.h"
#include "server/console/console.h"
#include "server/console/embed.h"
#include "server/console/operations.h"

#include <stdio.h>

EMBED(openapi_template, "server/console/openapi.json");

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

StatusCode answer_openapi(Exchange *exchange) {
    Service *service = exchange->service;
    cJSON *root = cJSON_Parse(openapi_template);
    Document document = {member(root, "paths"), &exchange->request.failure};
    add_member(&document, member(root, "info"), "version", cJSON_CreateString(ONNXD_VERSION));
    if (service->keys.client.is_required) /* the first choice is to send no key */
        cJSON_DeleteItemFromArray(member(root, "security"), 0);
    if (document.paths) {
        add_selectors(&document);
        add_alias(&document, service->settings->health_route, "/ping", "get");
        add_alias(&document, service->settings->predict_route, "/invocations", "post");
        repository_visit(service->repository, NULL, add_model, &document);
    }
    return reply_json(exchange, STATUS_OK, root);
}
