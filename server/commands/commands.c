#include "server/commands/commands.h"
#include "server/repository/locate.h"
#include "server/repository/precision.h"

#include <ctype.h>

const char *one_model_misuse(const Settings *settings) {
    return settings->arguments.count == 1 ? NULL : "name one model file or folder";
}

void print_visibly(FILE *stream, String text) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t plain = 0;
    for (size_t i = 0; i < text.size; i++) {
        bool is_wide = bytes[i] == 0xC2 && i + 1 < text.size && (bytes[i + 1] & 0xE0) == 0x80;
        if (!is_wide && (!iscntrl(bytes[i]) || bytes[i] == '\n'))
            continue;
        fwrite(bytes + plain, 1, i - plain, stream);
        i += is_wide;
        fprintf(stream, "\\u%04x", bytes[i]);
        plain = i + 1;
    }
    if (plain < text.size)
        fwrite(bytes + plain, 1, text.size - plain, stream);
}

void print_message(const char *prefix, const char *message) {
    fputs(prefix, stderr);
    print_visibly(stderr, string_of(message));
    fputc('\n', stderr);
}

Status engine_from_settings(const Settings *settings, onnxd_engine **engine) {
    onnxd_engine_options options = {(int)settings->threads, settings->isa, settings->gemm,
                                    settings->no_optimize};
    return onnxd_engine_new(&options, engine);
}

Status read_model_argument(const char *path, const char *model_file, onnxd_graph **graph) {
    ModelSource source = {0};
    ModelSettings settings = {0};
    Status error = model_locate(path, model_file, &source, &settings) ?: onnxd_graph_read(source.path, graph);
    source_free(&source);
    model_settings_free(&settings);
    return error;
}

Status load_model_argument(onnxd_engine *engine, const Settings *settings, onnxd_model **model) {
    onnxd_graph *graph;
    ModelSource source = {0};
    ModelSettings own = {0};
    const LoadOptions options = {engine, .settings = settings, .model_settings = &own, .skips_trials = true};
    Status error = model_locate(settings->arguments.items[0], settings->model_file, &source, &own)
                       ?: onnxd_graph_read(source.path, &graph);
    error = error ?: precision_compile(&source, &options, graph, model, &(PrecisionReport){0});
    source_free(&source);
    model_settings_free(&own);
    return error;
}
