/* Everything that can be set from outside. One table (table.c) gives each setting its flag, its
 * ONNXD_* variable, its key in the JSON config, its default and its line of --help. */
#ifndef CONFIG_SETTINGS_H
#define CONFIG_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef enum {
    FOR_SERVE = 1 << 0,
    FOR_RUN = 1 << 1,
    FOR_BENCH = 1 << 2,
    FOR_INSPECT = 1 << 3,
    FOR_HEALTH = 1 << 4,
    FOR_COMPOSE = 1 << 5,
    FOR_OPS = 1 << 6,
    FOR_TOKENIZE = 1 << 7,
    FOR_SCORE = 1 << 8,
} CommandMask;

typedef struct {
    char **items;
    size_t count;
} TextList;

bool text_list_add(TextList *list, const char *text, size_t size);
void text_list_free(TextList *list);

/* What another server's command line asks that ours has no flag for (foreign_flags.c). */
typedef struct {
    const char *server;    /* whose command line it was; NULL for our own, and then the rest is clear */
    const char *http_flag; /* its name for --port */
    char *model_base_path, *model_config_file;
    int64_t metrics_port; /* of a port that serves only /metrics, if `has_metrics_port` */
    bool has_metrics_port, no_http;
    bool loads_only_named; /* at the start; the others wait for a request to load them */
    TextList named;
    TextList addresses; /* that it asked to listen on */
    TextList ignored;   /* names of flags */
} Takeover;

/* Text that was not set is NULL. */
typedef struct {
    TextList arguments; /* what was not a flag */
    bool help;
    char *config;

    int64_t threads;
    char *gemm, *isa, *precision;
    bool no_optimize;

    char *host, *health_route, *predict_route;
    int64_t port, grpc_port, io_threads;
    bool no_console;

    char *models, *model_name;
    int64_t poll_ms, model_memory_mb;
    bool lazy_load, model_control;

    char *model_file, *task, *pooling;
    int64_t max_text_tokens;

    char *batching;
    int64_t max_batch, batch_ms;

    int64_t max_body_mb, max_nesting, max_rank, timeout_ms, max_queue, request_memory_mb, total_memory_mb;
    int64_t max_connections, client_timeout_ms, grace_ms, drain_ms, prefix_cache_mb;

    TextList api_keys, cors_origins, allowed_hosts;
    char *api_keys_file, *admin_key, *admin_key_file, *tls_cert, *tls_key;

    char *log_format, *log_level;
    int64_t slow_ms;

    Takeover takeover;

    TextList columns;
    char *header, *decimal, *encoding, *rejects, *part;

    TextList map, keep;
    char *output;
    int64_t opset;
    bool external_data;

    TextList inputs;
    char *outputs, *body, *trace, *sample;
    int64_t runs;
    bool json, profile;
} Settings;

/* Why settings were refused. */
typedef struct {
    char text[512];
} Complaint;

/* Reads the defaults, the config file, the environment and the flags, each overriding the one before.
 * Call settings_free afterwards, also when it fails. */
bool settings_read(CommandMask command, int argc, char **argv, Settings *settings, Complaint *complaint);
/* For `serve`, also by the command line of another server, which `program` may name. */
bool settings_read_for_serving(const char *program, int argc, char **argv, Settings *settings,
                               Complaint *complaint);
void settings_free(Settings *settings);
void settings_print_help(CommandMask command, FILE *stream);

#endif
