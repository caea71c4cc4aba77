#include "config/foreign_flags.h"
#include "config/spelling.h"
#include "config/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A command line, as far as it has been read. */
typedef struct {
    TextList *ours;
    Takeover *takeover;
    Complaint *complaint;
    int64_t http_port, grpc_port; /* the first is -1 for our own setting */
    int64_t poll_seconds;
    size_t repositories;
    bool no_grpc, polls;
} Translation;

typedef bool FlagReader(Translation *line, const char *value);

static bool add_text(Translation *line, TextList *list, const char *text) {
    return text_list_add(list, text, strlen(text)) || complain(line->complaint, "out of memory");
}

static bool add_flag(Translation *line, const char *flag, const char *value) {
    return add_text(line, line->ours, flag) && add_text(line, line->ours, value);
}

static bool add_number(Translation *line, const char *flag, int64_t number) {
    char text[64];
    snprintf(text, sizeof text, "%s=%" PRId64, flag, number);
    return add_text(line, line->ours, text);
}

/* Values are read as those of our own table are. */
static bool read_number(Translation *line, const char *value, int64_t minimum, int64_t maximum,
                        int64_t *number) {
    Settings scratch = {0};
    Setting row = {
        .type = SETTING_NUMBER, .offset = offsetof(Settings, port), .minimum = minimum, .maximum = maximum};
    bool good = setting_assign(&row, value, &scratch, line->complaint);
    *number = scratch.port;
    return good;
}

static bool read_truth(Translation *line, const char *value, bool *truth) {
    Settings scratch = {0};
    bool good = setting_assign(&(Setting){.type = SETTING_SWITCH, .offset = offsetof(Settings, help)}, value,
                               &scratch, line->complaint);
    *truth = scratch.help;
    return good;
}

static bool read_denial(Translation *line, const char *value, bool *denied) {
    bool allowed, good = read_truth(line, value, &allowed);
    *denied = !allowed;
    return good;
}

bool foreign_path_is_local(const char *path, Complaint *complaint) {
    return !strstr(path, "://") ||
           complain(complaint, "onnxd downloads nothing; copy or mount the models, and give their path");
}

static bool keep_path(Translation *line, const char *value, char **path) {
    free(*path);
    *path = *value ? strdup(value) : NULL;
    return foreign_path_is_local(value, line->complaint) &&
           (*path || !*value || complain(line->complaint, "out of memory"));
}

/* ---- The flags of both ---- */

static bool read_grpc_port(Translation *line, const char *value) {
    return read_number(line, value, 0, UINT16_MAX, &line->grpc_port);
}

static bool read_http_port(Translation *line, const char *value) {
    return read_number(line, value, 0, UINT16_MAX, &line->http_port);
}

static bool read_poll_seconds(Translation *line, const char *value) {
    return read_number(line, value, -1, 86400, &line->poll_seconds);
}

static bool refuse_security(Translation *line, const char *value) {
    return !*value || complain(line->complaint, "onnxd does not give this protection, and will not run "
                                                "without it; it has --tls-cert, --api-keys and --admin-key");
}

static bool refuse_security_if_on(Translation *line, const char *value) {
    bool on;
    return read_truth(line, value, &on) && (!on || refuse_security(line, value));
}

static bool refuse_listener(Translation *line, const char *value) {
    return !*value || complain(line->complaint, "onnxd has no such listener; leave the flag out");
}

static bool refuse_listener_if_on(Translation *line, const char *value) {
    bool on;
    return read_truth(line, value, &on) && (!on || refuse_listener(line, value));
}

/* ---- TensorFlow Serving's ---- */

static bool read_rest_port(Translation *line, const char *value) {
    bool good = read_http_port(line, value);
    line->takeover->no_http = !line->http_port;
    return good;
}

static bool read_base_path(Translation *line, const char *value) {
    return keep_path(line, value, &line->takeover->model_base_path);
}

static bool read_config_file(Translation *line, const char *value) {
    return keep_path(line, value, &line->takeover->model_config_file);
}

static bool read_timeout(Translation *line, const char *value) {
    return add_flag(line, "--timeout-ms", value);
}

static bool read_cors(Translation *line, const char *value) {
    bool on;
    return read_truth(line, value, &on) && (!on || add_flag(line, "--cors-origins", "*"));
}

/* ---- Triton's ---- */

static bool read_repository(Translation *line, const char *value) {
    return foreign_path_is_local(value, line->complaint) &&
           (line->repositories++ ? add_text(line, line->ours, value) : add_flag(line, "--models", value));
}

