/* Runs one model after another for engines.py, on the instruction set named by its argument.
 *
 * Standard input and output carry 64-bit numbers, and blobs that start with their size.
 * Request: a bit for each variant to run, the model's path, the number of inputs, a TensorProto for each.
 * Reply:   for each variant, the operators that ran, an error message and, if that is empty, whether the
 * model may be batched, the number of outputs, and for each whether it is a sequence and its message. */
#include "engine/include/onnxd.h"
#include "engine/include/onnxd_int8.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_INPUTS 256
#define LONGEST_CASE_SECONDS 120

/* In the order of VARIANTS in engines.py. */
static const onnxd_engine_options variants[] = {
    {.threads = 1}, {.threads = 1, .no_optimize = true}, {.threads = 3}, {.threads = 2, .gemm = "openblas"},
    {.threads = 2},
};
#define INT8_VARIANT 4
#define VARIANT_COUNT (sizeof variants / sizeof *variants)

static void require(bool condition, const char *problem) {
    if (condition)
        return;
    fprintf(stderr, "differential_runner: %s\n", problem);
    exit(2);
}

static void require_success(onnxd_error *error) {
    require(!error, error ? onnxd_error_message(error) : "");
}

static uint64_t read_number(void) {
    uint64_t number = 0;
    require(fread(&number, sizeof number, 1, stdin) == 1, "the request is cut short");
    return number;
}

typedef struct {
    char *data; /* terminated, so that it can be a path */
    size_t size;
} Blob;

static Blob read_blob(void) {
    const size_t size = read_number();
    char *data = calloc(size + 1, 1);
    require(data && fread(data, 1, size, stdin) == size, "the request is cut short");
    return (Blob){data, size};
}

static onnxd_value *decode_tensor(Blob message) {
    onnxd_decoded decoded;
    require_success(
        onnxd_value_decode(NULL, (onnxd_type){ONNXD_FLOAT}, message.data, message.size, &decoded));
    return decoded.value;
}

static void write_number(uint64_t number) {
    fwrite(&number, sizeof number, 1, stdout);
}

static void write_blob(const void *blob, size_t size) {
    write_number(size);
    fwrite(blob, 1, size, stdout);
}

static void write_outputs(const onnxd_model *model, const onnxd_run *run) {
    const onnxd_signature *signature = onnxd_model_signature(model);
    write_number(!onnxd_model_batching_obstacle(model));
    write_number(signature->output_count);
    for (size_t i = 0; i < signature->output_count; i++) {
        const onnxd_encoding encoding = {signature->outputs[i].type, .raw = true};
        const onnxd_value *output = onnxd_run_output(run, i);
        void *message = malloc(onnxd_value_encode(output, &encoding, NULL) + 1);
        require(message, "out of memory");
        write_number(encoding.type.sequence);
        write_blob(message, onnxd_value_encode(output, &encoding, message));
        free(message);
    }
}

/* Several threads may call this at once; stdio locks the stream. */
static void note_operator(void *stream, const onnxd_profile_event *event) {
    fprintf(stream, "%s ", event->op);
}

static void release_inputs(onnxd_value **inputs) {
    for (size_t i = 0; i < MOST_INPUTS; i++) {
        onnxd_value_release(inputs[i]);
        inputs[i] = NULL;
    }
}

/* A first run must leave the inputs, the weights and the cached plan as they were. */
static onnxd_error *rehearse(onnxd_model *model, onnxd_value *const *inputs) {
    onnxd_run *run = NULL;
    onnxd_error *error = onnxd_run_new(model, &(onnxd_run_options){.inputs = inputs}, &run);
    if (!error)
        error = onnxd_run_here(run);
    onnxd_run_free(run);
    return error;
}

/* The run gets the only reference to each input, so that it may work in place. */
static onnxd_error *evaluate(onnxd_model *model, onnxd_value **inputs, FILE *operators, onnxd_run **run) {
    const onnxd_run_options options = {.inputs = inputs, .profile = note_operator, .profile_user = operators};
    onnxd_error *error = onnxd_run_new(model, &options, run);
    release_inputs(inputs);
    return error ? error : onnxd_run_wait(*run);
}

static onnxd_error *load_as_int8(onnxd_engine *engine, const char *path, onnxd_model **model) {
    onnxd_graph *graph = NULL;
    return onnxd_graph_read(path, &graph) ?: onnxd_model_compile_int8(engine, graph, model, &(size_t){0});
}

static void answer(onnxd_engine *engine, bool is_int8, const char *path, onnxd_value **inputs) {
    char *operators = NULL;
    size_t operators_size = 0;
    FILE *stream = open_memstream(&operators, &operators_size);
    require(stream, "out of memory");
    onnxd_model *model = NULL;
    onnxd_run *run = NULL;
    onnxd_error *error = (is_int8 ? load_as_int8 : onnxd_model_load)(engine, path, &model);
    if (!error && onnxd_engine_describe(engine).threads > 2)
        error = rehearse(model, inputs);
    if (!error)
        error = evaluate(model, inputs, stream, &run);
    fclose(stream);
    write_blob(operators, operators_size);
    const char *message = error ? onnxd_error_message(error) : "";
    write_blob(message, strlen(message));
    if (!error)
        write_outputs(model, run);
    onnxd_error_free(error);
    onnxd_run_free(run);
    onnxd_model_release(model);
    free(operators);
}

static void serve_request(onnxd_engine *const *engines, uint64_t chosen) {
    Blob path = read_blob(), messages[MOST_INPUTS];
    const size_t input_count = read_number();
    require(input_count <= MOST_INPUTS, "too many inputs");
    for (size_t i = 0; i < input_count; i++)
        messages[i] = read_blob();
    for (size_t variant = 0; variant < VARIANT_COUNT; variant++) {
        if (!(chosen >> variant & 1))
            continue;
        onnxd_value *inputs[MOST_INPUTS] = {0};
        for (size_t i = 0; i < input_count; i++)
            inputs[i] = decode_tensor(messages[i]);
        alarm(LONGEST_CASE_SECONDS);
        answer(engines[variant], variant == INT8_VARIANT, path.data, inputs);
        alarm(0);
        release_inputs(inputs);
    }
    fflush(stdout);
    for (size_t i = 0; i < input_count; i++)
        free(messages[i].data);
    free(path.data);
}

int main(int argc, char **argv) {
    require(argc == 2, "usage: differential_runner ISA");
    onnxd_engine *engines[VARIANT_COUNT];
    for (size_t i = 0; i < VARIANT_COUNT; i++) {
        onnxd_engine_options options = variants[i];
        options.isa = argv[1];
        require_success(onnxd_engine_new(&options, &engines[i]));
    }
    for (uint64_t chosen; fread(&chosen, sizeof chosen, 1, stdin) == 1;)
        serve_request(engines, chosen);
    for (size_t i = 0; i < VARIANT_COUNT; i++)
        onnxd_engine_free(engines[i]);
    return 0;
}
