#include "server/protocols/common/body.h"

#include <math.h>

Status body_parse(Job *job) {
    Json *tree;
    Scanner json = job_scanner(job, &job->body);
    if (json_peek(&json) != '{')
        return json_expected(&json, "a JSON object");
    TRY(ARENA_NEW(&job->body_arena, tree, 1));
    TRY(json_read_tree(&json, &job->body_arena, tree));
    if (json_peek(&json) || json.at < json.end)
        return json_expected(&json, "the end of the body");
    job->message = tree;
    return OK;
}

Status field_mismatch(const char *key, const char *wanted, const Json *value) {
    return invalid_input("\"%s\" must be %s, but it is %s", key, wanted,
                         value ? json_kind_name(value->kind) : "missing");
}

Status field_of_kind(const Json *object, const char *key, JsonKind kind, const Json **value) {
    const Json *member = json_get(object, key);
    if (member && member->kind != kind)
        return field_mismatch(key, json_kind_name(kind), member);
    *value = member ?: *value;
    return OK;
}

Status field_bool(const Json *object, const char *key, bool *value) {
    const Json *member = NULL;
    TRY(field_of_kind(object, key, JSON_BOOL, &member));
    *value = json_bool_or(member, *value);
    return OK;
}

Status field_text(const Json *object, const char *key, String *value) {
    const Json *member = NULL;
    TRY(field_of_kind(object, key, JSON_STRING, &member));
    *value = member ? member->string : *value;
    return OK;
}

Status field_integer(const Json *object, const char *key, int64_t least, int64_t most, int64_t *value) {
    const Json *member = json_get(object, key);
    if (!member)
        return OK;
    double real = json_number_or(member, NAN);
    if (member->kind != JSON_INTEGER && !(real == floor(real) && fabs(real) < 0x1p63))
        return field_mismatch(key, "a whole number", member);
    int64_t number = member->kind == JSON_INTEGER ? member->integer : (int64_t)real;
    if (number < least && most == INT64_MAX)
        return invalid_input("\"%s\" must be at least %" PRId64, key, least);
    if (number < least || number > most)
        return invalid_input("\"%s\" must be from %" PRId64 " to %" PRId64, key, least, most);
    *value = number;
    return OK;
}

Status field_number(const Json *object, const char *key, double least, double most, double *value) {
    const Json *member = json_get(object, key);
    if (member && member->kind != JSON_INTEGER && member->kind != JSON_REAL)
        return field_mismatch(key, "a number", member);
    double number = json_number_or(member, *value);
    if (member && !(number >= least && number <= most))
        return invalid_input("\"%s\" must be from %g to %g", key, least, most);
    *value = number;
    return OK;
}

Status field_choice(const Json *object, const char *key, const char *const *names, int *value) {
    String text = {0};
    TRY(field_text(object, key, &text));
    if (!text.data)
        return OK;
    for (int i = 0; names[i]; i++) {
        if (strlen(names[i]) == text.size && strcasecmp(names[i], text.data) == 0) {
            *value = i;
            return OK;
        }
    }
    Buffer list = {0};
    for (int i = 0; names[i]; i++)
        buffer_format(&list, "%s\"%s\"", !i ? "" : names[i + 1] ? ", " : " or ", names[i]);
    Status error = buffer_terminate(&list) ?: invalid_input("\"%s\" must be %s", key, list.data);
    buffer_free(&list);
    return error;
}
