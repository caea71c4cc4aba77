/* The table of routes, and matching a path against it. */
#include "server/base/words.h"
#include "server/codec/predict.h"
#include "server/console/console.h"
#include "server/http/oip.h"

#include <ctype.h>

static StatusCode answer_preflight(Exchange *exchange) {
    (void)exchange;
    return STATUS_NO_CONTENT;
}

static const Route routes[] = {
    {"POST", "v1/models", ":predict", ACCESS_CLIENT, NEEDS_MODEL, &predict_codec},
    {"POST", "v2/models", "/infer", ACCESS_CLIENT, NEEDS_MODEL, &infer_codec},
    {"GET", "v2/health/live", NULL, ACCESS_OPEN, .answer = answer_live},
    {"GET", "v2/health/ready", NULL, ACCESS_OPEN, .answer = answer_ready},
    {"GET", "v1/models", NULL, ACCESS_CLIENT, .answer = answer_model_list},
    {"GET", "v1/models", "/metadata", ACCESS_CLIENT, NEEDS_MODEL, .answer = answer_model_metadata},
    {"GET", "v1/models", "", ACCESS_CLIENT, .answer = answer_model_status},
    {"GET", "v2", NULL, ACCESS_CLIENT, .answer = answer_oip_server},
    {"GET", "v2/models", NULL, ACCESS_CLIENT, .answer = answer_model_list},
    {"GET", "v2/models/stats", NULL, ACCESS_CLIENT, .answer = answer_oip_statistics},
    {"GET", "v2/models", "/stats", ACCESS_CLIENT, .answer = answer_oip_statistics},
    {"GET", "v2/models", "/ready", ACCESS_CLIENT, .answer = answer_oip_ready},
    {"GET", "v2/models", "/config", ACCESS_CLIENT, NEEDS_MODEL, .answer = answer_oip_config},
    {"GET", "v2/models", "", ACCESS_CLIENT, NEEDS_MODEL, .answer = answer_oip_metadata},
    {"POST", "v2/repository/index", NULL, ACCESS_CLIENT, .answer = answer_oip_index, .reads_body = true},
    {"POST", "v2/repository/models", "/load", ACCESS_ADMIN, NEEDS_RESCAN, .answer = answer_oip_load,
     .reads_body = true, .prepare = prepare_oip_load},
    {"POST", "v2/repository/models", "/unload", ACCESS_ADMIN, NEEDS_RESCAN, .answer = answer_oip_unload,
     .reads_body = true, .prepare = prepare_oip_unload},
    {"GET", "metrics", NULL, ACCESS_CLIENT, .answer = answer_metrics},
    {"GET", "openapi.json", NULL, ACCESS_CLIENT, .answer = answer_openapi},
    {"POST", "admin/reload", NULL, ACCESS_ADMIN, NEEDS_RESCAN, .answer = answer_model_list},
    {"GET", "", NULL, ACCESS_OPEN, .answer = answer_root},
};
/* SageMaker's routes, which the settings can give a second path, as Vertex AI needs. */
static const Route ping = {"GET", "ping", NULL, ACCESS_OPEN, .answer = answer_ping};
static const Route invocations = {"POST",        "invocations", NULL,
                                  ACCESS_CLIENT, NEEDS_MODEL,   &invocations_codec};
static const Route preflight = {"OPTIONS", "", NULL, ACCESS_OPEN, .answer = answer_preflight};

static int hex_value(char c) {
    return c <= '9' ? c - '0' : (c | 0x20) - 'a' + 10;
}

/* Decodes the path, without empty segments or a slash at either end. No name can hold a '/' or a NUL, so
 * their escapes are left as they are. */
static bool normalize(const char *url, char *path) {
    const char *authority = *url == '/' ? NULL : strstr(url, "://");
    size_t size = 0;
    for (const char *c = authority ? strchrnul(authority + 3, '/') : url; *c; c++) {
        char byte = *c;
        if (byte == '/' && (!size || c[1] == '/' || !c[1]))
            continue;
        if (byte == '%' && isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2])) {
            char decoded = (char)(hex_value(c[1]) * 16 + hex_value(c[2]));
            if (decoded && decoded != '/') {
                byte = decoded;
                c += 2;
            }
        }
        if (size == LONGEST_PATH)
            return false;
        path[size++] = byte;
    }
    path[size] = 0;
    return true;
}

/* The text after `word` and a slash, or NULL. */
static char *after(char *text, const char *word) {
    size_t size = strlen(word);
    return strncasecmp(text, word, size) == 0 && text[size] == '/' ? text + size + 1 : NULL;
}

/* Reads <name>[/versions/<n>|/labels/<label>] from the text up to `end`, and cuts it up only if it is one. */
static bool read_spec(char *text, char *end, ModelSpec *spec) {
    char *slash = memchr(text, '/', end - text);
    char *version = slash ? after(slash + 1, "versions") : NULL,
         *label = slash ? after(slash + 1, "labels") : NULL;
    char *value = version ?: label;
    if (slash && (!value || value >= end || memchr(value, '/', end - value)))
        return false;
    int64_t number = version ? digits_read((String){version, end - version}) : ANY_VERSION;
    if (version && number < 0)
        return false;
    *spec = (ModelSpec){text, number, label};
    *end = 0;
    if (slash)
        *slash = 0;
    return true;
}

static bool matches(const Route *route, char *path, ModelSpec *spec) {
    if (!route->after_model)
        return strcasecmp(path, route->path) == 0;
    char *name = after(path, route->path);
    size_t size = name ? strlen(name) : 0, suffix = strlen(route->after_model);
    return size > suffix && strcmp(name + size - suffix, route->after_model) == 0 &&
           read_spec(name, name + size - suffix, spec);
}

static bool is_at(const Route *route, const char *other_path, const char *path) {
    char normal[LONGEST_PATH + 1];
    return strcasecmp(path, route->path) == 0 ||
           (other_path && normalize(other_path, normal) && strcmp(normal, path) == 0);
}

/* NULL if there is none. A hosting platform may choose any paths, even the same one twice, so they come
 * first. */
static const Route *route_at(Exchange *exchange, const char *method) {
    const Settings *settings = exchange->service->settings;
    bool is_ping = is_at(&ping, settings->health_route, exchange->path);
    if (is_at(&invocations, settings->predict_route, exchange->path) &&
        !(is_ping && strcmp(method, "GET") == 0))
        return &invocations;
    if (is_ping)
        return &ping;
    for (const Route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (matches(route, exchange->path, &exchange->spec))
            return route;
    return NULL;
}

bool route_find(Exchange *exchange) {
    const char *method = strcmp(exchange->method, "HEAD") == 0 ? "GET" : exchange->method;
    Failure *failure = &exchange->request.failure;
    const Route *route = normalize(exchange->url, exchange->path) ? route_at(exchange, method) : NULL;
    if (!route)
        return fail(failure, STATUS_NOT_FOUND,
                    "no route is at %.200s; predictions are at /v1/models/<name>[/versions/<n>]:predict",
                    exchange->url);
    exchange->allowed = route->method;
    if (strcmp(method, route->method) == 0)
        exchange->route = route;
    else if (strcmp(method, "OPTIONS") == 0 && exchange->service->settings->cors_origins.count)
        exchange->route = &preflight;
    return exchange->route ||
           fail(failure, STATUS_WRONG_METHOD, "%.200s takes %s, not %.20s%s", exchange->url, route->method,
                method, route->answer == answer_model_status ? "; to predict, end the path in :predict" : "");
}
