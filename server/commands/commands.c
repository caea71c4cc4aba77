#include "server/commands/commands.h"

const char *one_model_misuse(const Settings *settings) {
    return settings->arguments.count == 1 ? NULL : "name one model file";
}

onnxd_error *engine_from_settings(const Settings *settings, onnxd_engine **engine) {
    onnxd_engine_options options = {(int)settings->threads, settings->isa, settings->gemm,
                                    settings->no_optimize};
    return onnxd_engine_new(&options, engine);
}
