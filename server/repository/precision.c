#include "server/repository/precision.h"
#include "engine/include/onnxd_int8.h"
#include "server/base/files.h"
#include "server/repository/data_set.h"
#include "server/repository/lifelike.h"
#include "server/repository/self_test.h"

#include <dirent.h>
#include <fnmatch.h>
#include <math.h>

enum { MOST_TRIALS = 8, TRIAL_SECONDS = 60 };
static const double worrying_difference = 0.1;

/* What the float model answered. */
typedef struct {
    SelfTest test;
    Values inputs[MOST_TRIALS], outputs[MOST_TRIALS];
    size_t count, test_sets;
    Status refusal; /* why there are no answers */
} FloatAnswers;

static void drop_trial(FloatAnswers *answers, size_t index) {
    values_free(&answers->inputs[index]);
    values_free(&answers->outputs[index]);
}

/* Runs the inputs that were put after the last trial's. */
static Status add_trial(FloatAnswers *answers) {
    TRY(self_test_run(&answers->test, &answers->inputs[answers->count], &answers->outputs[answers->count]));
    answers->count++;
    return OK;
}

static int names_test_set(const struct dirent *entry) {
    return fnmatch("test_data_set_*", entry->d_name, 0) == 0;
}

static Status answer_test_data(FloatAnswers *answers, const char *folder) {
    const onnxd_signature *signature = onnxd_model_signature(answers->test.model);
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, names_test_set, versionsort);
    Status error = count < 0 ? file_error("list", folder) : OK;
    for (int i = 0; i < count; i++) {
        const Path set = path_format("%s/%s", folder, entries[i]->d_name);
        if (!error && answers->count < MOST_TRIALS && is_folder(set.text))
            error = data_set_read_inputs(set.text, signature, &answers->inputs[answers->count])
                        ?: add_trial(answers);
        free(entries[i]);
    }
    free((void *)entries);
    return error;
}

/* Made-up inputs may not suit the model, which says nothing against it. */
static void answer_made_up(FloatAnswers *answers) {
    const onnxd_signature *signature = onnxd_model_signature(answers->test.model);
    for (size_t i = 0; i < LIFELIKE_COUNT && !answers->count; i++) {
        drop_trial(answers, 0);
        onnxd_error_free(answers->refusal);
        answers->refusal =
            lifelike_inputs(i, signature, answers->test.budget, &answers->inputs[0]) ?: add_trial(answers);
        if (answers->refusal && onnxd_error_code(answers->refusal) != ONNXD_INVALID_INPUT)
            break;
    }
}

/* Test data states the float model's answers, so that is the model which is held to them. */
static Status ask_float_model(const ModelSource *source, onnxd_engine *engine, onnxd_graph *graph,
                              FloatAnswers *answers) {
    const Path folder = path_folder(source->path);
    TRY(onnxd_model_compile(engine, graph, &answers->test.model));
    Status error = source->owns_folder ? self_test(&answers->test, folder.text, &answers->test_sets) : OK;
    if (!error && answers->test_sets)
        error = answer_test_data(answers, folder.text);
    else if (!error)
        answer_made_up(answers);
    onnxd_model_release(answers->test.model);
    onnxd_memory_trim();
    return error;
}

/* ---- The difference ---- */

static bool are_comparable(const onnxd_value *a, const onnxd_value *b) {
    return a && b && onnxd_value_kind(a) == ONNXD_TENSOR && onnxd_value_kind(b) == ONNXD_TENSOR &&
           onnxd_dtype_describe(onnxd_tensor_dtype(a))->is_float && onnxd_tensor_count(a) &&
           onnxd_tensor_count(a) == onnxd_tensor_count(b);
}

/* The length of the difference over that of `exact`, where that is finite. Negative if it is nowhere. */
static double relative_difference(const onnxd_value *rounded, const onnxd_value *exact) {
    double error = 0, size = 0;
    bool any = false;
    for (size_t i = 0, count = onnxd_tensor_count(exact); i < count; i++) {
        const double e = tensor_double(exact, i), difference = tensor_double(rounded, i) - e;
        if (!isfinite(e))
            continue;
        any = true;
        error += isnan(difference) ? INFINITY : difference * difference;
        size += e * e;
    }
    return !any ? -1 : error ? sqrt(error / size) : 0;
}

typedef struct {
    double difference;
    const char *output; /* NULL if none could be compared */
} WorstOutput;

