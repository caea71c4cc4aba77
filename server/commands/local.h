/* A service of one model and no ports, so that a command's jobs go the way that the daemon's do. They have no
 * deadline, and no limit but the machine's memory. */
#ifndef SERVER_COMMANDS_LOCAL_H
#define SERVER_COMMANDS_LOCAL_H

#include "server/serving/job.h"

#include <stdio.h>

typedef struct {
    onnxd_engine *engine;
    Service service;
    Version *version;
    ModelSettings model_settings;
} LocalService;

/* `local` starts zeroed, and `path` is a model's file or folder. Call local_close also when it fails. */
Status local_open(LocalService *local, const Settings *settings, const char *path);
void local_close(LocalService *local);

/* An admitted job of the model. Give it headers and a body, and start it. */
Status local_job(LocalService *local, const Route *route, Job **job);
/* Waits until a job that does not stream has ended. */
void local_await(Job *job);
/* Copies a started job's reply to `out`, or returns its failure. The job is still the caller's to release. */
Status local_collect(Job *job, FILE *out);

#endif
