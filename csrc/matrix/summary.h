/* What the first pass over X learns about each of its columns. */
#pragma once

#include "matrix/selection.h"
#include "simd/simd.h"

/* The summary of the columns from j on. */
static inline sp_summary sp_summary_from(sp_summary s, sp_index j) {
    return (sp_summary){s.shift + j, s.mean + j, s.fingerprint + j, s.low + j, s.high + j};
}

/* The fingerprint's u for one row: in [1, 2) and of either sign, from a SplitMix hash. */
static inline double sp_row_probe(sp_index row) {
    uint64_t h = ((uint64_t)row + 1) * 0x9E3779B97F4A7C15u;
    h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9u;
    h = (h ^ h >> 27) * 0x94D049BB133111EBu;
    h ^= h >> 31;
    double size = 1 + (double)(int64_t)(h >> 12) * 0x1p-52;
    return size * (double)(1 - 2 * (int)(h & 1));
}

static inline double *sp_new_probes(sp_context *ctx, sp_selection rows) {
    double *probes = SP_NEW(ctx, double, rows.count);
    for (sp_index i = 0; probes && i < rows.count; i++)
        probes[i] = sp_row_probe(sp_selected(rows, i));
    return probes;
}