static bool read_metrics_port(Translation *line, const char *value) {
    return read_number(line, value, 0, UINT16_MAX, &line->takeover->metrics_port);
}

static bool read_control_mode(Translation *line, const char *value) {
    line->polls = strcasecmp(value, "poll") == 0;
    line->takeover->loads_only_named = strcasecmp(value, "explicit") == 0;
    return line->polls || line->takeover->loads_only_named || strcasecmp(value, "none") == 0 ||
           complain(line->complaint, "expected none, poll or explicit, got '%s'", value);
}

static bool read_model_to_load(Translation *line, const char *value) {
    return add_text(line, &line->takeover->named, value);
}

static bool read_allow_http(Translation *line, const char *value) {
    return read_denial(line, value, &line->takeover->no_http);
}

static bool read_allow_grpc(Translation *line, const char *value) {
    return read_denial(line, value, &line->no_grpc);
}

static bool read_allow_metrics(Translation *line, const char *value) {
    return read_truth(line, value, &line->takeover->has_metrics_port);
}

static bool read_address(Translation *line, const char *value) {
    return add_text(line, &line->takeover->addresses, value);
}

/* ---- The tables ---- */

typedef struct {
    const char *name; /* a '*' at its end stands for any text */
    FlagReader *read; /* NULL for one that only tunes, or logs */
} ForeignFlag;

/* The first row that matches counts. */
static const ForeignFlag tensorflow_flags[] = {{"port", read_grpc_port},
                                               {"rest_api_port", read_rest_port},
                                               {"model_base_path", read_base_path},
                                               {"model_config_file", read_config_file},
                                               {"file_system_poll_wait_seconds", read_poll_seconds},
                                               {"rest_api_timeout_in_ms", read_timeout},
                                               {"rest_api_enable_cors_support", read_cors},
                                               {"ssl_config_file", refuse_security},
                                               {"use_alts_credentials", refuse_security_if_on},
                                               {"grpc_socket_path", refuse_listener},
                                               {"allow_version_labels_for_unavailable_models"},
                                               {"batching_parameters_file"},
                                               {"enable_batching"},
                                               {"enable_grpc_healthcheck_service"},
                                               {"enable_model_warmup"},
                                               {"enable_per_model_batching_parameters"},
                                               {"enable_profiler"},
                                               {"enable_serialization_as_tensor_content"},
                                               {"enable_signature_method_name_check"},
                                               {"flush_filesystem_caches"},
                                               {"grpc_channel_arguments"},
                                               {"grpc_max_threads"},
                                               {"load_retry_interval_micros"},
                                               {"max_num_load_retries"},
                                               {"mixed_precision"},
                                               {"model_config_file_poll_wait_seconds"},
                                               {"monitoring_config_file"},
                                               {"num_load_threads"},
                                               {"num_request_iterations_for_warmup"},
                                               {"num_unload_threads"},
                                               {"per_process_gpu_memory_fraction"},
                                               {"platform_config_file"},
                                               {"remove_unused_fields_from_bundle_metagraph"},
                                               {"rest_api_num_threads"},
                                               {"saved_model_tags"},
                                               {"tensorflow_*"},
                                               {"xla_*"},
                                               {0}};

