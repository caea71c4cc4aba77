/* Loads a model file and runs it. Any bytes must give an answer or an error, in bounded time and memory.
 *
 * An input is an ordinary .onnx file that also carries its own request: the initializer that has an input's
 * name is taken out of the model and fed to the run. Its `model_version` holds the options below. */
#include "engine/exec/engine.h"
#include "kernels/isa/isa.h"
#include "kernels/isa/sanitizer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/model_mutator.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    ISA_STEPS_DOWN = 3, /* from the best that the machine has */
    NO_OPTIMIZE = 1 << 2,
    OPENBLAS_ONLY = 1 << 3,
    KEEP_DEFAULTS = 1 << 4,
    SKIP_FIRST_OUTPUT = 1 << 5,
    RUN_TWICE = 1 << 6,
    RAISE_OPSET = 1 << 7,
    FEED_A_COPY = 1 << 8, /* the first output goes to the first input of the same model */
    ON_THE_POOL = 1 << 9, /* only with large tensors, since idle workers spin */
};

#define NEWEST_OPSET schema_domains[0].newest_opset
#define MODEL_BYTES ((size_t)16 << 20)
#define RUN_BYTES ((size_t)4 << 20)
#define THREADS 3
#define RUN_NS 50000000

static onnxd_engine *engine;
static Isa best_isa;
static int model_file;
static bool answered; /* the latest input ran without error */

/* Returns whether there was no error. */
static bool succeeded(Status status) {
    if (!status)
        return true;
    if (getenv("FUZZ_VERBOSE") || onnxd_error_code(status) == ONNXD_INTERNAL)
        fprintf(stderr, "%s\n", onnxd_error_message(status));
    REQUIRE(onnxd_error_code(status) != ONNXD_INTERNAL && *onnxd_error_message(status));
    onnxd_error_free(status);
    return false;
}

/* A file in memory has no folder, so its external data leads nowhere. */
static onnxd_graph *read_graph(const uint8_t *data, size_t size) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", model_file);
    REQUIRE(pwrite(model_file, data, size, 0) == (ssize_t)size && ftruncate(model_file, (off_t)size) == 0);
    onnxd_graph *graph;
    return succeeded(onnxd_graph_read(path, &graph)) ? graph : NULL;
}

static void configure_engine(int64_t options) {
    isa_active = best_isa;
    for (int64_t steps = options & ISA_STEPS_DOWN;
         isa_active > ISA_generic && (steps || !isa_supported(isa_active));) {
        isa_active--;
        steps -= isa_supported(isa_active);
    }
    engine->route = isa_active == ISA_generic || (options & OPENBLAS_ONLY) ? GEMM_OPENBLAS : GEMM_PACKED;
    engine->optimize = !(options & NO_OPTIMIZE);
}

static Status take_feeds(onnxd_graph *graph, Arena *arena, Table *feeds) {
    GraphDef *main = graph->main;
    for (size_t i = 0; i < main->input_count; i++) {
        Initializer *initializer = model_initializer(main, main->inputs[i].name);
        if (!initializer)
            continue;
        const char *name;
        TRY(value_keep(arena, value_retain(initializer->tensor)));
        TRY(arena_text(arena, string_of(initializer->name), &name));
        TRY(table_put(feeds, arena, string_of(name), initializer->tensor));
        if (!(graph->model_version & KEEP_DEFAULTS))
            *initializer = main->initializers[--main->initializer_count];
    }
    return OK;
}

/* The keys count up from 0 or from "a". */
static Status map_of(Arena *arena, DType key, Value *tensor, Value **map) {
    const Shape *shape = SHAPE((int64_t)MIN(tensor->count, (size_t)8));
    Value *keys, *values;
    TRY(tensor_view(tensor, 0, shape, &values));
    TRY(value_keep(arena, values));
    TRY(tensor_new(NULL, key == ONNXD_STRING ? key : ONNXD_INT64, shape, &keys));
    TRY(value_keep(arena, keys));
    for (size_t i = 0; i < keys->count; i++)
        if (key == ONNXD_STRING)
            keys->strings[i] = (String){&"abcdefgh"[i], 1};
        else
            keys->i64[i] = (int64_t)i;
    TRY(onnxd_tensor_seal(NULL, keys));
    TRY(onnxd_map_new(NULL, keys, values, map));
    return value_keep(arena, *map);
}

