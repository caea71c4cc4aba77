#include "server/base/clock.h"

#include <time.h>

void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t time) {
    if (time)
        pthread_cond_timedwait(condition, lock,
                               &(struct timespec){time / NS_PER_SECOND, time % NS_PER_SECOND});
    else
        pthread_cond_wait(condition, lock);
}
