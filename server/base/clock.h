/* Waiting until an onnxd_now time. */
#ifndef SERVER_BASE_CLOCK_H
#define SERVER_BASE_CLOCK_H

#include "server/base/common.h"

#include <pthread.h>

void condition_init(pthread_cond_t *condition);
/* May return early, like any wait on a condition. A time of 0 means no limit. */
void condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t time);

#endif
