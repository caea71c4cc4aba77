/* A job's line in the log. */
#ifndef SERVER_SERVING_REQUEST_LOG_H
#define SERVER_SERVING_REQUEST_LOG_H

#include "server/serving/job.h"

/* Only the debug level gets every line, so that a flood of bad requests does not flood the log. */
void log_request(const Job *job);

#endif
