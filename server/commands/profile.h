/* The events of profiled runs, summed by node and by operator. */
#ifndef SERVER_COMMANDS_PROFILE_H
#define SERVER_COMMANDS_PROFILE_H

#include "engine/runtime/buffer.h"
#include "server/base/common.h"

#include <cJSON.h>
#include <pthread.h>

typedef struct {
    pthread_mutex_t lock; /* events come from several threads */
    Buffer events;        /* of onnxd_profile_event, whose names the model owns */
    size_t last_run;      /* where the events of the latest run begin */
    int runs;
} Profile;

void profile_begin_run(Profile *profile);
/* For onnxd_run_options.profile. */
void profile_record(void *profile, const onnxd_profile_event *event);
/* Adds "nodes" and "operators" to `report`: time per run, slowest first. */
Status profile_report(Profile *profile, cJSON *report);
void profile_print(const cJSON *report);
/* The latest run, for chrome://tracing or Perfetto. */
Status profile_write_trace(Profile *profile, const char *path);

#endif