static const ForeignFlag triton_flags[] = {{"model-repository", read_repository},
                                           {"model-store", read_repository},
                                           {"http-port", read_http_port},
                                           {"grpc-port", read_grpc_port},
                                           {"metrics-port", read_metrics_port},
                                           {"model-control-mode", read_control_mode},
                                           {"load-model", read_model_to_load},
                                           {"repository-poll-secs", read_poll_seconds},
                                           {"allow-http", read_allow_http},
                                           {"allow-grpc", read_allow_grpc},
                                           {"allow-metrics", read_allow_metrics},
                                           {"http-address", read_address},
                                           {"grpc-address", read_address},
                                           {"metrics-address", read_address},
                                           {"grpc-use-ssl", refuse_security_if_on},
                                           {"grpc-use-ssl-mutual", refuse_security_if_on},
                                           {"http-restricted-api", refuse_security},
                                           {"grpc-restricted-protocol", refuse_security},
                                           {"allow-sagemaker", refuse_listener_if_on},
                                           {"allow-vertex-ai", refuse_listener_if_on},
                                           {"allow-cpu-metrics"},
                                           {"allow-gpu-metrics"},
                                           {"backend-config"},
                                           {"backend-directory"},
                                           {"buffer-manager-thread-count"},
                                           {"cache-config"},
                                           {"cache-directory"},
                                           {"cuda-*"},
                                           {"disable-auto-complete-config"},
                                           {"exit-on-error"},
                                           {"exit-timeout-secs"},
                                           {"grpc-header-forward-pattern"},
                                           {"grpc-http2-*"},
                                           {"grpc-infer-*"},
                                           {"grpc-keepalive-*"},
                                           {"grpc-max-*"},
                                           {"grpc-root-cert"},
                                           {"grpc-server-*"},
                                           {"host-policy"},
                                           {"http-header-forward-pattern"},
                                           {"http-max-input-size"},
                                           {"http-thread-count"},
                                           {"id"},
                                           {"log-error"},
                                           {"log-file"},
                                           {"log-format"},
                                           {"log-info"},
                                           {"log-verbose"},
                                           {"log-warning"},
                                           {"metrics-config"},
                                           {"metrics-interval-ms"},
                                           {"min-supported-compute-capability"},
                                           {"model-load-*"},
                                           {"pinned-memory-pool-byte-size"},
                                           {"rate-limit*"},
                                           {"repoagent-directory"},
                                           {"response-cache-byte-size"},
                                           {"reuse-grpc-port"},
                                           {"reuse-http-port"},
                                           {"strict-model-config"},
                                           {"strict-readiness"},
                                           {"trace-*"},
                                           {0}};

static const struct {
    const char *program, *title;
    const ForeignFlag *flags;
} servers[] = {[FOREIGN_TENSORFLOW] = {"tensorflow_model_server", "TensorFlow Serving", tensorflow_flags},
               [FOREIGN_TRITON] = {"tritonserver", "Triton", triton_flags}};

/* "--name" or "--name=value". The size is 0 for any other argument. */
typedef struct {
    const char *name, *value;
    size_t size;
} TypedFlag;

static TypedFlag split_flag(const char *argument) {
    const char *name = argument + strspn(argument, "-"), *end = strchrnul(name, '=');
    return (TypedFlag){name, *end ? end + 1 : NULL, name > argument ? (size_t)(end - name) : 0};
}

static const ForeignFlag *find_foreign(ForeignServer server, TypedFlag typed) {
    for (const ForeignFlag *flag = servers[server].flags; flag->name; flag++) {
        size_t stem = strcspn(flag->name, "*");
        if (flag->name[stem] ? typed.size >= stem && strncmp(typed.name, flag->name, stem) == 0
                             : same_name(typed.name, typed.size, flag->name))
            return flag;
    }
    return NULL;
}

static bool is_ours(TypedFlag typed) {
    for (const Setting *setting = settings_table; setting < settings_table + settings_count; setting++)
        if (setting->commands & FOR_SERVE && same_name(typed.name, typed.size, setting->name))
            return true;
    return false;
}

ForeignServer foreign_server_named(const char *program) {
    for (ForeignServer server = FOREIGN_TENSORFLOW; program && server <= FOREIGN_TRITON; server++)
        if (strcmp(basename(program), servers[server].program) == 0)
            return server;
    return FOREIGN_NONE;
}

/* Only flags that say what to serve, or where, may change the meaning of --port. */
ForeignServer foreign_server_of_flags(int argc, char **argv) {
    for (int i = 0; i < argc && strcmp(argv[i], "--") != 0; i++) {
        TypedFlag typed = split_flag(argv[i]);
        const ForeignFlag *tensorflow = find_foreign(FOREIGN_TENSORFLOW, typed);
        const ForeignFlag *triton = find_foreign(FOREIGN_TRITON, typed);
        FlagReader *read = tensorflow ? tensorflow->read : NULL;
        if (read == read_rest_port || read == read_base_path || read == read_config_file)
            return FOREIGN_TENSORFLOW;
        if (triton && triton->read && !is_ours(typed))
            return FOREIGN_TRITON;
    }
    return FOREIGN_NONE;
}

/* TensorFlow Serving's image adds its arguments to a line that names the model by MODEL_NAME. */
const char *foreign_program_of_arguments(int argc, char **argv) {
    ForeignServer server = foreign_server_of_flags(argc, argv);
    for (int i = 0; !server && i < argc; i++) {
        TypedFlag typed = split_flag(argv[i]);
        if (strncmp(argv[i], "--model_name=", strlen("--model_name=")) == 0 ||
            (find_foreign(FOREIGN_TENSORFLOW, typed) && !is_ours(typed)))
            server = FOREIGN_TENSORFLOW;
    }
    return servers[server].program;
}

