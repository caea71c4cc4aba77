/* packed_runner MODEL THREADS OUTPUT INPUT.pb...
 *
 * Runs the packed variant of a model for test_packed_rows.py. OUTPUT is the one to keep, or "" for all. It
 * writes output_N.pb, and prints the operator of each call. A failure prints its message, with status 1. */
#include "engine/compile/packed_rows.h"
#include "engine/runtime/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_PORTS 16

typedef struct {
    Arena arena;
    onnxd_engine *engine;
    onnxd_model *variant;
    onnxd_value *inputs[MOST_PORTS];
    onnxd_run *run;
} PackedTrial;

static void print_call(void *user, const onnxd_profile_event *event) {
    (void)user;
    puts(event->op);
}

static Status load_variant(PackedTrial *trial, const char *path, const char *output) {
    onnxd_model *model;
    TRY(onnxd_model_load(trial->engine, path, &model));
    const onnxd_signature *signature = onnxd_model_signature(model);
    bool wanted[MOST_PORTS] = {0};
    for (size_t i = 0; i < MIN(signature->output_count, MOST_PORTS); i++)
        wanted[i] = !*output || strcmp(signature->outputs[i].name, output) == 0;
    Status status = packed_rows_new(model, (PackedRowsOptions){"attention_mask", wanted}, &trial->variant);
    onnxd_model_release(model);
    return status;
}

static Status read_input(PackedTrial *trial, const char *path, onnxd_value **value) {
    String message;
    onnxd_decoded decoded;
    TRY(file_read_padded(path, &trial->arena, &message));
    TRY(onnxd_value_decode(NULL, (onnxd_type){ONNXD_INT64}, message.data, message.size, &decoded));
    *value = decoded.value;
    return OK;
}

static Status write_output(PackedTrial *trial, size_t index) {
    const onnxd_port *port = &onnxd_model_signature(trial->variant)->outputs[index];
    const onnxd_value *value = onnxd_run_output(trial->run, index);
    const onnxd_encoding encoding = {port->type, port->name, true};
    const size_t size = onnxd_value_encode(value, &encoding, NULL);
    char *message, path[32];
    TRY(ARENA_NEW(&trial->arena, message, size));
    onnxd_value_encode(value, &encoding, message);
    snprintf(path, sizeof path, "output_%zu.pb", index);
    FILE *file = fopen(path, "wb");
    if (!file)
        return internal_error("cannot create %s", path);
    const bool is_whole = fwrite(message, 1, size, file) == size;
    return fclose(file) == 0 && is_whole ? OK : internal_error("cannot write %s", path);
}

static Status run_trial(PackedTrial *trial, int argc, char **argv) {
    TRY(onnxd_engine_new(&(onnxd_engine_options){.threads = (int)strtol(argv[2], NULL, 10)}, &trial->engine));
    TRY(load_variant(trial, argv[1], argv[3]));
    for (int i = 0; i < MIN(argc - 4, MOST_PORTS); i++)
        TRY(read_input(trial, argv[4 + i], &trial->inputs[i]));
    TRY(onnxd_run_new(trial->variant, &(onnxd_run_options){trial->inputs, .profile = print_call},
                      &trial->run));
    TRY(onnxd_run_wait(trial->run));
    for (size_t i = 0; i < onnxd_model_signature(trial->variant)->output_count; i++)
        TRY(write_output(trial, i));
    return OK;
}

int main(int argc, char **argv) {
    if (argc < 4)
        return 2;
    PackedTrial trial = {0};
    Status status = run_trial(&trial, argc, argv);
    const int code = status != OK;
    if (status)
        fprintf(stderr, "refused: %s\n", onnxd_error_message(status));
    onnxd_error_free(status);
    onnxd_run_free(trial.run);
    for (size_t i = 0; i < MOST_PORTS; i++)
        onnxd_value_release(trial.inputs[i]);
    onnxd_model_release(trial.variant);
    onnxd_engine_free(trial.engine);
    arena_free(&trial.arena);
    return code;
}
