/* Products with a few columns of Z. */
#include "lars/regression.h"

enum { BATCH = 64 };

void sp_regression_fit(sp_context *ctx, const sp_regression *data, sp_column_cache *cache,
                       const sp_index *features, const double *weight, sp_index count, double *v) {
    sp_index n = data->design.rows.count;
    double mean = 0;
    for (sp_index c = 0; c < count; c++) mean += weight[c] * data->mean[features[c]];
    for (sp_index i = 0; i < n; i++) v[i] = -mean;
    for (sp_index first = 0; first < count; first += BATCH) {
        sp_column columns[BATCH];
        sp_index size = SP_MIN(BATCH, count - first);
        sp_columns_fetch(ctx, cache, features + first, size, columns);
        if (ctx->status) return;
        sp_columns_combine(ctx, columns, size, 0, n, weight + first, v);
    }
}

void sp_regression_weigh(const sp_regression *data, const double *v, double *out) {
    for (sp_index i = 0; i < data->design.rows.count; i++) out[i] = data->weights[i] * v[i];
}
