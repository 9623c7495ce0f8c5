/* Packed columns, dense or sparse, and the arithmetic on lists of them. */
#pragma once

#include "simd/simd.h"

/* A dense column has no `rows`, and one value for each row of the design. Rows increase. */
typedef struct {
    double *values;
    int32_t *rows;
    sp_index count;
} sp_column;

/* What one product with a column costs, in dense multiply-adds. */
static inline double sp_column_cost(sp_column z) {
    return z.rows ? 4.0 * (double)z.count + 32 : (double)z.count;
}

static inline double sp_column_dot(const sp_context *ctx, sp_column z, const double *v) {
    if (!z.rows) return ctx->simd->dot(z.count, z.values, v);
    double sum[4] = {0};
    sp_index e = 0;
    for (; e + 4 <= z.count; e += 4) {
        for (int u = 0; u < 4; u++) sum[u] += z.values[e + u] * v[z.rows[e + u]];
    }
    for (; e < z.count; e++) sum[0] += z.values[e] * v[z.rows[e]];
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

/* v += a·w∘z */
static inline void sp_column_add_weighted(const sp_context *ctx, sp_column z, double a,
                                          const double *w, double *v) {
    if (!z.rows) {
        ctx->simd->add_weighted(z.count, a, w, z.values, v);
        return;
    }
    for (sp_index e = 0; e < z.count; e++) v[z.rows[e]] += a * z.values[e] * w[z.rows[e]];
}

/* The next two work on rows [first, first + n), which must be all rows if a column is sparse. */

/* out[c] += zᶜ·v */
void sp_columns_dot(sp_context *ctx, const sp_column *z, sp_index count, sp_index first, sp_index n,
                    const double *v, double *out);

/* v += Σ weight[c]·zᶜ */
void sp_columns_combine(sp_context *ctx, const sp_column *z, sp_index count, sp_index first,
                        sp_index n, const double *weight, double *v);

/* out[j·count + c] = zᶜ·v[j], for at most SP_MAX_CROSS vectors of length n. On dense columns
 * that counts as SP_CROSS_SPEEDUP times cheaper than the single products. */
enum { SP_MAX_CROSS = 24, SP_CROSS_SPEEDUP = 3 };
void sp_columns_cross(sp_context *ctx, const sp_column *z, sp_index count, sp_index n, sp_vectors v,
                      sp_index v_count, double *out);

/* Writes Zᵀ·diag(weights)·Z as a packed triangle. It suits columns that are mostly empty. */
void sp_columns_square(sp_context *ctx, const sp_column *z, sp_index count, sp_index n,
                       const double *weights, double *packed);
