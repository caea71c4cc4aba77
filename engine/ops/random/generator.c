#include "engine/ops/random/generator.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

RandomStream random_stream_seeded(uint64_t seed) {
    return (RandomStream){random_bits((RandomStream){seed}, 0)};
}

RandomStream random_stream_fresh(void) {
    static atomic_uint_fast64_t stream_count;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const RandomStream moment =
        random_stream_seeded((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
    const RandomStream process = {random_bits(moment, (uint64_t)getpid())};
    return (RandomStream){random_bits(process, atomic_fetch_add(&stream_count, 1))};
}
