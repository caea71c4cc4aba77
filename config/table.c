/* The one table of settings, and the --help that is printed from it. */
#include "config/table.h"

#define FIELD(field) offsetof(Settings, field)
#define SWITCH(field) SETTING_SWITCH, FIELD(field), NULL, NULL, 0, 0
#define NUMBER(field, fallback, minimum, maximum) \
    SETTING_NUMBER, FIELD(field), "N", #fallback, minimum, maximum
#define TEXT(field, value_name, fallback) SETTING_TEXT, FIELD(field), value_name, fallback, 0, 0
#define CHOICE(field, choices, fallback) SETTING_CHOICE, FIELD(field), choices, fallback, 0, 0
#define LIST(field, value_name) SETTING_LIST, FIELD(field), value_name, NULL, 0, 0
#define PATHS(field, value_name) SETTING_PATHS, FIELD(field), value_name, NULL, 0, 0

#define ENGINE (FOR_SERVE | FOR_RUN | FOR_BENCH | FOR_INSPECT | FOR_SCORE)
#define TASKS (ENGINE & ~FOR_BENCH)
#define TABLES (FOR_SERVE | FOR_RUN | FOR_SCORE)
#define DAY_MS 86400000
#define MAX_MB (1 << 24)

const Setting settings_table[] = {
    {"inputs", PATHS(inputs, "DIR"), FOR_RUN, true, "folder of input_N.pb files", "Options"},
    {"outputs", TEXT(outputs, "DIR", NULL), FOR_RUN, true, "folder to write output_N.pb files to"},
    {"json", TEXT(body, "FILE", NULL), FOR_RUN, true, "answer this :predict body (- for stdin) on stdout"},
    {"inputs", PATHS(inputs, "DIR"), FOR_BENCH, true,
     "folder of input_N.pb files; repeat it to cycle through several (default: a sample)", "Options"},
    {"runs", NUMBER(runs, 100, 1, 10000000), FOR_BENCH, true, "timed runs"},
    {"json", SWITCH(json), FOR_BENCH, true, "print the results as JSON"},
    {"profile", SWITCH(profile), FOR_BENCH, true, "also report time and GFLOP/s by node and by operator"},
    {"trace", TEXT(trace, "FILE", NULL), FOR_BENCH, true, "write a Chrome trace of one run"},
    {"json", SWITCH(json), FOR_OPS, true, "print the signatures as JSON, in Netron's shape", "Options"},
    {"json", SWITCH(json), FOR_TOKENIZE, true,
     "read a JSON array of texts from stdin, and print arrays of ids", "Options"},
    {"sample", CHOICE(sample, "json|protobuf", NULL), FOR_INSPECT, true, "write only a request body",
     "Options"},
    {"output", TEXT(output, "FILE", NULL), FOR_SCORE, true,
     "the .csv, .tsv or .jsonl file to write (- for stdout)", "Options"},
    {"rejects", TEXT(rejects, "FILE", NULL), FOR_SCORE, true, "set bad rows aside in this file, and go on"},
    {"part", TEXT(part, "K/N", NULL), FOR_SCORE, true, "score only share K of N, counted from 0"},
    {"output", TEXT(output, "FILE", NULL), FOR_COMPOSE, true, "the model file to write", "Options"},
    {"map", PATHS(map, "OUTPUT=INPUT"), FOR_COMPOSE, true,
     "feed a later model's input from this output; repeatable"},
    {"keep", PATHS(keep, "OUTPUT"), FOR_COMPOSE, true,
     "also give this output that feeds a model; repeatable"},
    {"opset", NUMBER(opset, 0, 0, 1000), FOR_COMPOSE, true,
     "raise the models to this opset; 0: their highest"},
    {"external-data", SWITCH(external_data), FOR_COMPOSE, true, "put weights in FILE.data, as above 2 GiB"},

    {"models", TEXT(models, "DIR", NULL), FOR_SERVE, false, "the model repository", "Models"},
    {"model-name", TEXT(model_name, "NAME", NULL), FOR_SERVE, false,
     "serve only this model of the repository"},
    {"poll-ms", NUMBER(poll_ms, 1000, 0, DAY_MS), FOR_SERVE, false,
     "how often to look for changed models; 0: only on SIGHUP"},
    {"lazy-load", SWITCH(lazy_load), FOR_SERVE, false, "load each model on its first request"},
    {"model-memory-mb", NUMBER(model_memory_mb, 0, 0, MAX_MB), FOR_SERVE, false,
     "with --lazy-load, unload the least recently used models above this; 0: a third of memory"},
    {"model-control", SWITCH(model_control), FOR_SERVE, false, "let clients load and unload models by name"},
    {"batching", CHOICE(batching, "auto|on|off", "auto"), FOR_SERVE, false,
     "merge waiting requests; auto: where the graph keeps rows apart"},
    {"max-batch", NUMBER(max_batch, 64, 1, 1000000), FOR_SERVE, false, "most rows in a merged batch"},
    {"batch-ms", NUMBER(batch_ms, 30, 1, DAY_MS), FOR_SERVE, false,
     "longest that a merged batch may be expected to run"},

    {"model-file", TEXT(model_file, "NAME", NULL), ENGINE, false,
     "which of a folder's .onnx files to take, in place of model.onnx", "Tasks", .per_model = true},
    {"task",
     CHOICE(task,
            "embeddings|reranking|text-classification|token-classification|image-classification|"
            "object-detection|generation|speech|tensors",
            NULL),
     TASKS, false, "what the model does, where its folder does not say", .per_model = true},
    {"pooling", CHOICE(pooling, "mean|cls|max|last-token", NULL), TASKS, false,
     "how tokens' vectors become a text's; the model's authors say which", .per_model = true},
    {"max-text-tokens", NUMBER(max_text_tokens, 0, 0, 10000000), TASKS, false,
     "cut texts to embed or classify at this length; 0: the model's own", .per_model = true},

    {"columns", PATHS(columns, "A,B,..."), TABLES, false,
     "names of the model's columns; in-order: take a table's as they come", "Tables", .per_model = true},
    {"header", CHOICE(header, "auto|on|off", "auto"), TABLES, false,
     "whether CSV begins with the names of its columns", .per_model = true},
    {"decimal", CHOICE(decimal, "auto|point|comma", "auto"), TABLES, false,
     "what comes before a number's decimals", .per_model = true},
    {"encoding", TEXT(encoding, "NAME", NULL), TABLES, false,
     "of tables that are not UTF-8, such as windows-1252", .per_model = true},

    {"host", TEXT(host, "ADDRESS", "127.0.0.1"), FOR_SERVE | FOR_HEALTH, false,
     "address to listen on; 0.0.0.0 or :: for all", "Network"},
    {"port", NUMBER(port, 8501, 0, 65535), FOR_SERVE | FOR_HEALTH, false, "HTTP port; 0: any free one"},
    {"grpc-port", NUMBER(grpc_port, -1, -1, 65535), FOR_SERVE, false, "gRPC port; 0: any free one; -1: none"},
    {"health-route", TEXT(health_route, "PATH", NULL), FOR_SERVE, false, "another path for GET /ping"},
    {"predict-route", TEXT(predict_route, "PATH", NULL), FOR_SERVE, false,
     "another path for POST /invocations"},
    {"io-threads", NUMBER(io_threads, 0, 0, 256), FOR_SERVE, false,
     "threads for network I/O; 0: one for every two workers"},
    {"tls-cert", TEXT(tls_cert, "FILE", NULL), FOR_SERVE | FOR_HEALTH, false,
     "serve HTTPS with this PEM chain"},
    {"tls-key", TEXT(tls_key, "FILE", NULL), FOR_SERVE, false, "its PEM private key"},
    {"api-keys", LIST(api_keys, "KEY,..."), FOR_SERVE, false, "keys of which a client must send one",
     .is_lock = true},
    {"api-keys-file", TEXT(api_keys_file, "FILE", NULL), FOR_SERVE, false, "more of them, one a line",
     .is_lock = true},
    {"admin-key", TEXT(admin_key, "KEY", NULL), FOR_SERVE, false,
     "the key for /admin routes, and to load and unload", .is_lock = true},
    {"admin-key-file", TEXT(admin_key_file, "FILE", NULL), FOR_SERVE, false, "more of them, one a line",
     .is_lock = true},
    {"cors-origins", LIST(cors_origins, "ORIGIN,..."), FOR_SERVE, false,
     "web origins that browsers may call from; * for all"},
    {"allowed-hosts", LIST(allowed_hosts, "NAME,..."), FOR_SERVE, false,
     "Host names that a proxy sends to a daemon on loopback without keys; * for all"},
    {"no-console", SWITCH(no_console), FOR_SERVE, false, "show browsers no console page at /"},

    {"timeout-ms", NUMBER(timeout_ms, 60000, 0, DAY_MS), FOR_SERVE, false, "deadline of a request; 0: none",
     "Limits"},
    {"max-queue", NUMBER(max_queue, 1024, 1, 10000000), FOR_SERVE, false, "waiting requests, before 429"},
    {"max-body-mb", NUMBER(max_body_mb, 256, 1, MAX_MB), FOR_SERVE, false,
     "size of a body, also once inflated"},
    {"max-nesting", NUMBER(max_nesting, 64, 4, 1000), TABLES, false, "depth of a JSON body"},
    {"max-rank", NUMBER(max_rank, 16, 1, 16), TABLES, false, "dimensions of an input"},
    {"request-memory-mb", NUMBER(request_memory_mb, 0, 0, MAX_MB), FOR_SERVE, false,
     "memory of one request; 0: half of --total-memory-mb"},
    {"total-memory-mb", NUMBER(total_memory_mb, 0, 0, MAX_MB), FOR_SERVE, false,
     "memory of all requests in flight; 0: half of memory"},
    {"prefix-cache-mb", NUMBER(prefix_cache_mb, 2048, 0, MAX_MB), FOR_SERVE, false,
     "keys and values kept for later prompts; at most a quarter of --total-memory-mb"},
    {"max-connections", NUMBER(max_connections, 4096, 1, 1000000), FOR_SERVE, false, "open connections"},
    {"client-timeout-ms", NUMBER(client_timeout_ms, 75000, 1, DAY_MS), FOR_SERVE, false,
     "time for a client to send a request, and again to take the reply"},
    {"grace-ms", NUMBER(grace_ms, 0, 0, DAY_MS), FOR_SERVE, false,
     "keep serving for this long after SIGTERM"},
    {"drain-ms", NUMBER(drain_ms, 10000, 0, DAY_MS), FOR_SERVE, false,
     "after that, how long a text may go on being generated"},

    {"log-format", CHOICE(log_format, "text|json", "text"), FOR_SERVE, false, "form of the log on stderr",
     "Log"},
    {"log-level", CHOICE(log_level, "debug|info|warning|error", "info"), FOR_SERVE, false,
     "debug logs every request, info the failed ones"},
    {"slow-ms", NUMBER(slow_ms, 2000, 0, DAY_MS), FOR_SERVE, false,
     "log predictions that take longer, with their stages; 0: none"},

    {"threads", NUMBER(threads, 0, 0, 1024), ENGINE, false,
     "worker threads; 0: from the affinity mask and the cgroup quota", "Engine"},
    {"gemm", CHOICE(gemm, "auto|openblas", "auto"), ENGINE, false, "route of floating-point matrix products"},
    {"isa", CHOICE(isa, "auto|generic|avx2|avx2vnni|avx512|avx512vnni|neon|neondot", "auto"), ENGINE, false,
     "instruction set"},
    {"precision", CHOICE(precision, "file|int8", "file"), ENGINE, false,
     "int8: quantize a float model's large products at load", .per_model = true},
    {"no-optimize", SWITCH(no_optimize), ENGINE, false, "run the graph as its file states it"},

    {"config", TEXT(config, "FILE", NULL), ~0U, false, "JSON file of settings", "General"},
    {"help", SWITCH(help), ~0U, true, "print this help"},
};
const size_t settings_count = sizeof settings_table / sizeof *settings_table;

static void print_setting(const Setting *setting, FILE *stream) {
    enum { HELP_COLUMN = 28 };
    int width = fprintf(stream, "  --%s %s", setting->name, setting->value_name ? setting->value_name : "");
    if (width >= HELP_COLUMN) {
        fputc('\n', stream);
        width = 0;
    }
    fprintf(stream, "%*s%s", HELP_COLUMN - width, "", setting->help);
    if (setting->default_value)
        fprintf(stream, " (default %s)", setting->default_value);
    fputc('\n', stream);
}

void settings_print_help(CommandMask command, FILE *stream) {
    const char *heading = NULL;
    for (const Setting *setting = settings_table; setting < settings_table + settings_count; setting++) {
        if (setting->heading)
            heading = setting->heading;
        if (!(setting->commands & command))
            continue;
        if (heading)
            fprintf(stream, "\n%s\n", heading);
        heading = NULL;
        print_setting(setting, stream);
    }
    fputs("\nA setting such as --max-queue is also the variable ONNXD_MAX_QUEUE and the key \"max_queue\" of "
          "the\n"
          "config file. Flags override variables, which override the file.\n",
          stream);
}
