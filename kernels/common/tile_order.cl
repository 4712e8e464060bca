// The order in which work-groups take the output's tiles: down bands of eight rows of tiles, so
// that groups which run together share their operands in the cache.
#pragma once
#include "common/types.cl"

#define BAND 8

// Returns the tile's row and column, counted in tiles.
INLINE int2 tile_of_group(const uint group, const uint down, const uint across) {
    const uint first = group / (BAND * across) * BAND, within = group % (BAND * across);
    const uint height = min(down - first, (uint)BAND);
    return (int2)(first + within % height, within / height);
}
