/* External data. An input is the entries of a model's tensors: lines of "key=value", and an empty line before
 * the next tensor. A first byte before them chooses the tensors' type and size, and whether the model's path
 * is a link. What loads holds the bytes at the offset that it states, and none from outside the model's
 * folder. */
#include "engine/runtime/value.h"
#include "server/base/files.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/fields.h"
#include "tests/fuzz/support/requests.h"
#include "tests/fuzz/support/scratch.h"

#include <sys/stat.h>
#include <unistd.h>

enum { FILE_BYTES = 200, SECRET = 0xEE, MOST_TENSORS = 4, THROUGH_LINK = 0x80 };

static const struct {
    int onnx_number;
    size_t bytes;
} types[] = {{1, 4}, {2, 1}, {7, 8}, {10, 2}};

static onnxd_engine *engine;

static void write_data(const char *path, bool is_secret) {
    uint8_t bytes[FILE_BYTES];
    for (size_t i = 0; i < FILE_BYTES; i++)
        bytes[i] = is_secret ? SECRET : i;
    scratch_write(path, (String){(const char *)bytes, sizeof bytes});
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    static const char *const links[][2] = {
        {"../m/model.onnx", "snap/model.onnx"},
        {"sub/data", "m/in"},
        {"../secret", "m/out"},
        {"..", "m/up"},
        {"../m2", "m/twin"},
        {"loop", "m/loop"},
        {"../..", "m/sub/top"},
        {"../m/data", "snap/blob"},
    };
    (void)argc, (void)argv;
    scratch_create();
    REQUIRE(!folder_make(scratch_path("m/sub").text) && !folder_make(scratch_path("m2").text));
    REQUIRE(!folder_make(scratch_path("snap").text) && mkfifo(scratch_path("m/pipe").text, 0600) == 0);
    write_data("m/data", false);
    write_data("m/sub/data", false);
    write_data("secret", true);
    write_data("m2/data", true);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        REQUIRE(symlink(links[i][0], scratch_path(links[i][1]).text) == 0);
    REQUIRE(!onnxd_engine_new(&(onnxd_engine_options){.threads = 1}, &engine));
    return 0;
}

static void put_number(Buffer *out, uint64_t field, uint64_t value) {
    field_append(out, (WireField){field, WIRE_VARINT, value});
}

static void put_text(Buffer *out, uint64_t field, String text) {
    field_append(out, (WireField){field, WIRE_BYTES, .contents = text});
}

/* Frees `message`. */
static void put_message(Buffer *out, uint64_t field, Buffer *message) {
    put_text(out, field, (String){message->data, message->size});
    buffer_free(message);
}

/* Adds a tensor that is also an output, and returns the offset that it states last. */
static long long put_tensor(Buffer *graph, String *lines, int type, size_t count, char name) {
    enum { DIMS = 1, DATA_TYPE = 2, NAME = 8, EXTERNAL_DATA = 13, DATA_LOCATION = 14 };
    enum { INITIALIZER = 5, OUTPUT = 12 };
    Buffer tensor = {0}, output = {0};
    long long offset = 0;
    for (String value; (value = take_until(lines, '\n')).size;) {
        const String key = take_until(&value, '=');
        Buffer entry = {0};
        put_text(&entry, 1, key);
        put_text(&entry, 2, value);
        put_message(&tensor, EXTERNAL_DATA, &entry);
        if (string_is(key, "offset")) {
            char *digits = strndup(value.data, value.size);
            offset = strtoll(digits, NULL, 10);
            free(digits);
        }
    }
    put_number(&tensor, DIMS, count);
    put_number(&tensor, DATA_TYPE, type);
    put_text(&tensor, NAME, (String){&name, 1});
    put_number(&tensor, DATA_LOCATION, 1);
    put_message(graph, INITIALIZER, &tensor);
    put_text(&output, 1, (String){&name, 1});
    put_message(graph, OUTPUT, &output);
    return offset;
}

/* Frees `graph`. */
static void write_model(Buffer *graph) {
    enum { IR_VERSION = 1, GRAPH = 7, OPSET_IMPORT = 8 };
    Buffer model = {0}, opset = {0};
    put_number(&model, IR_VERSION, 10);
    put_message(&model, GRAPH, graph);
    put_number(&opset, 2, 21);
    put_message(&model, OPSET_IMPORT, &opset);
    scratch_write("m/model.onnx", (String){model.data, model.size});
    buffer_free(&model);
}

static void check_outputs(onnxd_model *model, const long long *offsets, size_t tensors, size_t bytes) {
    onnxd_run *run;
    REQUIRE(!onnxd_run_new(model, &(onnxd_run_options){0}, &run) && !onnxd_run_here(run));
    for (size_t i = 0; i < tensors; i++) {
        const uint8_t *data = onnxd_run_output(run, i)->data;
        REQUIRE(offsets[i] >= 0 && offsets[i] + bytes <= FILE_BYTES);
        for (size_t at = 0; at < bytes; at++)
            REQUIRE(data[at] == offsets[i] + at);
    }
    onnxd_run_free(run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* The model file is in the folder too, and its bytes are not the pattern. */
    if (!size || memmem(data, size, "model.onnx", 10))
        return 0;
    const size_t type = data[0] % COUNT_OF(types), count = data[0] % THROUGH_LINK / COUNT_OF(types);
    String lines = {(const char *)data + 1, size - 1};
    long long offsets[MOST_TENSORS];
    size_t tensors = 0;
    Buffer graph = {0};
    for (; lines.size && tensors < MOST_TENSORS; tensors++)
        offsets[tensors] = put_tensor(&graph, &lines, types[type].onnx_number, count, (char)('a' + tensors));
    write_model(&graph);

    onnxd_model *model = NULL;
    const Path path = scratch_path(data[0] & THROUGH_LINK ? "snap/model.onnx" : "m/model.onnx");
    Status error = onnxd_model_load(engine, path.text, &model);
    REQUIRE(!error || onnxd_error_code(error) != ONNXD_INTERNAL);
    if (!error)
        check_outputs(model, offsets, tensors, count * types[type].bytes);
    onnxd_error_free(error);
    onnxd_model_release(model);
    return 0;
}
