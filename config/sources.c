/* Where settings come from. The sources are read strongest first, and each fills only what is still open. */
#include "config/foreign_flags.h"
#include "config/json_file.h"
#include "config/spelling.h"
#include "config/table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef enum {
    UNSET,
    FROM_FLAG,
    FROM_VARIABLE,
    FROM_FOREIGN_VARIABLE,
    FROM_FILE,
    FROM_DEFAULT
} SettingOrigin;

typedef struct {
    CommandMask command;
    Settings *settings;
    Complaint *complaint;
    SettingOrigin *sources; /* by row of the table */
} SettingsReader;

/* One environment and one config file serve every command, so they may name any setting. */
static bool is_offered(const SettingsReader *reader, const Setting *setting, SettingOrigin source) {
    return source == FROM_FLAG ? setting->commands & reader->command : !setting->flag_only;
}

static const Setting *find(const SettingsReader *reader, const char *name, size_t size,
                           SettingOrigin source) {
    for (const Setting *setting = settings_table; setting < settings_table + settings_count; setting++)
        if (is_offered(reader, setting, source) && same_name(name, size, setting->name))
            return setting;
    return NULL;
}

/* Complains, and returns whether it had a suggestion to make. */
static bool complain_of_unknown(const SettingsReader *reader, const char *name, size_t size,
                                SettingOrigin source) {
    Suggestion suggestion = {name, size};
    for (const Setting *setting = settings_table; setting < settings_table + settings_count; setting++)
        if (is_offered(reader, setting, source))
            suggestion_consider(&suggestion, setting->name);
    const char *prefix = source == FROM_FLAG ? "--" : source == FROM_VARIABLE ? "ONNXD_" : "";
    if (!suggestion.best)
        return complain(reader->complaint, "unknown setting %s%.*s", prefix, (int)size, name);
    char spelt[64];
    snprintf(spelt, sizeof spelt, "%s", suggestion.best);
    for (char *c = spelt; source != FROM_FLAG && *c; c++)
        *c = *c == '-' ? '_' : source == FROM_VARIABLE ? toupper(*c) : *c;
    complain(reader->complaint, "unknown setting %s%.*s; did you mean %s%s?", prefix, (int)size, name, prefix,
             spelt);
    return true;
}

static bool set(const SettingsReader *reader, const Setting *setting, const char *text,
                SettingOrigin source) {
    SettingOrigin *owner = &reader->sources[setting - settings_table];
    if ((*owner != UNSET && *owner != source) || !(setting->commands & reader->command))
        return true;
    *owner = source;
    return setting_assign(setting, text, reader->settings, reader->complaint);
}

/* Reads the flag at argv[*index], and steps over its value. */
static bool read_flag(const SettingsReader *reader, int argc, char **argv, int *index) {
    const char *name = strcmp(argv[*index], "-h") == 0 ? "help" : argv[*index] + strspn(argv[*index], "-");
    size_t size = strcspn(name, "=");
    const Setting *setting = find(reader, name, size, FROM_FLAG);
    if (!setting) {
        complain_of_unknown(reader, name, size, FROM_FLAG);
        return false;
    }
    const char *value = name[size] ? name + size + 1 : setting->type == SETTING_SWITCH ? "true" : NULL;
    if (!value && (*index + 1 == argc || strncmp(argv[*index + 1], "--", 2) == 0))
        return complain(reader->complaint, "--%s needs a value: %s", setting->name, setting->value_name);
    return set(reader, setting, value ? value : argv[++*index], FROM_FLAG) ||
           complain_about(reader->complaint, "--%s", setting->name);
}

static bool read_flags(const SettingsReader *reader, int argc, char **argv) {
    bool flags_ended = false;
    for (int i = 0; i < argc; i++) {
        if (flags_ended || argv[i][0] != '-' || !argv[i][1]) {
            if (!text_list_add(&reader->settings->arguments, argv[i], strlen(argv[i])))
                return complain(reader->complaint, "out of memory");
        } else if (strcmp(argv[i], "--") == 0) {
            flags_ended = true;
        } else if (!read_flag(reader, argc, argv, &i)) {
            return false;
        }
    }
    return true;
}

/* Kubernetes announces a Service named onnxd as ONNXD_PORT=tcp://..., ONNXD_SERVICE_HOST and the like.
 * No other value may hide a variable: it could be a key. */
static bool is_service_link(const char *entry) {
    size_t size = strcspn(entry, "=");
    return memmem(entry, size, "_SERVICE_", strlen("_SERVICE_")) ||
           memmem(entry, size, "_TCP", strlen("_TCP")) ||
           strstr(entry, "_PORT=tcp://") == entry + size - strlen("_PORT");
}

