#include "server/commands/local.h"
#include "server/base/log.h"
#include "server/commands/commands.h"
#include "server/repository/locate.h"
#include "server/tasks/table.h"

#include <semaphore.h>
#include <unistd.h>

static Status load(LocalService *local, const char *path) {
    Version *version = local->version;
    TRY(model_locate(path, local->service.settings->model_file, &version->source, &local->model_settings));
    LoadOptions options = {local->engine, .settings = local->service.settings,
                           .model_settings = &local->model_settings, .open_task = tasks_open,
                           .skips_trials = true};
    return instance_load(&version->source, &options, NULL, &version->instance);
}

Status local_open(LocalService *local, const Settings *settings, const char *path) {
    log_silence();
    TRY(engine_from_settings(settings, &local->engine));
    TRY(service_init_local(&local->service, settings, local->engine));
    return (local->version = version_new(1)) ? load(local, path) : out_of_memory();
}

void local_close(LocalService *local) {
    while (local->service.in_flight) /* a worker may still be letting go of the last job */
        usleep(100);
    version_release(local->version);
    model_settings_free(&local->model_settings);
    service_free(&local->service);
    onnxd_engine_free(local->engine);
}

Status local_job(LocalService *local, const Route *route, Job **job) {
    if (!(*job = job_new(&local->service, NULL)))
        return out_of_memory();
    (*job)->route = route;
    (*job)->target = (Target){version_retain(local->version), instance_retain(local->version->instance)};
    job_name_model(*job, path_stem(local->version->source.path), ANY_VERSION, NULL);
    job_admit(*job, UNKNOWN_SIZE);
    return OK;
}

static void post(void *semaphore) {
    sem_post(semaphore);
}

void local_await(Job *job) {
    sem_t ready;
    sem_init(&ready, 0, 0);
    sink_await(&job->sink, (Wakeup){post, &ready});
    while (sem_wait(&ready) != 0)
        continue;
    sem_destroy(&ready);
}

Status local_collect(Job *job, FILE *out) {
    char piece[64 << 10];
    for (ssize_t size = 0; size >= 0;) {
        local_await(job);
        if (job->sink.status != STATUS_OK)
            break;
        size = sink_read(&job->sink, piece, sizeof piece);
        if (size > 0 && fwrite(piece, 1, size, out) != (size_t)size)
            return file_error("write", "the output");
    }
    const onnxd_error *error = job->failure.error;
    return error ? onnxd_error_new(onnxd_error_code(error), "%s", onnxd_error_message(error)) : OK;
}
