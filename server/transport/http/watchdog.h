/* A thread that looks over the open connections a few times a second. It closes those of clients that are too
 * slow, and aborts jobs whose client has left or whose deadline has passed: libmicrohttpd measures only
 * silence, and notices nothing while a connection is suspended.
 *
 * Locks: the watchdog's, then a watch's, then a queue's. */
#ifndef SERVER_TRANSPORT_HTTP_WATCHDOG_H
#define SERVER_TRANSPORT_HTTP_WATCHDOG_H

#include "server/serving/job.h"

typedef enum { WATCH_IDLE, WATCH_RECEIVING, WATCH_WORKING, WATCH_SENDING } WatchPhase;

/* One connection. */
typedef struct Watch {
    struct Watch *previous, *next;
    int socket;
    _Atomic WatchPhase phase;
    _Atomic int64_t since;
    atomic_size_t bytes;  /* received so far, or to be sent */
    pthread_mutex_t lock; /* keeps `job` alive while the watchdog uses it */
    Job *job;
} Watch;

typedef struct Watchdog Watchdog;

Status watchdog_new(Service *service, size_t connection_limit, Watchdog **watchdog);
void watchdog_free(Watchdog *watchdog);
void watchdog_add(Watchdog *watchdog, Watch *watch, int socket);
/* Before the socket is closed, or its number might by then be another's. */
void watchdog_remove(Watchdog *watchdog, Watch *watch);

void watch_enter(Watch *watch, WatchPhase phase, size_t bytes);
void watch_progress(Watch *watch, size_t bytes);
/* Sets the job that has started, or NULL before it is released. */
void watch_job(Watch *watch, Job *job);

#endif
