/* A lower triangle packed row after row, so that it grows by appending. */
#pragma once

#include "simd/simd.h"

static inline sp_index sp_triangle_size(sp_index n) { return n * (n + 1) / 2; }

static inline double *sp_triangle_row(double *packed, sp_index i) {
    return packed + sp_triangle_size(i);
}

static inline double sp_symmetric_entry(const double *packed, sp_index i, sp_index j) {
    return i >= j ? packed[sp_triangle_size(i) + j] : packed[sp_triangle_size(j) + i];
}

/* Rows i to i + 3. */
static inline void sp_triangle_four_rows(const double *packed, sp_index i, const double *rows[4]) {
    rows[0] = packed + sp_triangle_size(i);
    for (int r = 1; r < 4; r++) rows[r] = rows[r - 1] + i + r;
}

/* out = A·x for the symmetric A of order n. Its lower rows are `stride` apart, or packed if 0. */
void sp_symmetric_multiply(sp_context *ctx, const double *lower, sp_index stride, sp_index n,
                           const double *x, double *out);

/* Keeps the rows and columns in the increasing list `kept`. */
void sp_symmetric_keep(double *packed, const sp_index *kept, sp_index count);
