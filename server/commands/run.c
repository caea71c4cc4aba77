/* onnxd run: one evaluation, from files to files. */
#include "server/base/files.h"
#include "server/codec/predict.h"
#include "server/commands/commands.h"
#include "server/repository/data_set.h"

const char *run_misuse(const Settings *settings) {
    if (settings->body ? settings->inputs.count || settings->outputs
                       : settings->inputs.count != 1 || !settings->outputs)
        return "give either --inputs and --outputs, or --json";
    return one_model_misuse(settings);
}

static Status run_data_set(onnxd_model *model, const Settings *settings) {
    const onnxd_signature *signature = onnxd_model_signature(model);
    Values inputs = {0}, outputs = {0};
    Status error = data_set_read_inputs(settings->inputs.items[0], signature, &inputs);
    if (!error)
        error = run_and_wait(model, &(onnxd_run_options){.inputs = inputs.items}, &outputs);
    if (!error)
        error = data_set_write_outputs(settings->outputs, signature, &outputs);
    values_free(&inputs);
    values_free(&outputs);
    return error;
}

static Status answer_call(onnxd_model *model, const char *path, Call *call) {
    TRY(file_read(path, &call->body));
    TRY(call_decode(call, &predict_codec));
    TRY(run_and_wait(model, &(onnxd_run_options){call->inputs.items, call->wanted}, &call->outputs));
    TRY(call_encode(call, &predict_codec));
    fwrite(call->reply.data, 1, call->reply.size, stdout);
    return NULL;
}

static Status run_body(onnxd_model *model, const Settings *settings) {
    Limits limits = {SIZE_MAX, (int)settings->max_nesting, (int)settings->max_rank};
    Call call = {onnxd_model_signature(model), &limits};
    Status error = answer_call(model, settings->body, &call);
    call_free(&call);
    return error;
}

Status run_command(const Settings *settings) {
    onnxd_engine *engine;
    onnxd_model *model = NULL;
    TRY(engine_from_settings(settings, &engine));
    Status error = load_model_argument(engine, settings->arguments.items[0], &model);
    if (!error)
        error = settings->body ? run_body(model, settings) : run_data_set(model, settings);
    onnxd_model_release(model);
    onnxd_engine_free(engine);
    return error;
}
