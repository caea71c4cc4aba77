#include "config/model_settings.h"
#include "config/json_file.h"
#include "config/spelling.h"
#include "config/table.h"
#include "config/triton_config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

Batching batching_named(const char *word) {
    static const char *const words[] = {
        [BATCHING_AUTO] = "auto", [BATCHING_ON] = "on", [BATCHING_OFF] = "off"};
    for (Batching batching = BATCHING_AUTO; word && batching <= BATCHING_OFF; batching++)
        if (strcasecmp(word, words[batching]) == 0)
            return batching;
    return BATCHING_UNSET;
}

/* A number, or a string that holds one; otherwise NaN. */
static double number_of(const cJSON *value) {
    if (!cJSON_IsString(value))
        return cJSON_GetNumberValue(value);
    char *end;
    double number = strtod(value->valuestring, &end);
    return end > value->valuestring && !*end ? number : NAN;
}

static bool read_whole(const cJSON *value, int minimum, int64_t *field, Complaint *complaint) {
    double number = number_of(value);
    if (!(number >= minimum && number < 0x1p53) || number != floor(number))
        return complain(complaint, "expected a whole number of at least %d", minimum);
    *field = (int64_t)number;
    return true;
}

static bool read_versions(const cJSON *value, ModelSettings *settings, Complaint *complaint) {
    int count = cJSON_GetArraySize(value);
    settings->stated |= STATED_POLICY;
    if (cJSON_IsString(value) && strcmp(value->valuestring, "all") == 0)
        return true;
    if (cJSON_IsString(value) && strcmp(value->valuestring, "latest") == 0) {
        settings->latest = 1;
        return true;
    }
    if (cJSON_IsObject(value) && count == 1 && strcmp(value->child->string, "latest") == 0)
        return read_whole(value->child, 1, &settings->latest, complaint);
    if (!cJSON_IsArray(value) || !count)
        return complain(complaint, "expected \"all\", \"latest\", {\"latest\": N} or a list of versions");
    if (!(settings->versions = calloc(count, sizeof *settings->versions)))
        return complain(complaint, "out of memory");
    for (const cJSON *item = value->child; item; item = item->next)
        if (!read_whole(item, 0, &settings->versions[settings->version_count++], complaint))
            return false;
    return true;
}

static bool read_labels(const cJSON *value, ModelSettings *settings, Complaint *complaint) {
    if (!cJSON_IsObject(value))
        return complain(complaint, "expected an object such as {\"stable\": 2}");
    if (!(settings->labels = calloc(cJSON_GetArraySize(value) + 1, sizeof *settings->labels)))
        return complain(complaint, "out of memory");
    for (const cJSON *member = value->child; member; member = member->next) {
        Label *label = &settings->labels[settings->label_count++];
        if (!(label->name = strdup(member->string)))
            return complain(complaint, "out of memory");
        if (!read_whole(member, 0, &label->version, complaint))
            return complain_about(complaint, "\"%s\"", member->string);
    }
    return true;
}

static bool read_default(const cJSON *value, ModelSettings *settings, Complaint *complaint) {
    settings->rollout.has_default = true;
    return read_whole(value, 0, &settings->rollout.default_version, complaint);
}

static bool read_shadow(const cJSON *value, ModelSettings *settings, Complaint *complaint) {
    settings->rollout.has_shadow = true;
    return read_whole(value, 0, &settings->rollout.shadow_version, complaint);
}

static bool read_traffic(const cJSON *value, ModelSettings *settings, Complaint *complaint) {
    Rollout *rollout = &settings->rollout;
    if (!cJSON_IsObject(value) || !value->child)
        return complain(complaint, "expected percentages by version, such as {\"1\": 80, \"2\": 20}");
    if (!(rollout->shares = calloc(cJSON_GetArraySize(value), sizeof *rollout->shares)))
        return complain(complaint, "out of memory");
    for (const cJSON *member = value->child; member; member = member->next) {
        TrafficShare *share = &rollout->shares[rollout->share_count++];
        cJSON key = {.type = cJSON_String, .valuestring = member->string};
        share->percent = number_of(member);
        if (!read_whole(&key, 0, &share->version, complaint))
            return complain(complaint, "\"%s\" is not the number of a version", member->string);
        if (!(share->percent >= 0 && share->percent <= 100))
            return complain(complaint, "\"%s\": expected a number from 0 to 100", member->string);
    }
    return true;
}

static bool read_batching(const cJSON *value, ModelSettings *settings, Complaint *complaint) {
    const char *word = !cJSON_IsBool(value)  ? cJSON_GetStringValue(value)
                       : cJSON_IsTrue(value) ? "on"
                                             : "off";
    settings->batching = batching_named(word);
    return settings->batching || complain(complaint, "expected \"auto\", \"on\" or \"off\"");
}