static bool read_variable(const SettingsReader *reader, const char *entry) {
    const char *name = entry + strlen("ONNXD_");
    size_t size = strcspn(name, "=");
    if (!name[size] || is_service_link(entry))
        return true;
    const Setting *setting = find(reader, name, size, FROM_VARIABLE);
    if (!name[size + 1] && !(setting && setting->is_lock))
        return true;
    if (!setting) /* a name that resembles no setting is someone else's, such as a client's ONNXD_URL */
        return !complain_of_unknown(reader, name, size, FROM_VARIABLE);
    return set(reader, setting, name + size + 1, FROM_VARIABLE) ||
           complain_about(reader->complaint, "ONNXD_%.*s", (int)size, name);
}

static bool read_foreign_variable(const SettingsReader *reader, const char *variable, const char *name,
                                  SettingOrigin source) {
    const char *value = getenv(variable);
    return !value || !*value || set(reader, find(reader, name, strlen(name), source), value, source);
}

static bool read_environment(const SettingsReader *reader) {
    /* These come before ours: the image always sets ONNXD_MODELS, and SageMaker calls no other port. */
    if (!read_foreign_variable(reader, "MODEL_BASE_PATH", "models", FROM_FOREIGN_VARIABLE))
        return false;
    if (!read_foreign_variable(reader, "SAGEMAKER_BIND_TO_PORT", "port", FROM_FOREIGN_VARIABLE))
        return complain_about(reader->complaint, "SAGEMAKER_BIND_TO_PORT");
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "ONNXD_", strlen("ONNXD_")) == 0 && !read_variable(reader, *entry))
            return false;
    static const char *const foreign[][2] = {{"MODEL_NAME", "model-name"},
                                             {"AIP_HTTP_PORT", "port"},
                                             {"AIP_HEALTH_ROUTE", "health-route"},
                                             {"AIP_PREDICT_ROUTE", "predict-route"}};
    for (size_t i = 0; i < sizeof foreign / sizeof *foreign; i++)
        if (!read_foreign_variable(reader, foreign[i][0], foreign[i][1], FROM_FOREIGN_VARIABLE))
            return complain_about(reader->complaint, "%s", foreign[i][0]);
    return true;
}

static bool set_from_json(const SettingsReader *reader, const Setting *setting, const cJSON *value) {
    SettingOrigin *owner = &reader->sources[setting - settings_table];
    if ((*owner != UNSET && *owner != FROM_FILE) || !(setting->commands & reader->command))
        return true;
    if (!cJSON_IsNull(value))
        *owner = FROM_FILE;
    return setting_assign_json(setting, value, reader->settings, reader->complaint);
}

static bool read_config(const SettingsReader *reader, const char *path) {
    cJSON *root = json_file_read(path, reader->complaint);
    bool good = root;
    for (const cJSON *member = root ? root->child : NULL; good && member; member = member->next) {
        const Setting *setting = find(reader, member->string, strlen(member->string), FROM_FILE);
        if (!setting)
            complain_of_unknown(reader, member->string, strlen(member->string), FROM_FILE);
        good = setting && (set_from_json(reader, setting, member) ||
                           complain_about(reader->complaint, "\"%s\"", member->string));
    }
    cJSON_Delete(root);
    return good || complain_about(reader->complaint, "%s", path);
}

static bool read_sources(const SettingsReader *reader, int argc, char **argv) {
    if (!read_flags(reader, argc, argv))
        return false;
    if (reader->settings->help)
        return true;
    if (!read_environment(reader) ||
        (reader->settings->config && !read_config(reader, reader->settings->config)))
        return false;
    for (const Setting *setting = settings_table; setting < settings_table + settings_count; setting++)
        if (setting->default_value && !set(reader, setting, setting->default_value, FROM_DEFAULT))
            return false;
    return true;
}

bool settings_read(CommandMask command, int argc, char **argv, Settings *settings, Complaint *complaint) {
    *settings = (Settings){0};
    SettingsReader reader = {command, settings, complaint, calloc(settings_count, sizeof(SettingOrigin))};
    bool good = reader.sources ? read_sources(&reader, argc, argv) : complain(complaint, "out of memory");
    free(reader.sources);
    return good;
}

bool settings_read_for_serving(const char *program, int argc, char **argv, Settings *settings,
                               Complaint *complaint) {
    ForeignServer server = foreign_server_named(program) ?: foreign_server_of_flags(argc, argv);
    if (!server)
        return settings_read(FOR_SERVE, argc, argv, settings, complaint);
    TextList ours = {0};
    Takeover takeover = {0};
    *settings = (Settings){0};
    bool good = foreign_flags_translate(server, argc, argv, &ours, &takeover, complaint) &&
                settings_read(FOR_SERVE, (int)ours.count, ours.items, settings, complaint);
    settings->takeover = takeover;
    text_list_free(&ours);
    return good && (settings->help || foreign_flags_complete(server, settings, complaint));
}
