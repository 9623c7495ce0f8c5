/* Vectors of single precision, one after another, each padded with zeros to whole runs. */
#pragma once

#include "base/arrays.h"

enum { SP_SINGLE_RUN = 8 };

typedef struct {
    float *values;
    sp_index count, stride;
} sp_singles;

static inline sp_index sp_singles_length(sp_index n) {
    return (n + SP_SINGLE_RUN - 1) / SP_SINGLE_RUN * SP_SINGLE_RUN;
}

/* An odd number of cache lines keeps neighbouring vectors out of one cache set. */
static inline sp_index sp_singles_stride(sp_index n) { return ((n + 15) / 16 | 1) * 16; }

static inline float *sp_singles_at(sp_singles x, sp_index c) { return x.values + c * x.stride; }

static inline sp_singles sp_singles_part(sp_singles x, sp_index first, sp_index most) {
    return (sp_singles){sp_singles_at(x, first), SP_MIN(most, x.count - first), x.stride};
}

static inline void sp_singles_clear(sp_singles x) {
    memset(x.values, 0, (size_t)(x.count * x.stride) * sizeof *x.values);
}
