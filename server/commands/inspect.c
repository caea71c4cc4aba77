/* onnxd inspect: what a model is, whether it runs here, and sample requests. */
#include "server/commands/commands.h"
#include "server/commands/curl_lines.h"
#include "server/protocols/tensorflow/predict.h"
#include "server/repository/locate.h"
#include "server/repository/precision.h"
#include "server/repository/sample.h"
#include "server/tasks/table.h"

enum { TRIAL_SECONDS = 30 };

static void describe_ports(Buffer *out, const char *heading, const onnxd_port *ports, size_t count) {
    buffer_format(out, "\n%s\n", heading);
    for (size_t i = 0; i < count; i++) {
        buffer_format(out, "  %-24s ", ports[i].name);
        port_describe(&ports[i], out);
        buffer_text(out, ports[i].has_default ? ", optional: it has a default\n" : "\n");
    }
}

static Status describe_graph(Buffer *out, onnxd_graph *graph) {
    onnxd_graph_info info;
    TRY(onnxd_graph_describe(graph, &info));
    buffer_format(out, "Producer    %s %s\nIR version  %" PRId64 "\nWeights     %.1f MiB\nOpsets     ",
                  info.producer ?: "", info.producer_version ?: "", info.ir_version,
                  (double)info.weight_bytes / MIB);
    for (size_t i = 0; i < info.opset_count; i++)
        buffer_format(out, "%s %s %" PRId64, i ? "," : "", info.opsets[i].domain, info.opsets[i].number);
    buffer_char(out, '\n');
    describe_ports(out, "Inputs", info.signature.inputs, info.signature.input_count);
    describe_ports(out, "Outputs", info.signature.outputs, info.signature.output_count);
    buffer_text(out, "\nOperators\n");
    for (const onnxd_usage *op = info.operators; op < info.operators + info.operator_count; op++) {
        bool standard = strcmp(op->domain, "ai.onnx") == 0;
        buffer_format(out, "  %6" PRId64 "  %s%s%s\n", op->number, standard ? "" : op->domain,
                      standard ? "" : ".", op->name);
    }
    return NULL;
}

/* `*refusal` says why the model does not run on the sample, if it does not. */
static Status make_sample(onnxd_model *model, Values *inputs, Status *refusal) {
    onnxd_run_options how = {.deadline = onnxd_now() + TRIAL_SECONDS * NS_PER_SECOND};
    TRY(onnxd_budget_new(onnxd_system_memory() / 2, NULL, &how.budget));
    *refusal = sample_that_runs(model, &how, inputs);
    Status error = *refusal ? sample_inputs(onnxd_model_signature(model), how.budget, inputs) : NULL;
    onnxd_budget_release(how.budget);
    return error;
}

static Status describe_requests(Buffer *out, const TaskOpening *opening) {
    const char *form = opening->options->settings->sample;
    const onnxd_signature *signature = onnxd_model_signature(opening->model);
    Values inputs = {0};
    Status refusal = NULL, error = make_sample(opening->model, &inputs, &refusal);
    if (!error && !form)
        curl_lines_write(out, opening, &inputs);
    else if (!error && strcmp(form, "json") == 0)
        json_request_write(out, signature, &inputs);
    else if (!error)
        error = protobuf_write_request(out, signature, &inputs);
    if (!error && refusal)
        print_message("onnxd: the sample has the right form, but the model needs other sizes or values: ",
                      onnxd_error_message(refusal));
    onnxd_error_free(refusal);
    values_free(&inputs);
    return error;
}

static void describe_task(Buffer *out, const TaskOpening *opening) {
    if (opening->problem)
        buffer_format(out, "\nTask        only tensors: %s\n", onnxd_error_message(opening->problem));
    else if (opening->task)
        buffer_format(out, "\nTask        %s\n", opening->task->name);
    else
        buffer_format(out, "\nTask        only tensors: %s\n",
                      MODEL_SETTING(opening->options, task) ? "--task says so"
                      : opening->source->owns_folder
                          ? "neither its folder nor its metadata names another (--task)"
                          : "its metadata names no other; give its folder, or --task");
}

static Status describe_model(Buffer *out, TaskOpening *opening, const PrecisionReport *precision) {
    TRY(tasks_open(opening));
    describe_task(out, opening);
    if (*precision->text)
        buffer_format(out, "Precision   %s\n", precision->text);
    const char *obstacle = onnxd_model_batching_obstacle(opening->model);
    buffer_format(out, "Batching    %s%s\n",
                  obstacle ? "off by default: " : "on: its rows do not affect each other", obstacle ?: "");
    return OK;
}

static Status inspect_source(Buffer *out, const ModelSource *source, const LoadOptions *options) {
    const Settings *settings = options->settings;
    onnxd_graph *graph;
    onnxd_model *model = NULL;
    TRY(onnxd_graph_read(source->path, &graph));
    if (!settings->sample) /* a graph that cannot be described does not compile either, and that says more */
        onnxd_error_free(describe_graph(out, graph));
    PrecisionReport precision;
    TRY(precision_compile(source, options, graph, &model, &precision));
    Arena arena = {0};
    TaskOpening opening = {source, options, model, .arena = &arena};
    Status error = settings->sample ? OK : describe_model(out, &opening, &precision);
    error = error ?: describe_requests(out, &opening);
    if (opening.state)
        opening.close(opening.state);
    arena_free(&arena);
    onnxd_error_free(opening.problem);
    onnxd_model_release(model);
    return error;
}

static Status inspect(Buffer *out, const Settings *settings, onnxd_engine *engine) {
    ModelSource source = {0};
    ModelSettings own = {0};
    LoadOptions options = {engine, .settings = settings, .model_settings = &own,
                           .skips_trials = settings->sample};
    Status error = model_locate(settings->arguments.items[0], settings->model_file, &source, &own)
                       ?: inspect_source(out, &source, &options);
    source_free(&source);
    model_settings_free(&own);
    return error;
}

Status inspect_command(const Settings *settings) {
    onnxd_engine *engine;
    Buffer out = {0};
    TRY(engine_from_settings(settings, &engine));
    Status error = inspect(&out, settings, engine) ?: buffer_check(&out);
    if (!settings->sample)
        print_visibly(stdout, (String){out.data, out.size});
    else if (out.size)
        fwrite(out.data, 1, out.size, stdout);
    fflush(stdout);
    buffer_free(&out);
    onnxd_engine_free(engine);
    return error;
}