/* Reads the argument at argv[*index], and steps over its value. A flag that has none is a switch. */
static bool translate_argument(ForeignServer server, Translation *line, int argc, char **argv, int *index) {
    TypedFlag typed = split_flag(argv[*index]);
    const ForeignFlag *flag = find_foreign(server, typed);
    const char *next = *index + 1 < argc && strncmp(argv[*index + 1], "--", 2) != 0 ? argv[*index + 1] : NULL;
    const char *value = typed.value ?: next ?: "true";
    if (!flag ||
        (strcmp(flag->name, "log-format") == 0 && (!strcmp(value, "text") || !strcmp(value, "json"))))
        return add_text(line, line->ours, argv[*index]);
    *index += !typed.value && next;
    if (flag->read)
        return flag->read(line, value) || complain_about(line->complaint, "--%s", flag->name);
    return text_list_add(&line->takeover->ignored, typed.name, typed.size) ||
           complain(line->complaint, "out of memory");
}

/* These go first, so that a flag of ours on the line overrides them. */
static bool add_ports_and_polling(Translation *line) {
    return (line->http_port < 0 || add_number(line, "--port", line->http_port)) &&
           add_number(line, "--grpc-port", line->no_grpc ? -1 : line->grpc_port) &&
           add_number(line, "--poll-ms",
                      line->polls && line->poll_seconds > 0 ? line->poll_seconds * 1000 : 0) &&
           (!line->takeover->loads_only_named || add_text(line, line->ours, "--model-control"));
}

bool foreign_flags_translate(ForeignServer server, int argc, char **argv, TextList *ours, Takeover *takeover,
                             Complaint *complaint) {
    bool is_triton = server == FOREIGN_TRITON, good = true;
    TextList rest = {0};
    Translation line = {&rest,
                        takeover,
                        complaint,
                        .http_port = is_triton ? 8000 : -1,
                        .grpc_port = is_triton ? 8001 : 8500,
                        .poll_seconds = is_triton ? 15 : 1,
                        .polls = !is_triton};
    *takeover = (Takeover){servers[server].title, is_triton ? "--http-port" : "--rest_api_port",
                           .metrics_port = 8002, .has_metrics_port = is_triton};
    for (int i = 0; good && i < argc; i++)
        good = translate_argument(server, &line, argc, argv, &i);
    line.ours = ours;
    good = good && add_ports_and_polling(&line);
    for (size_t i = 0; good && i < rest.count; i++)
        good = add_text(&line, ours, rest.items[i]);
    text_list_free(&rest);
    return good;
}

static bool is_any_address(const char *address) {
    return strcmp(address, "0.0.0.0") == 0 || strcmp(address, "::") == 0 || strcmp(address, "[::]") == 0;
}

static const char *plain_address(const char *address) {
    return strcasecmp(address, "localhost") == 0 ? "127.0.0.1" : address;
}

bool foreign_flags_complete(ForeignServer server, Settings *settings, Complaint *complaint) {
    Takeover *takeover = &settings->takeover;
    for (size_t i = 0; i < takeover->addresses.count; i++) {
        const char *address = takeover->addresses.items[i];
        if (!is_any_address(address) && strcmp(plain_address(address), plain_address(settings->host)) != 0)
            return complain(complaint,
                            "a port is to listen only on %s, but all listen on --host, which is %s", address,
                            settings->host);
    }
    if (takeover->named.count && !takeover->loads_only_named)
        return complain(complaint, "--load-model needs --model-control-mode=explicit");
    if (server == FOREIGN_TRITON) { /* there MODEL_NAME is the user's own variable */
        free(settings->model_name);
        settings->model_name = NULL;
    }
    /* TensorFlow Serving opens no HTTP port unasked, so ours must not be in the way. */
    takeover->no_http |=
        server == FOREIGN_TENSORFLOW && settings->port && settings->port == settings->grpc_port;
    return !takeover->no_http || settings->grpc_port >= 0 ||
           complain(complaint, "both HTTP and gRPC are off");
}

void takeover_free(Takeover *takeover) {
    free(takeover->model_base_path);
    free(takeover->model_config_file);
    text_list_free(&takeover->named);
    text_list_free(&takeover->addresses);
    text_list_free(&takeover->ignored);
    *takeover = (Takeover){0};
}
