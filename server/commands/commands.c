#include "server/commands/commands.h"
#include "server/repository/locate.h"

const char *one_model_misuse(const Settings *settings) {
    return settings->arguments.count == 1 ? NULL : "name one model file or folder";
}

Status engine_from_settings(const Settings *settings, onnxd_engine **engine) {
    onnxd_engine_options options = {(int)settings->threads, settings->isa, settings->gemm,
                                    settings->no_optimize};
    return onnxd_engine_new(&options, engine);
}

Status read_model_argument(const char *path, onnxd_graph **graph) {
    Path file;
    TRY(model_locate(path, &file));
    return onnxd_graph_read(file.text, graph);
}

Status load_model_argument(onnxd_engine *engine, const char *path, onnxd_model **model) {
    onnxd_graph *graph;
    TRY(read_model_argument(path, &graph));
    return onnxd_model_compile(engine, graph, model);
}
