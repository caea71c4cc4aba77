/* Protobuf's text form, read as Triton's config.pbtxt and as TensorFlow Serving's list of models. */
#include "config/model_list.h"
#include "server/base/files.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

static int file;
static Path file_path;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    REQUIRE((file = memfd_create("text", 0)) >= 0);
    file_path = path_format("/proc/self/fd/%d", file);
    return 0;
}

static void check_tree(const TextField *fields, int depth) {
    for (const TextField *field = fields; field; field = field->next) {
        REQUIRE(*field->name && field->line > 0 && depth <= TEXT_PROTO_MOST_DEPTH);
        REQUIRE(field->kind == TEXT_MESSAGE ? !field->text : !field->fields && !field->text[field->size]);
        check_tree(field->fields, depth + 1);
    }
}

static void check_policy(const ModelSettings *settings) {
    REQUIRE(settings->latest >= 0 && !(settings->latest && settings->version_count));
    for (size_t i = 0; i < settings->version_count; i++)
        REQUIRE(settings->versions[i] >= 0);
    for (size_t i = 0; i < settings->label_count; i++)
        REQUIRE(settings->labels[i].name && settings->labels[i].version >= 0);
}

static void check_triton_config(void) {
    ModelSettings settings;
    Complaint complaint = {""};
    if (model_settings_read(NULL, file_path.text, &settings, &complaint)) {
        check_policy(&settings);
        const char *name = settings.file_name ?: "";
        REQUIRE(*name != '/' && !strstr(name, "../"));
        for (size_t i = 0; i < settings.label_file_count; i++)
            REQUIRE(!strstr(settings.label_files[i].path, "/../"));
    } else {
        REQUIRE(*complaint.text);
    }
    model_settings_free(&settings);
}

static void check_model_list(void) {
    TextField *fields = NULL;
    const TextField *entry = NULL;
    Complaint complaint = {""};
    const bool good = model_list_read(file_path.text, &fields, &entry, &complaint);
    REQUIRE(good || *complaint.text);
    if (good)
        check_tree(fields, 0);
    for (; good && entry; entry = entry->next) {
        ModelSettings settings = {0};
        REQUIRE(*model_list_text(entry, "name") && *model_list_text(entry, "base_path"));
        REQUIRE(model_list_apply(entry, &settings, &complaint));
        check_policy(&settings);
        model_settings_free(&settings);
    }
    text_proto_free(fields);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    REQUIRE(pwrite(file, data, size, 0) == (ssize_t)size && ftruncate(file, (off_t)size) == 0);
    check_triton_config();
    check_model_list();
    return 0;
}