static Status find_worst(FloatAnswers *answers, onnxd_model *model, WorstOutput *worst) {
    answers->test.model = model;
    *worst = (WorstOutput){-1};
    for (size_t trial = 0; trial < answers->count; trial++) {
        Values outputs = {0};
        Status error = self_test_run(&answers->test, &answers->inputs[trial], &outputs);
        for (size_t i = 0; !error && i < outputs.count; i++) {
            const onnxd_value *exact = answers->outputs[trial].items[i];
            const double difference =
                are_comparable(outputs.items[i], exact) ? relative_difference(outputs.items[i], exact) : -1;
            if (difference > worst->difference)
                *worst = (WorstOutput){difference, onnxd_model_signature(model)->outputs[i].name};
        }
        values_free(&outputs);
        TRY(onnxd_error_wrap(error, "at int8 it fails on inputs that it answers in float"));
    }
    return OK;
}

static Status write_report(FloatAnswers *answers, onnxd_model *model, size_t products,
                           PrecisionReport *report) {
    WorstOutput worst;
    TRY(find_worst(answers, model, &worst));
    const char *plural = products == 1 ? "" : "s";
    report->passed_test_data = answers->test_sets;
    report->is_warning = !products || !worst.output || worst.difference > worrying_difference;
    if (!products)
        snprintf(report->text, sizeof report->text,
                 "int8 changes nothing: the model has no large product with constant float weights");
    else if (worst.output)
        snprintf(report->text, sizeof report->text,
                 "int8 in %zu product%s; on %s, outputs differ from float by up to %.2f%% ('%s')", products,
                 plural, answers->test_sets ? "its test data" : "made-up inputs", 100 * worst.difference,
                 worst.output);
    else
        snprintf(report->text, sizeof report->text,
                 "int8 in %zu product%s; the difference from float is not measured: %s%s", products, plural,
                 answers->refusal ? "give it a test_data_set_0, since made-up inputs fail: "
                                  : "no output is a float tensor that can be compared",
                 answers->refusal ? onnxd_error_message(answers->refusal) : "");
    return OK;
}

static Status compile_and_measure(const ModelSource *source, onnxd_engine *engine, onnxd_graph *graph,
                                  FloatAnswers *answers, onnxd_model **model, PrecisionReport *report) {
    size_t products;
    TRY(ask_float_model(source, engine, graph, answers));
    TRY(onnxd_graph_read(source->path, &graph));
    TRY(onnxd_model_compile_int8(engine, graph, model, &products));
    const onnxd_signature *signature = onnxd_model_signature(*model);
    if (answers->count && (signature->input_count != answers->inputs[0].count ||
                           signature->output_count != answers->outputs[0].count))
        return onnxd_error_new(ONNXD_INVALID_MODEL, "its file changed while it was loaded");
    return write_report(answers, *model, products, report);
}

Status precision_compile(const ModelSource *source, const LoadOptions *options, onnxd_graph *graph,
                         onnxd_model **model, PrecisionReport *report) {
    static const atomic_bool never;
    const bool is_int8 = strcmp(MODEL_SETTING(options, precision) ?: "", "int8") == 0;
    *report = (PrecisionReport){0};
    if (is_int8 && options->settings->no_optimize)
        *report = (PrecisionReport){"int8 changes nothing under --no-optimize", .is_warning = true};
    if (!is_int8 || options->settings->no_optimize)
        return onnxd_model_compile(options->engine, graph, model);
    if (options->skips_trials)
        return onnxd_model_compile_int8(options->engine, graph, model, &(size_t){0});
    FloatAnswers answers = {{.timeout = options->timeout ?: TRIAL_SECONDS * NS_PER_SECOND,
                             .tolerance = options->model_settings->test_tolerance,
                             .stop = options->stop ?: &never}};
    Status error = onnxd_budget_new(options->test_limit ?: onnxd_system_memory() / 4, options->memory,
                                    &answers.test.budget);
    *model = NULL;
    if (error)
        onnxd_graph_free(graph);
    else
        error = compile_and_measure(source, options->engine, graph, &answers, model, report);
    for (size_t i = 0; i < MOST_TRIALS; i++)
        drop_trial(&answers, i);
    onnxd_error_free(answers.refusal);
    onnxd_budget_release(answers.test.budget);
    if (error) {
        onnxd_model_release(*model);
        *model = NULL;
    }
    return error;
}
