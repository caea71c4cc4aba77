/* Flags, variables, the config file, a model's settings and key files.
 *
 * The first byte of an input chooses the command. Lines follow, of which those that begin with a capital are
 * variables and the rest arguments. After a form feed comes a file, which is read as each of the four kinds.
 */
#include "config/model_settings.h"
#include "config/table.h"
#include "server/base/files.h"
#include "server/serving/keys.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

enum { MOST_LINES = 32, COMMAND_COUNT = 7 };

static int file;
static Path file_path;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    REQUIRE((file = memfd_create("settings", 0)) >= 0);
    file_path = path_format("/proc/self/fd/%d", file);
    return 0;
}

static void check_setting(const Setting *setting, const Settings *settings) {
    const void *field = (const char *)settings + setting->offset;
    if (setting->type == SETTING_NUMBER) {
        REQUIRE(*(const int64_t *)field >= setting->minimum && *(const int64_t *)field <= setting->maximum);
    } else if (setting->type == SETTING_TEXT || setting->type == SETTING_CHOICE) {
        const char *text = *(char *const *)field;
        REQUIRE(text ? *text : !setting->default_value);
        REQUIRE(!text || setting->type == SETTING_TEXT || strstr(setting->value_name, text));
    }
}

/* Every key that was taken can be sent, though HTTP drops the white space around it. */
static void check_keys(const Settings *settings) {
    Keys keys = {0};
    Failure failure = {0};
    onnxd_error *error = keys_load(settings, &keys);
    REQUIRE(!error || *onnxd_error_message(error));
    const TextList *lists[] = {&keys.client.given, &keys.client.listed, &keys.admin.given,
                               &keys.admin.listed};
    for (size_t list = 0; !error && list < COUNT_OF(lists); list++)
        for (size_t i = 0; i < lists[list]->count; i++) {
            const char *key = lists[list]->items[i];
            REQUIRE(keys_allow(&keys, list < 2 ? ACCESS_CLIENT : ACCESS_ADMIN, key + strspn(key, " \t"),
                               &failure));
        }
    if (!error && (settings->api_keys.count || settings->api_keys_file || settings->admin_key))
        REQUIRE(!keys_allow(&keys, ACCESS_ADMIN, "not\fa key", &failure));
    onnxd_error_free(failure.error);
    onnxd_error_free(error);
    keys_free(&keys);
}

/* A key that was lost on the way would leave the daemon open. */
static void check_serving(const Settings *settings) {
    REQUIRE(settings->api_keys.count || !getenv("ONNXD_API_KEYS"));
    REQUIRE(settings->admin_key || !getenv("ONNXD_ADMIN_KEY"));
    check_keys(&(Settings){.api_keys = settings->api_keys, .admin_key = settings->admin_key});
}

static void check_settings(CommandMask command, char *lines, bool has_file) {
    char *arguments[MOST_LINES + 2] = {"--config", file_path.text}, *variables[MOST_LINES + 1] = {0};
    int argument_count = 2, variable_count = 0;
    for (char *line; argument_count + variable_count < MOST_LINES && (line = strsep(&lines, "\n"));) {
        if (strcasestr(line, "config")) /* which would name some other file */
            continue;
        if (*line >= 'A' && *line <= 'Z')
            variables[variable_count++] = line;
        else
            arguments[argument_count++] = line;
    }
    char **own_variables = environ;
    Settings settings;
    Complaint complaint = {""};
    int skipped = has_file ? 0 : 2;
    environ = variables;
    bool good = settings_read(command, argument_count - skipped, arguments + skipped, &settings, &complaint);
    REQUIRE(good || *complaint.text);
    for (size_t i = 0; good && !settings.help && i < settings_count; i++)
        if (settings_table[i].commands & command)
            check_setting(&settings_table[i], &settings);
    if (good && !settings.help && command == FOR_SERVE)
        check_serving(&settings);
    environ = own_variables;
    settings_free(&settings);
}

static void check_model_settings(const char *own_path, const char *triton_path) {
    ModelSettings settings;
    Complaint complaint = {""};
    if (model_settings_read(own_path, triton_path, &settings, &complaint)) {
        REQUIRE(settings.latest >= 0 && settings.max_batch >= 0 && settings.test_tolerance >= 0);
        REQUIRE(!settings.latest || !settings.version_count);
        for (size_t i = 0; i < settings.version_count; i++)
            REQUIRE(settings.versions[i] >= 0);
        for (size_t i = 0; i < settings.label_count; i++)
            REQUIRE(settings.labels[i].name && settings.labels[i].version >= 0);
    } else {
        REQUIRE(strstr(complaint.text, basename(file_path.text)));
    }
    model_settings_free(&settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    const uint8_t *end = data + size, *feed = memchr(data + 1, '\f', size - 1);
    if (feed) {
        REQUIRE(ftruncate(file, 0) == 0 && pwrite(file, feed + 1, end - feed - 1, 0) == end - feed - 1);
        check_model_settings(file_path.text, NULL);
        check_model_settings(NULL, file_path.text);
        check_keys(&(Settings){.api_keys_file = file_path.text, .admin_key_file = file_path.text});
    }
    char *lines = strndup((const char *)data + 1, (feed ?: end) - data - 1);
    check_settings(1 << data[0] % COMMAND_COUNT, lines, feed);
    free(lines);
    return 0;
}
