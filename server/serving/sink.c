#include "server/serving/sink.h"

/* Of the memory that pieces hold, which for a short event is mostly its buffer's. */
enum { HIGH_WATER = 256 << 10, LOW_WATER = 64 << 10 };

typedef struct {
    char *data;
    size_t size, capacity, taken;
} Piece;

static Piece *next_piece(const Sink *sink) {
    return sink->first_piece < sink->pieces.size / sizeof(Piece)
               ? (Piece *)sink->pieces.data + sink->first_piece
               : NULL;
}

static void drop_piece(Sink *sink) {
    Piece *piece = next_piece(sink);
    sink->unread -= piece->capacity;
    onnxd_free(piece->data);
    size_t left = sink->pieces.size / sizeof(Piece) - ++sink->first_piece;
    if (left > sink->first_piece)
        return;
    sink->pieces.size = left * sizeof(Piece);
    memmove(sink->pieces.data, piece + 1, sink->pieces.size);
    sink->first_piece = 0;
}

static bool has_news(const Sink *sink) {
    return sink->begun && (sink->unread || sink->ended);
}

/* Leaves the lock, and wakes whoever can go on. */
static void unlock_and_wake(Sink *sink) {
    Wakeup reader = {0}, writer = {0};
    if (has_news(sink))
        reader = sink->reader, sink->reader = (Wakeup){0};
    if (sink->unread <= LOW_WATER || sink->abandoned)
        writer = sink->writer, sink->writer = (Wakeup){0};
    pthread_mutex_unlock(&sink->lock);
    if (reader.function)
        reader.function(reader.user);
    if (writer.function)
        writer.function(writer.user);
}

void sink_init(Sink *sink) {
    *sink = (Sink){STATUS_OK};
    pthread_mutex_init(&sink->lock, NULL);
}

void sink_clear(Sink *sink) {
    pthread_mutex_lock(&sink->lock);
    while (next_piece(sink))
        drop_piece(sink);
    buffer_free(&sink->pieces);
    pthread_mutex_unlock(&sink->lock);
    buffer_free(&sink->headers);
    sink->type = NULL;
    sink->size = 0;
}

void sink_free(Sink *sink) {
    sink_clear(sink);
    pthread_mutex_destroy(&sink->lock);
}

Status sink_write(Sink *sink, Buffer *piece) {
    if (!piece->size)
        return OK;
    pthread_mutex_lock(&sink->lock);
    buffer_append(&sink->pieces, &(Piece){piece->data, piece->size, piece->capacity}, sizeof(Piece));
    Status error = buffer_check(&sink->pieces);
    if (!error) {
        sink->size += piece->size;
        sink->unread += piece->capacity;
        piece->data = NULL;
        piece->size = piece->capacity = 0;
    }
    unlock_and_wake(sink);
    return error;
}

void sink_begin(Sink *sink) {
    pthread_mutex_lock(&sink->lock);
    sink->begun = sink->is_streamed = true;
    unlock_and_wake(sink);
}

void sink_end(Sink *sink, bool broken) {
    pthread_mutex_lock(&sink->lock);
    sink->begun = sink->ended = true;
    sink->broken = broken;
    unlock_and_wake(sink);
}

bool sink_await_room(Sink *sink, Wakeup wakeup) {
    pthread_mutex_lock(&sink->lock);
    bool waits = sink->begun && sink->unread > HIGH_WATER && !sink->abandoned;
    if (waits)
        sink->writer = wakeup;
    pthread_mutex_unlock(&sink->lock);
    return waits;
}

bool sink_is_ready(Sink *sink) {
    pthread_mutex_lock(&sink->lock);
    bool ready = has_news(sink);
    pthread_mutex_unlock(&sink->lock);
    return ready;
}

void sink_await(Sink *sink, Wakeup wakeup) {
    pthread_mutex_lock(&sink->lock);
    sink->reader = wakeup;
    unlock_and_wake(sink);
}

ssize_t sink_read(Sink *sink, void *room, size_t size) {
    size_t filled = 0;
    pthread_mutex_lock(&sink->lock);
    for (Piece *piece; filled < size && (piece = next_piece(sink));) {
        size_t count = smaller(size - filled, piece->size - piece->taken);
        memcpy((char *)room + filled, piece->data + piece->taken, count);
        filled += count;
        piece->taken += count;
        if (piece->taken == piece->size)
            drop_piece(sink);
    }
    ssize_t result = filled || !sink->ended ? (ssize_t)filled : sink->broken ? SINK_BROKEN : SINK_ENDED;
    unlock_and_wake(sink);
    return result;
}

void *sink_take_whole(Sink *sink) {
    void *data = NULL;
    pthread_mutex_lock(&sink->lock);
    Piece *piece = sink->is_streamed || sink->broken ? NULL : next_piece(sink);
    if (piece && piece->size == sink->size) {
        data = piece->data;
        piece->data = NULL;
        drop_piece(sink);
    }
    pthread_mutex_unlock(&sink->lock);
    return data;
}

void sink_abandon(Sink *sink) {
    pthread_mutex_lock(&sink->lock);
    sink->abandoned = true;
    unlock_and_wake(sink);
}
