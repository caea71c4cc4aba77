#include "config/triton_config.h"
#include "config/spelling.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char policy_key[] = "version_policy", file_key[] = "default_model_filename",
                  labels_key[] = "label_filename";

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

bool version_policy_read(const TextField *fields, const char *key, ModelSettings *settings,
                         Complaint *complaint) {
    const TextField *policy;
    if (!text_proto_single(fields, key, TEXT_MESSAGE, &policy, complaint))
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
                    key);
}

static bool stays_in_folder(const TextField *name) {
    return name->text[0] != '/' && !strstr(name->text, "../") && strcmp(name->text, "..") != 0 &&
           strlen(name->text) == name->size;
}

static bool read_file_name(const TextField *fields, ModelSettings *settings, Complaint *complaint) {
    const TextField *name;
    if (!text_proto_single(fields, file_key, TEXT_STRING, &name, complaint))
        return false;
    if (!name || !name->size)
        return true;
    if (!stays_in_folder(name))
        return complain(complaint, "line %d: %s must name a file in the version's folder", name->line,
                        file_key);
    settings->stated |= STATED_FILE_NAME;
    return (settings->file_name = strdup(name->text)) || complain(complaint, "out of memory");
}

static bool add_label_file(const char *config_path, const TextField *output, ModelSettings *settings) {
    const TextField *name = text_proto_find(output->fields, "name");
    const TextField *file = text_proto_find(output->fields, labels_key);
    if (!name || !name->text || !file || !file->size || !stays_in_folder(file))
        return true;
    LabelFile *files = realloc(settings->label_files, (settings->label_file_count + 1) * sizeof *files);
    if (!files)
        return false;
    settings->label_files = files;
    LabelFile *added = &files[settings->label_file_count++];
    *added = (LabelFile){strdup(name->text)};
    if (asprintf(&added->path, "%.*s%s", (int)(basename(config_path) - config_path), config_path,
                 file->text) < 0)
        added->path = NULL;
    model_settings_hash(settings, settings->own_hash, name->text);
    model_settings_hash(settings, settings->own_hash, file->text);
    return added->output && added->path;
}

static bool read_label_files(const char *path, const TextField *fields, ModelSettings *settings,
                             Complaint *complaint) {
    for (const TextField *output = fields; (output = text_proto_find(output, "output"));
         output = output->next)
        if (!add_label_file(path, output, settings))
            return complain(complaint, "out of memory");
    return true;
}

/* A fault in a file that says nothing of which model answers costs only its labels. */
bool triton_config_read(const char *path, ModelSettings *settings, Complaint *complaint) {
    char *text = text_proto_load(path, complaint);
    if (!text)
        return false;
    TextField *fields = NULL;
    bool decides = strstr(text, policy_key) || strstr(text, file_key), good = !decides;
    if ((decides || strstr(text, labels_key)) && text_proto_parse(text, &fields, complaint))
        good = read_file_name(fields, settings, complaint) &&
               (settings->stated & STATED_POLICY ||
                version_policy_read(fields, policy_key, settings, complaint)) &&
               read_label_files(path, fields, settings, complaint);
    text_proto_free(fields);
    free(text);
    return good;
}
