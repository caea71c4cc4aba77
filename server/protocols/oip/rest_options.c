/* The bodies of the repository's routes. */
#include "engine/json/scanner.h"
#include "server/protocols/oip/control.h"
#include "server/protocols/oip/rest.h"

typedef struct {
    Scanner json;
    bool only_ready;
} Options;

static Status read_options(Buffer *body, int max_nesting, JsonMember *read, Options *options) {
    TRY(buffer_terminate(body));
    options->json = json_scanner(body, max_nesting);
    json_peek(&options->json);
    return options->json.at == options->json.end ? NULL : json_document(&options->json, read, options);
}

static Status read_index_member(void *user, String key) {
    Options *options = user;
    return string_is(key, "ready") ? json_bool(&options->json, &options->only_ready)
                                   : json_skip(&options->json);
}

Status oip_rest_read_index(Buffer *body, int max_nesting, bool *only_ready) {
    Options options = {0};
    TRY(read_options(body, max_nesting, read_index_member, &options));
    *only_ready = options.only_ready;
    return NULL;
}

static Status check_control_parameter(void *json, String key) {
    return oip_control_check_parameter(key) ?: json_skip(json);
}

static Status read_control_member(void *user, String key) {
    Scanner *json = &((Options *)user)->json;
    if (string_is(key, "parameters"))
        return json_each_field(json, check_control_parameter, json);
    return json_skip(json);
}

Status oip_rest_check_control(Buffer *body, int max_nesting) {
    return read_options(body, max_nesting, read_control_member, &(Options){0});
}
