/* Finding a row of the route table. */
#include "server/base/words.h"
#include "server/serving/job.h"

#include <ctype.h>

enum { LONGEST_PATH = 1023 };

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
static const char *after(const char *text, const char *word) {
    size_t size = strlen(word);
    return strncasecmp(text, word, size) == 0 && text[size] == '/' ? text + size + 1 : NULL;
}

/* Reads <name>[/versions/<n>|/labels/<label>], and names the job's model if it is one. */
static bool read_spec(const char *text, Job *job) {
    const char *slash = strchrnul(text, '/');
    const char *version = *slash ? after(slash + 1, "versions") : NULL;
    const char *label = *slash ? after(slash + 1, "labels") : NULL, *value = version ?: label;
    if (*slash && (!value || !*value || strchr(value, '/')))
        return false;
    int64_t number = version ? digits_read(string_of(version)) : ANY_VERSION;
    if (version && number < 0)
        return false;
    job_name_model(job, (String){text, slash - text}, number, label);
    return true;
}

static bool matches(const Route *route, const char *path, Job *job) {
    char text[LONGEST_PATH + 1];
    const char *other = route->other_path ? route->other_path(job->service->settings) : NULL;
    if (!route->after_model)
        return strcasecmp(path, route->path) == 0 ||
               (other && normalize(other, text) && strcmp(text, path) == 0);
    const char *name = after(path, route->path);
    size_t size = name ? strlen(name) : 0, suffix = strlen(route->after_model);
    if (size <= suffix || strcmp(name + size - suffix, route->after_model) != 0)
        return false;
    *(char *)mempcpy(text, name, size - suffix) = 0;
    return read_spec(text, job);
}

/* A later row would take the end of the path, such as ":predict", for part of the model's name. */
static bool could_share_path(const Route *a, const Route *b) {
    return a->after_model && b->after_model ? strcmp(a->after_model, b->after_model) == 0
                                            : a->after_model == b->after_model;
}

const Route *route_find(Job *job, const char *method, const char *url) {
    char path[LONGEST_PATH + 1];
    const Route *found = NULL;
    if (!normalize(url, path)) {
        fail(&job->failure, STATUS_NOT_FOUND, "no route is at a path longer than %d bytes", LONGEST_PATH);
        return NULL;
    }
    for (RouteTable group = job->service->routes; *group; group++) {
        for (const Route *route = (*group)->routes; route->method; route++) {
            if (route_is_grpc(route) || (found && !could_share_path(found, route)) ||
                !matches(route, path, job))
                continue;
            if (strcmp(method, route->method) == 0)
                return route;
            found = found ?: route;
        }
    }
    return found;
}

/* The first of gRPC's rows whose path is `name` and then `next`. */
static const Route *find_grpc(RouteTable table, const char *name, char next) {
    size_t size = strlen(name);
    for (; *table; table++)
        for (const Route *route = (*table)->routes; route->method; route++)
            if (route_is_grpc(route) && strncmp(route->path, name, size) == 0 && route->path[size] == next)
                return route;
    return NULL;
}

const Route *route_find_grpc(RouteTable table, const char *path) {
    return *path == '/' ? find_grpc(table, path + 1, 0) : NULL;
}

bool routes_have_service(RouteTable table, const char *name) {
    return find_grpc(table, name, '/');
}
