/* A reply on its way from the job that writes it to the transport or file that takes it.
 *
 * One thread at a time writes, and one reads. `lock` guards the fields below it; the head is the writer's
 * until sink_begin and constant afterwards. Callbacks are made once, outside the lock, on any thread. */
#ifndef SERVER_SERVING_SINK_H
#define SERVER_SERVING_SINK_H

#include "engine/runtime/buffer.h"
#include "server/base/status.h"

#include <pthread.h>

typedef struct {
    void (*function)(void *user);
    void *user;
} Wakeup;

typedef struct Sink {
    /* The head. */
    StatusCode status;
    const char *type; /* NULL for JSON; it lives as long as the job */
    Buffer headers;   /* for header_list_next */
    bool is_streamed; /* it began before its end, so its size is unknown */
    size_t size;      /* the writer's count; final for a reply that is not streamed */

    pthread_mutex_t lock;
    Buffer pieces; /* of Piece */
    size_t first_piece, unread;
    bool begun, ended, broken, abandoned;
    Wakeup reader, writer;
} Sink;

void sink_init(Sink *sink);
void sink_free(Sink *sink);

/* ---- For the writer ---- */

/* Takes the buffer's memory, which stays charged to its budget until it has been read. */
Status sink_write(Sink *sink, Buffer *piece);
/* Before sink_begin: forgets the head and what was written. */
void sink_clear(Sink *sink);
/* Lets the reader start on a reply that is still growing. */
void sink_begin(Sink *sink);
/* A broken reply lacks something, so its reader must not let it pass for whole. */
void sink_end(Sink *sink, bool broken);
/* Back-pressure. True if the reader is far behind: then write no more until `wakeup`. */
bool sink_await_room(Sink *sink, Wakeup wakeup);

/* ---- For the reader ---- */

/* Whether the head is final and there is something to read, if only the end. */
bool sink_is_ready(Sink *sink);
/* Calls `wakeup` once it is, which may be at once. */
void sink_await(Sink *sink, Wakeup wakeup);

enum { SINK_ENDED = -1, SINK_BROKEN = -2 };

/* Returns how many bytes it copied, 0 if there are none yet, or one of the above. */
ssize_t sink_read(Sink *sink, void *room, size_t size);
/* Hands over, for onnxd_free, the memory of a whole reply that is one piece; otherwise NULL. */
void *sink_take_whole(Sink *sink);
/* The writer waits for room no more. */
void sink_abandon(Sink *sink);

#endif
