/* Elementary operations on arrays of doubles. */
#pragma once

#include <math.h>
#include <string.h>

#include "base/context.h"

static inline void sp_zero(double *v, sp_index count) { memset(v, 0, (size_t)count * sizeof *v); }

static inline void sp_assign(double *to, const double *from, sp_index count) {
    memcpy(to, from, (size_t)count * sizeof *to);
}

/* out = a − b */
static inline void sp_subtract(double *out, const double *a, const double *b, sp_index count) {
    for (sp_index i = 0; i < count; i++) out[i] = a[i] - b[i];
}
