/* Zᵀv, Zw and ZᵀV for a list of packed columns. The dense ones go to the SIMD kernels in batches.
 */
#include "matrix/column.h"

enum { BATCH = 64 };

/* The dense columns among up to BATCH, as the SIMD kernels take them. */
typedef struct {
    const double *vectors[BATCH];
    sp_index place[BATCH], count;
} dense_batch;

static void batch_add(dense_batch *batch, sp_column z, sp_index first, sp_index place) {
    batch->vectors[batch->count] = z.values + first;
    batch->place[batch->count++] = place;
}

void sp_columns_dot(sp_context *ctx, const sp_column *z, sp_index count, sp_index first, sp_index n,
                    const double *v, double *out) {
    /* Last first: a product usually follows a combination, which left its last columns in cache. */
    for (sp_index c = count - 1; c >= 0;) {
        dense_batch batch;
        double products[BATCH];
        double work = 0;
        for (batch.count = 0; c >= 0 && batch.count < BATCH; c--) {
            if (z[c].rows) {
                out[c] += sp_column_dot(ctx, z[c], v);
                work += sp_column_cost(z[c]);
            } else {
                batch_add(&batch, z[c], first, c);
            }
        }
        ctx->simd->dots(n, batch.vectors, batch.count, v + first, products);
        for (sp_index b = 0; b < batch.count; b++) out[batch.place[b]] += products[b];
        if (sp_poll(ctx, work + (double)(n * batch.count))) return;
    }
}

void sp_columns_combine(sp_context *ctx, const sp_column *z, sp_index count, sp_index first,
                        sp_index n, const double *weight, double *v) {
    for (sp_index c = 0; c < count;) {
        dense_batch batch;
        double weights[BATCH];
        double work = 0;
        for (batch.count = 0; c < count && batch.count < BATCH; c++) {
            if (weight[c] == 0) continue;
            if (z[c].rows) {
                const sp_column s = z[c];
                const double a = weight[c];
                for (sp_index e = 0; e < s.count; e++) v[s.rows[e]] += a * s.values[e];
                work += sp_column_cost(s);
            } else {
                weights[batch.count] = weight[c];
                batch_add(&batch, z[c], first, c);
            }
        }
        ctx->simd->combine(n, batch.vectors, batch.count, weights, v + first);
        if (sp_poll(ctx, work + (double)(n * batch.count))) return;
    }
}

/* The vectors side by side, so that each entry of a sparse column meets them all in one read. */
static double *interleave(sp_context *ctx, sp_index n, sp_vectors v, sp_index v_count,
                          sp_index width) {
    double *by_row = SP_NEW(ctx, double, (n * width));
    for (sp_index i = 0; by_row && i < n; i++) {
        for (sp_index j = 0; j < v_count; j++) by_row[i * width + j] = v[j][i];
    }
    return by_row;
}

static void sparse_cross(sp_context *ctx, sp_column z, const double *by_row, sp_index width,
                         double *sums) {
    for (sp_index first = 0; first < z.count; first += BATCH) {
        const double *rows[BATCH];
        sp_index count = SP_MIN(BATCH, z.count - first);
        for (sp_index e = 0; e < count; e++) rows[e] = by_row + z.rows[first + e] * width;
        ctx->simd->combine(width, rows, count, z.values + first, sums);
    }
}

void sp_columns_cross(sp_context *ctx, const sp_column *z, sp_index count, sp_index n, sp_vectors v,
                      sp_index v_count, double *out) {
    sp_index width = (v_count + 3) / 4 * 4;
    double *by_row = NULL;
    for (sp_index c = 0; c < count;) {
        dense_batch batch;
        double products[SP_MAX_CROSS * BATCH];
        double work = 0;
        for (batch.count = 0; c < count && batch.count < BATCH; c++) {
            if (!z[c].rows) {
                batch_add(&batch, z[c], 0, c);
                continue;
            }
            if (!by_row) by_row = interleave(ctx, n, v, v_count, width);
            if (!by_row) return;
            double sums[SP_MAX_CROSS] = {0};
            sparse_cross(ctx, z[c], by_row, width, sums);
            for (sp_index j = 0; j < v_count; j++) out[j * count + c] = sums[j];
            work += sp_column_cost(z[c]);
        }
        sp_zero(products, v_count * batch.count);
        ctx->simd->cross(n, batch.vectors, batch.count, v, v_count, products, batch.count);
        for (sp_index j = 0; j < v_count; j++) {
            for (sp_index b = 0; b < batch.count; b++) {
                out[j * count + batch.place[b]] = products[j * batch.count + b];
            }
        }
        if (sp_poll(ctx, (double)v_count * (work + (double)(n * batch.count)) / SP_CROSS_SPEEDUP))
            break;
    }
    sp_free(ctx, by_row);
}
