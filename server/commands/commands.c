#include "server/commands/commands.h"
#include "server/repository/locate.h"
#include "server/repository/precision.h"

const char *one_model_misuse(const Settings *settings) {
    return settings->arguments.count == 1 ? NULL : "name one model file or folder";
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
