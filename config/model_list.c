#include "config/model_list.h"
#include "config/foreign_flags.h"
#include "config/spelling.h"
#include "config/triton_config.h"

#include <stdlib.h>
#include <string.h>

const char *model_list_text(const TextField *entry, const char *key) {
    return text_proto_find(entry->fields, key)->text;
}

static bool read_label(const TextField *pair, Label *label, Complaint *complaint) {
    const TextField *key, *value;
    if (!text_proto_single(pair->fields, "key", TEXT_STRING, &key, complaint) ||
        !text_proto_single(pair->fields, "value", TEXT_WORD, &value, complaint))
        return false;
    if (!key || !value)
        return complain(complaint, "line %d: version_labels takes a key and a value", pair->line);
    return text_proto_integer(value, 0, &label->version, complaint) &&
           ((label->name = strdup(key->text)) || complain(complaint, "out of memory"));
}

static bool read_labels(const TextField *fields, ModelSettings *settings, Complaint *complaint) {
    static const char key[] = "version_labels";
    size_t count = 0;
    for (const TextField *pair = fields; (pair = text_proto_find(pair, key)); pair = pair->next)
        count++;
    if (count && !(settings->labels = calloc(count, sizeof *settings->labels)))
        return complain(complaint, "out of memory");
    for (const TextField *pair = fields; (pair = text_proto_find(pair, key)); pair = pair->next)
        if (!read_label(pair, &settings->labels[settings->label_count++], complaint))
            return false;
    return true;
}

bool model_list_apply(const TextField *entry, ModelSettings *settings, Complaint *complaint) {
    return (settings->stated & (STATED_POLICY | STATED_TRITON_POLICY) ||
            version_policy_read(entry->fields, "model_version_policy", settings, complaint)) &&
           (settings->labels || read_labels(entry->fields, settings, complaint));
}

/* A misspelt policy would serve the wrong version. */
static bool check_keys(const TextField *fields, Complaint *complaint) {
    static const char *const known[] = {
        "name",           "base_path",      "model_platform",      "model_type",
        "version_labels", "logging_config", "model_version_policy"};
    for (const TextField *field = fields; field; field = field->next) {
        size_t i = 0;
        while (i < sizeof known / sizeof *known && strcmp(field->name, known[i]) != 0)
            i++;
        if (i == sizeof known / sizeof *known)
            return complain(complaint, "line %d: a config has no field %s", field->line, field->name);
    }
    return true;
}

static bool check_entry(const TextField *entry, Complaint *complaint) {
    const TextField *name, *path;
    if (entry->kind != TEXT_MESSAGE || strcmp(entry->name, "config") != 0)
        return complain(complaint, "line %d: expected config { ... }", entry->line);
    if (!check_keys(entry->fields, complaint) ||
        !text_proto_single(entry->fields, "name", TEXT_STRING, &name, complaint) ||
        !text_proto_single(entry->fields, "base_path", TEXT_STRING, &path, complaint))
        return false;
    if (!name || !name->size || !path || !path->size)
        return complain(complaint, "line %d: a config needs a name and a base_path", entry->line);
    ModelSettings settings = {0};
    bool good =
        (foreign_path_is_local(path->text, complaint) || complain_about(complaint, "line %d", path->line)) &&
        model_list_apply(entry, &settings, complaint);
    model_settings_free(&settings);
    return good;
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool check_names(const TextField *entries, size_t count, Complaint *complaint) {
    const char **names = calloc(count + 1, sizeof *names);
    if (!names)
        return complain(complaint, "out of memory");
    for (size_t i = 0; i < count; i++, entries = entries->next)
        names[i] = model_list_text(entries, "name");
    qsort(names, count, sizeof *names, compare_texts);
    bool good = true;
    for (size_t i = 1; good && i < count; i++)
        good =
            strcmp(names[i - 1], names[i]) != 0 || complain(complaint, "two models are named '%s'", names[i]);
    free(names);
    return good;
}

/* An empty file may be one that is being written, so it is no empty list. */
bool model_list_read(const char *path, TextField **fields, const TextField **entries, Complaint *complaint) {
    char *text = text_proto_load(path, complaint);
    const TextField *list = NULL;
    bool good = text && text_proto_parse(text, fields, complaint) &&
                text_proto_single(*fields, "model_config_list", TEXT_MESSAGE, &list, complaint);
    free(text);
    if (!good || !list)
        return good && complain(complaint, "it has no model_config_list");
    size_t count = 0;
    *entries = list->fields;
    for (const TextField *entry = *entries; entry; entry = entry->next, count++)
        if (!check_entry(entry, complaint))
            return false;
    return check_names(*entries, count, complaint);
}
