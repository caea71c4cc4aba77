/* One thread's share of a parallel loop. */
#ifndef ENGINE_RUNTIME_TILE_H
#define ENGINE_RUNTIME_TILE_H

#include <stddef.h>

typedef struct {
    size_t begin, end;
    void *scratch; /* this thread's own, aligned to 64 bytes, uncleared */
} Tile;

typedef void TileFunction(void *argument, Tile tile);

#endif
