#include "config/triton_config.h"
#include "config/spelling.h"
#include "config/text_proto.h"

#include <stdlib.h>
#include <string.h>

static const char policy_key[] = "version_policy", file_key[] = "default_model_filename";

static bool read_latest(const TextField *latest, ModelSettings *settings, Complaint *complaint) {
    const TextField *count;
    settings->latest = 1;
    if (latest->fields && strcmp(latest->fields->name, "num_versions") != 0)
        return complain(complaint, "line %d: latest takes num_versions", latest->line);
    return text_proto_single(latest->fields, "num_versions", TEXT_WORD, &count, complaint) &&
           (!count || text_proto_integer(count, 1, &settings->latest, complaint));
}

static bool read_specific(const TextField *specific, ModelSettings *settings, Complaint *complaint) {
    size_t count = 0;
    bool only_versions = true;
    for (const TextField *item = specific->fields; item; item = item->next, count++)
        only_versions &= strcmp(item->name, "versions") == 0;
    if (!count || !only_versions)
        return complain(complaint, "line %d: specific takes a list of versions", specific->line);
    if (!(settings->versions = calloc(count, sizeof *settings->versions)))
        return complain(complaint, "out of memory");
    for (const TextField *item = specific->fields; item; item = item->next)
        if (!text_proto_integer(item, 0, &settings->versions[settings->version_count++], complaint))
            return false;
    return true;
}

static bool read_policy(const TextField *fields, ModelSettings *settings, Complaint *complaint) {
    const TextField *policy;
    if (!text_proto_single(fields, policy_key, TEXT_MESSAGE, &policy, complaint))
        return false;
    const TextField *choice = policy ? policy->fields : NULL;
    if (!choice)
        return true;
    settings->stated |= STATED_TRITON_POLICY;
    const char *name = choice->kind == TEXT_MESSAGE && !choice->next ? choice->name : "";
    if (strcmp(name, "latest") == 0)
        return read_latest(choice, settings, complaint);
    if (strcmp(name, "specific") == 0)
        return read_specific(choice, settings, complaint);
    return strcmp(name, "all") == 0 ||
           complain(complaint, "line %d: %s takes one of latest {}, all {} and specific {}", choice->line,
                    policy_key);
}

static bool read_file_name(const TextField *fields, ModelSettings *settings, Complaint *complaint) {
    const TextField *name;
    if (!text_proto_single(fields, file_key, TEXT_STRING, &name, complaint))
        return false;
    if (!name || !name->size)
        return true;
    if (name->text[0] == '/' || strstr(name->text, "../") || strcmp(name->text, "..") == 0 ||
        strlen(name->text) != name->size)
        return complain(complaint, "line %d: %s must name a file in the version's folder", name->line,
                        file_key);
    settings->stated |= STATED_FILE_NAME;
    return (settings->file_name = strdup(name->text)) || complain(complaint, "out of memory");
}

/* A file that mentions neither key is not parsed, so that a fault in what is ignored harms nothing. */
bool triton_config_read(const char *path, ModelSettings *settings, Complaint *complaint) {
    char *text = text_proto_load(path, complaint);
    TextField *fields = NULL;
    bool good = text;
    if (text && (strstr(text, policy_key) || strstr(text, file_key)))
        good = text_proto_parse(text, &fields, complaint) && read_file_name(fields, settings, complaint) &&
               (settings->stated & STATED_POLICY || read_policy(fields, settings, complaint));
    text_proto_free(fields);
    free(text);
    return good;
}
