/* How long clients may take to send a request and to take its reply. */
#ifndef SERVER_SERVING_PATIENCE_H
#define SERVER_SERVING_PATIENCE_H

#include "server/base/common.h"

typedef struct {
    int64_t transfer_ns; /* besides what its bytes earn */
    int64_t lag_ns;      /* how far it may fall behind the slowest pace, whatever it earned before */
    int64_t idle_ns;
    bool crowded; /* there is no room for another connection */
} Patience;

typedef struct {
    int64_t since;
    int64_t level; /* the time up to which it has kept the pace */
    size_t moved;  /* at the last look */
} Transfer;

static inline Transfer transfer_begin(int64_t now) {
    return (Transfer){now, now};
}

/* Call it now and then. `moved` is any count of bytes that rises as the client goes on. */
static inline bool transfer_is_overdue(Transfer *transfer, const Patience *patience, size_t size,
                                       size_t moved, int64_t now) {
    const int64_t ns_per_byte = NS_PER_MS / 128;
    size_t progress = moved > transfer->moved ? smaller(moved - transfer->moved, INT32_MAX) : 0;
    transfer->level = MIN(transfer->level + (int64_t)progress * ns_per_byte, now);
    transfer->moved = moved;
    return now - transfer->level > patience->lag_ns ||
           now - transfer->since > patience->transfer_ns + (int64_t)size * ns_per_byte;
}

#endif