/* Puts the tensor in *value into the map or sequence that `type` asks for. */
static Status wrap_feed(Arena *arena, Type type, Value **value) {
    if (*value && type.key != ONNXD_UNDEFINED)
        TRY(map_of(arena, type.key, *value, value));
    if (!*value || !type.sequence)
        return OK;
    TRY(onnxd_sequence_new(NULL, (Value *[]){*value, *value}, 2, value));
    return value_keep(arena, *value);
}

/* AddressSanitizer fills fresh memory with 0xbe, so eight of them are an element that was never written. */
static bool has_unwritten_bytes(const void *bytes, size_t size) {
    return ADDRESS_SANITIZER && memmem(bytes, size, "\xbe\xbe\xbe\xbe\xbe\xbe\xbe\xbe", 8);
}

/* Encoding reads every byte, and trusts the value to be of its port's type, as the server does. */
static void check_output(const Value *value, Type type, bool fill_is_foreign) {
    if (value->kind == ONNXD_NONE) {
        REQUIRE(type.optional);
    } else if (type.sequence) {
        REQUIRE(value->kind == ONNXD_SEQUENCE);
        for (size_t i = 0; i < value->count; i++)
            check_output(value->items[i], (Type){type.dtype, type.key}, fill_is_foreign);
    } else if (type.key != ONNXD_UNDEFINED) {
        REQUIRE(value->kind == ONNXD_MAP);
        check_output(onnxd_map_keys(value), tensor_type(type.key), fill_is_foreign);
        check_output(onnxd_map_values(value), tensor_type(type.dtype), fill_is_foreign);
    } else {
        REQUIRE(value->kind == ONNXD_TENSOR && value->dtype == type.dtype);
        REQUIRE(!fill_is_foreign || dtype_size(type.dtype) < 4 ||
                !has_unwritten_bytes(value->data, tensor_bytes(value)));
        const onnxd_encoding encoding = {type, .raw = true};
        void *message = malloc(onnxd_value_encode(value, &encoding, NULL));
        onnxd_value_encode(value, &encoding, message);
        free(message);
    }
}

static void run_once(onnxd_model *model, onnxd_run_options options, bool on_the_pool, bool fill_is_foreign) {
    REQUIRE(succeeded(onnxd_budget_new(RUN_BYTES, NULL, &options.budget)));
    options.deadline = onnxd_now() + RUN_NS;
    onnxd_run *run = NULL;
    answered = succeeded(onnxd_run_new(model, &options, &run)) &&
               succeeded((on_the_pool ? onnxd_run_wait : onnxd_run_here)(run));
    for (size_t i = 0; answered && i < model->signature.output_count; i++)
        if (options.wanted[i])
            check_output(onnxd_run_output(run, i), model->signature.outputs[i].type, fill_is_foreign);
    onnxd_run_free(run);
    onnxd_budget_release(options.budget);
}

static Status run_model(onnxd_model *model, const Table *feeds, Arena *arena, int64_t options,
                        bool fill_is_foreign) {
    const onnxd_signature *signature = &model->signature;
    Value **inputs;
    bool *wanted;
    TRY(ARENA_NEW(arena, inputs, signature->input_count));
    TRY(ARENA_NEW(arena, wanted, signature->output_count));
    for (size_t i = 0; i < signature->input_count; i++) {
        inputs[i] = table_get(feeds, string_of(signature->inputs[i].name));
        TRY(wrap_feed(arena, signature->inputs[i].type, &inputs[i]));
    }
    for (size_t i = 0; i < signature->output_count; i++)
        wanted[i] = i > 0 || !(options & SKIP_FIRST_OUTPUT);
    for (int runs = options & RUN_TWICE ? 2 : 1; runs > 0; runs--)
        run_once(model, (onnxd_run_options){inputs, wanted}, options & ON_THE_POOL, fill_is_foreign);
    return OK;
}

