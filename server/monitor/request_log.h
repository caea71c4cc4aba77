/* A request's line in the log, whichever transport brought it. */
#ifndef SERVER_MONITOR_REQUEST_LOG_H
#define SERVER_MONITOR_REQUEST_LOG_H

#include "server/base/status.h"

/* What is NULL is left out. */
typedef struct {
    const char *id, *method, *path, *model;
    const int64_t *version;
    StatusCode status;
    const int *grpc_status;
    int64_t since;
    const char *error; /* from failure_for_log */
} LoggedRequest;

/* Only the debug level gets every line, so that a flood of bad requests does not flood the log. */
void log_request(const LoggedRequest *request);

#endif
