/* Tables as the body of :predict and /invocations. */
#ifndef SERVER_PROTOCOLS_FRAMES_FRAMES_H
#define SERVER_PROTOCOLS_FRAMES_FRAMES_H

#include "server/serving/job.h"

/* If the body is a table, passes the job on to the protocol for those, decodes it and returns true. No body
 * that means something as tensors is a table. */
bool frames_take_over(Job *job, Status *error);
/* {"error": message}, with the two keys that MLflow's clients look for. */
void frames_fail(Job *job);

#endif