static bool read_max_batch(const cJSON *value, ModelSettings *settings, Complaint *complaint) {
    return read_whole(value, 1, &settings->max_batch, complaint);
}

static bool read_test_tolerance(const cJSON *value, ModelSettings *settings, Complaint *complaint) {
    settings->test_tolerance = number_of(value);
    return settings->test_tolerance > 0 || complain(complaint, "expected a number above 0");
}

static const struct {
    const char *key;
    bool (*read)(const cJSON *value, ModelSettings *settings, Complaint *complaint);
} keys[] = {{"versions", read_versions},   {"labels", read_labels},
            {"default", read_default},     {"traffic", read_traffic},
            {"shadow", read_shadow},       {"batching", read_batching},
            {"max_batch", read_max_batch}, {"test_tolerance", read_test_tolerance}};

void model_settings_hash(ModelSettings *settings, uint64_t seed, const char *text) {
    for (const char *c = text; *c; c++)
        seed = (seed ^ (unsigned char)*c) * 0x100000001B3;
    settings->own_hash += seed << 1; /* a fingerprint's lowest bit is taken */
}

static bool read_table_setting(const Setting *setting, const cJSON *value, ModelSettings *settings,
                               Complaint *complaint) {
    char *text = cJSON_PrintUnformatted(value);
    if (!text)
        return complain(complaint, "out of memory");
    model_settings_hash(settings, setting - settings_table + 1, text);
    cJSON_free(text);
    return setting_assign_json(setting, value, &settings->own, complaint) ||
           complain_about(complaint, "\"%s\"", value->string);
}

static bool read_member(const cJSON *member, ModelSettings *settings, Complaint *complaint) {
    Suggestion suggestion = {member->string, strlen(member->string)};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        if (same_name(member->string, suggestion.size, keys[i].key))
            return cJSON_IsNull(member) || keys[i].read(member, settings, complaint) ||
                   complain_about(complaint, "\"%s\"", member->string);
        suggestion_consider(&suggestion, keys[i].key);
    }
    for (const Setting *setting = settings_table; setting < settings_table + settings_count; setting++) {
        if (setting->per_model && same_name(member->string, suggestion.size, setting->name))
            return read_table_setting(setting, member, settings, complaint);
        if (setting->per_model)
            suggestion_consider(&suggestion, setting->name);
    }
    if (suggestion.best)
        return complain(complaint, "unknown setting %s; did you mean %s?", member->string, suggestion.best);
    return complain(complaint, "unknown setting %s; docs/configuration.md lists them", member->string);
}

static bool read_own_file(const char *path, ModelSettings *settings, Complaint *complaint) {
    settings->stated |= STATED_OWN_FILE;
    cJSON *root = json_file_read(path, complaint);
    bool good = root;
    for (const cJSON *member = root ? root->child : NULL; good && member; member = member->next)
        good = read_member(member, settings, complaint);
    cJSON_Delete(root);
    return good && rollout_complete(&settings->rollout, complaint);
}

static bool exists(const char *path) {
    return path && access(path, F_OK) == 0;
}

bool model_settings_read(const char *own_path, const char *triton_path, ModelSettings *settings,
                         Complaint *complaint) {
    *settings = (ModelSettings){0};
    if (exists(own_path) && !read_own_file(own_path, settings, complaint))
        return complain_about(complaint, "%s", basename(own_path));
    if (exists(triton_path) && !triton_config_read(triton_path, settings, complaint))
        return complain_about(complaint, "%s", basename(triton_path));
    if (!settings->own.model_file)
        return true;
    free(settings->file_name);
    settings->file_name = strdup(settings->own.model_file);
    return settings->file_name || complain(complaint, "out of memory");
}

/* Half a JSON file is refused, but the first lines of a config.pbtxt are a valid one. */
bool model_settings_omit(const ModelSettings *next, const ModelSettings *previous) {
    unsigned restated = STATED_POLICY | (next->stated & STATED_POLICY ? STATED_TRITON_POLICY : 0);
    return previous->stated & ~(next->stated | restated);
}

bool model_settings_allow(const ModelSettings *settings, int64_t number, int64_t higher_served) {
    for (size_t i = 0; i < settings->version_count; i++)
        if (settings->versions[i] == number)
            return true;
    return !settings->version_count && (!settings->latest || higher_served < settings->latest ||
                                        rollout_names(&settings->rollout, number));
}

void model_settings_free(ModelSettings *settings) {
    for (size_t i = 0; i < settings->label_count; i++)
        free(settings->labels[i].name);
    free(settings->labels);
    for (size_t i = 0; i < settings->label_file_count; i++) {
        free(settings->label_files[i].output);
        free(settings->label_files[i].path);
    }
    free(settings->label_files);
    free(settings->rollout.shares);
    free(settings->versions);
    free(settings->file_name);
    settings_free(&settings->own);
    *settings = (ModelSettings){0};
}
