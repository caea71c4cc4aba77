/* onnxd run: one evaluation, from files to files. */
#include "server/base/files.h"
#include "server/commands/commands.h"
#include "server/commands/local.h"
#include "server/protocols/tensorflow/predict.h"
#include "server/repository/data_set.h"

const char *run_misuse(const Settings *settings) {
    if (settings->body ? settings->inputs.count || settings->outputs
                       : settings->inputs.count != 1 || !settings->outputs)
        return "give either --inputs and --outputs, or --json";
    return one_model_misuse(settings);
}

static Status read_data_set(Job *job) {
    TRY(job_choose_task(job, &tensors_task));
    return data_set_read_inputs(job->service->settings->inputs.items[0], job->signature,
                                &tensors_of(job)->inputs);
}

static Status write_data_set(Job *job) {
    return data_set_write_outputs(job->service->settings->outputs, job->signature, &tensors_of(job)->outputs);
}

static const Protocol data_set_protocol = {.decode = read_data_set, .event = write_data_set};
static const Route from_data_set = {.need = NEEDS_MODEL, .protocol = &data_set_protocol};
static const Route from_body = {.need = NEEDS_MODEL, .protocol = &predict_protocol};

static Status run(LocalService *local, const Settings *settings, Job **job) {
    TRY(local_open(local, settings, settings->arguments.items[0]));
    TRY(local_job(local, settings->body ? &from_body : &from_data_set, job));
    if (settings->body)
        TRY(file_read(settings->body, &(*job)->body));
    job_start(*job);
    return local_collect(*job, stdout);
}

Status run_command(const Settings *settings) {
    LocalService local = {0};
    Job *job = NULL;
    Status error = run(&local, settings, &job);
    job_release(job);
    local_close(&local);
    return error;
}