/* Consumes `graph`, and returns NULL if it is refused. */
static onnxd_graph *rewrite_graph(onnxd_graph *graph, const uint8_t *data, size_t size) {
    const int64_t options = graph->model_version;
    const GraphDef *main = graph->main;
    if ((options & RAISE_OPSET) && !succeeded(onnxd_graph_raise_opset(graph, "", NEWEST_OPSET))) {
        onnxd_graph_free(graph);
        return NULL;
    }
    if (!(options & FEED_A_COPY) || !main->input_count || !main->output_count)
        return graph;
    onnxd_graph *const graphs[] = {graph, read_graph(data, size)};
    const onnxd_link link = {main->outputs[0].name, main->inputs[0].name};
    return succeeded(onnxd_graph_compose(graphs, 2, &link, 1, &graph)) ? graph : NULL;
}

static void compile_and_run(onnxd_graph *graph, const uint8_t *data, size_t size) {
    const bool fill_is_foreign = !memmem(data, size, "\xbe\xbe", 2);
    const int64_t options = graph->model_version & ~(model_stretch(graph) ? 0 : ON_THE_POOL);
    Arena arena = {0};
    Table feeds = {0};
    onnxd_model *model = NULL;
    configure_engine(options);
    REQUIRE(succeeded(take_feeds(graph, &arena, &feeds)));
    graph = rewrite_graph(graph, data, size);
    if (graph && succeeded(onnxd_model_compile(engine, graph, &model)))
        succeeded(run_model(model, &feeds, &arena, options, fill_is_foreign));
    onnxd_model_release(model);
    arena_free(&arena);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    model_file = memfd_create("model", 0);
    REQUIRE(model_file >= 0 &&
            succeeded(onnxd_engine_new(&(onnxd_engine_options){.threads = THREADS}, &engine)));
    engine->system_memory = MODEL_BYTES;
    engine->passes_ns = RUN_NS;
    best_isa = isa_active;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const size_t live_bytes = onnxd_memory_usage().live_bytes;
    answered = false;
    onnxd_graph *graph = read_graph(data, size);
    if (graph)
        compile_and_run(graph, data, size);
    /* A worker may let go of a run a moment after its end. */
    for (int waits = 0; onnxd_memory_usage().live_bytes != live_bytes; waits++) {
        REQUIRE(waits < 5000);
        usleep(1000);
    }
    return 0;
}

/* libFuzzer piles several changes on one input. A refused one is mostly taken back, since those that follow
 * would meet the same refusal. Returns the new size. */
static size_t take_back(uint8_t *data, size_t size, size_t max_size, bool was_refused) {
    static uint8_t *parent;
    static size_t parent_size;
    if (was_refused && parent && parent_size <= max_size) {
        memcpy(data, parent, parent_size);
        return parent_size;
    }
    free(parent);
    REQUIRE((parent = malloc(size + 1)));
    memcpy(parent, data, size);
    return parent_size = size;
}

/* Changed bytes test the reader, but seldom get past it, so most changes are made to the model. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    static uint64_t latest_hash;
    size = take_back(data, size, max_size, !answered && seed % 7 && hash_bytes(data, size) == latest_hash);
    onnxd_graph *graph = seed % 8 ? read_graph(data, size) : NULL;
    const size_t written = graph ? model_mutate(graph, seed, data, max_size) : 0;
    onnxd_graph_free(graph);
    size = written ? written : LLVMFuzzerMutate(data, size, max_size);
    latest_hash = hash_bytes(data, size);
    return size;
}
