/* The files beside a model: configs, modules, Dense weights, onnxd.json. An input is "MODEL/FILE", a line
 * feed, and what that file of the folder ONNXD_MODELS/MODEL holds instead. If the model then loads, it is
 * sent the request in its file `request`. */
#include "config/table.h"
#include "server/commands/local.h"
#include "server/protocols/table.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/requests.h"
#include "tests/fuzz/support/scratch.h"

#include <ftw.h>

static Settings settings;
static const char *models;
static TextList files;

static Buffer read_original(const char *name) {
    Buffer contents = {0};
    REQUIRE(!file_read(path_format("%s/%s", models, name).text, &contents));
    return contents;
}

static void restore(const char *name) {
    Buffer contents = read_original(name);
    scratch_write(name, (String){contents.data, contents.size});
    buffer_free(&contents);
}

static int copy_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    const char *name = path + strlen(models) + (place->level > 0);
    if (kind == FTW_D) {
        REQUIRE(!folder_make(scratch_path(name).text));
        return 0;
    }
    restore(name);
    if (!strstr(name, ".onnx") && strcmp(path + place->base, "request") != 0)
        REQUIRE(text_list_add(&files, name, strlen(name)));
    return 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    Complaint complaint;
    REQUIRE(settings_read(FOR_RUN, 1, (char *[]){"--threads=1"}, &settings, &complaint));
    REQUIRE((models = getenv("ONNXD_MODELS")));
    scratch_create();
    REQUIRE(nftw(models, copy_entry, 16, FTW_PHYS) == 0);
    return 0;
}

static void send_request(LocalService *local, const char *model) {
    Buffer contents = read_original(path_format("%s/request", model).text);
    String request = {contents.data, contents.size};
    local->service.routes = route_table;
    local->service.request_limit = 16 * MIB;
    Job *job = job_new(&local->service, NULL);
    REQUIRE(request_read_head(job, &request));
    job->target = (Target){version_retain(local->version), instance_retain(local->version->instance)};
    job_admit(job, UNKNOWN_SIZE);
    request_check_reply(job, request);
    job_release(job);
    buffer_free(&contents);
}

static void open_folder(const char *file) {
    const Path model = path_format("%.*s", (int)strcspn(file, "/"), file);
    LocalService local = {0};
    Status error = local_open(&local, &settings, scratch_path(model.text).text);
    if (error && getenv("FUZZ_VERBOSE"))
        fprintf(stderr, "%s\n", onnxd_error_message(error));
    REQUIRE(!error || onnxd_error_code(error) != ONNXD_INTERNAL);
    if (!error && is_file(scratch_path(path_format("%s/request", model.text).text).text))
        send_request(&local, model.text);
    onnxd_error_free(error);
    local_close(&local);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    String contents = {(const char *)data, size};
    const String name = take_until(&contents, '\n');
    for (size_t i = 0; i < files.count; i++)
        if (string_is(name, files.items[i])) {
            scratch_write(files.items[i], contents);
            open_folder(files.items[i]);
            restore(files.items[i]);
        }
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return request_mutate(data, size, max_size, 1, seed);
}
