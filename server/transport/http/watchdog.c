#include "server/transport/http/watchdog.h"
#include "server/base/clock.h"

#include <poll.h>
#include <sys/socket.h>

enum { TICK_MS = 200 };

struct Watchdog {
    Service *service;
    size_t connection_limit;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    Watch ring; /* only the head of the list */
    bool asleep, stopping;
};

void watch_enter(Watch *watch, WatchPhase phase, size_t bytes) {
    atomic_store_explicit(&watch->since, onnxd_now(), memory_order_relaxed);
    atomic_store_explicit(&watch->bytes, bytes, memory_order_relaxed);
    atomic_store_explicit(&watch->phase, phase, memory_order_release);
}

void watch_progress(Watch *watch, size_t bytes) {
    atomic_store_explicit(&watch->bytes, bytes, memory_order_relaxed);
}

void watch_job(Watch *watch, Job *job) {
    pthread_mutex_lock(&watch->lock);
    watch->job = job;
    pthread_mutex_unlock(&watch->lock);
}

/* A client that has closed its sending side counts as gone: the two cannot be told apart. */
static void check_job(Watch *watch, int64_t now) {
    struct pollfd socket = {watch->socket, POLLRDHUP};
    pthread_mutex_lock(&watch->lock);
    Job *job = watch->job;
    int64_t deadline = job ? job->deadline : 0;
    if (deadline && now >= deadline)
        job_abort(job, ONNXD_DEADLINE);
    else if (job && poll(&socket, 1, 0) > 0)
        job_abort(job, ONNXD_CANCELLED);
    pthread_mutex_unlock(&watch->lock);
}

static void check_all(Watchdog *watchdog) {
    int64_t now = onnxd_now();
    Patience patience = service_patience(watchdog->service, watchdog->connection_limit, now);
    for (Watch *watch = watchdog->ring.next; watch != &watchdog->ring; watch = watch->next) {
        WatchPhase phase = watch->phase;
        int64_t elapsed = now - watch->since;
        if (phase == WATCH_WORKING) {
            if (elapsed >= TICK_MS * NS_PER_MS)
                check_job(watch, now);
        } else if (phase == WATCH_IDLE ? elapsed > patience.idle_ns
                                       : transfer_is_overdue(&patience, elapsed, watch->bytes)) {
            shutdown(watch->socket, SHUT_RDWR);
        }
    }
}

static void *watchdog_main(void *user) {
    Watchdog *watchdog = user;
    pthread_mutex_lock(&watchdog->lock);
    while (!watchdog->stopping) {
        check_all(watchdog);
        watchdog->asleep = watchdog->ring.next == &watchdog->ring;
        condition_wait_until(&watchdog->wake, &watchdog->lock,
                             watchdog->asleep ? 0 : onnxd_now() + TICK_MS * NS_PER_MS);
        /* Short connections come and go between ticks, and should not each wake this thread. */
        if (watchdog->asleep && !watchdog->stopping) {
            watchdog->asleep = false;
            condition_wait_until(&watchdog->wake, &watchdog->lock, onnxd_now() + TICK_MS * NS_PER_MS);
        }
    }
    pthread_mutex_unlock(&watchdog->lock);
    return NULL;
}

Status watchdog_new(Service *service, size_t connection_limit, Watchdog **watchdog) {
    Watchdog *self = calloc(1, sizeof *self);
    if (!self)
        return out_of_memory();
    self->service = service;
    self->connection_limit = connection_limit;
    self->ring.previous = self->ring.next = &self->ring;
    pthread_mutex_init(&self->lock, NULL);
    condition_init(&self->wake);
    if (pthread_create(&self->thread, NULL, watchdog_main, self) != 0) {
        free(self);
        return onnxd_error_new(ONNXD_NO_MEMORY, "cannot start a thread");
    }
    *watchdog = self;
    return NULL;
}

void watchdog_free(Watchdog *watchdog) {
    if (!watchdog)
        return;
    pthread_mutex_lock(&watchdog->lock);
    watchdog->stopping = true;
    pthread_cond_signal(&watchdog->wake);
    pthread_mutex_unlock(&watchdog->lock);
    pthread_join(watchdog->thread, NULL);
    pthread_mutex_destroy(&watchdog->lock);
    pthread_cond_destroy(&watchdog->wake);
    free(watchdog);
}

void watchdog_add(Watchdog *watchdog, Watch *watch, int socket) {
    watch->socket = socket;
    watch->job = NULL;
    watch_enter(watch, WATCH_IDLE, 0);
    pthread_mutex_init(&watch->lock, NULL);
    watchdog->service->connections++;
    pthread_mutex_lock(&watchdog->lock);
    watch->previous = &watchdog->ring;
    watch->next = watchdog->ring.next;
    watch->next->previous = watch->previous->next = watch;
    if (watchdog->asleep)
        pthread_cond_signal(&watchdog->wake);
    pthread_mutex_unlock(&watchdog->lock);
}

void watchdog_remove(Watchdog *watchdog, Watch *watch) {
    pthread_mutex_lock(&watchdog->lock);
    watch->previous->next = watch->next;
    watch->next->previous = watch->previous;
    pthread_mutex_unlock(&watchdog->lock);
    watchdog->service->connections--;
    pthread_mutex_destroy(&watch->lock);
}
