/* Forward stagewise: βⱼ += ±size/factorⱼ for the j with the largest |cⱼ|/factorⱼ.
 *
 * A step changes the correlations by one column of the Gram matrix, so it costs O(p) once that
 * column is known. Correlations and columns are kept divided by the features' factors. */
#include "lars/stagewise.h"

#include "design/scan.h"

/* The Gram columns, and packed copies of X, each stay below this many numbers. */
static const sp_index MOST_CACHED = (sp_index)1 << 25;

/* Batches start after this many single columns, so that a path of few features computes no others.
 */
enum { FIRST_BATCH = 4 };

/* Scores this close are tied, and the lowest feature wins. */
static const double TIE = 1e-13;

typedef struct {
    sp_context *ctx;
    const sp_regression *data;
    sp_index n_rows, n_features;
    double *score, *inverse_factor;
    int32_t *level;
    double **gram_column; /* by feature, or NULL */
    sp_index *cached, n_cached, capacity;
    sp_column_cache cache;
    sp_index batch_size;
    double *vectors; /* by row, for each feature of a batch */
} stepper;

static sp_index best_feature(const stepper *s) {
    sp_index best = 0;
    double bar = 0;
    for (sp_index j = 0; j < s->n_features; j++) {
        if (!(fabs(s->score[j]) > bar)) continue;
        best = j;
        bar = fabs(s->score[j]) * (1 + TIE);
    }
    return best;
}

/* out = ZᵀW Σ weight[c]·z(features[c]) */
static void products(stepper *s, const sp_index *features, const double *weight, sp_index count,
                     double *out) {
    if (!s->n_rows) {
        sp_gram_products(s->ctx, &s->data->design, features, weight, count, false, out);
        return;
    }
    sp_regression_fit(s->ctx, s->data, &s->cache, features, weight, count, s->vectors);
    sp_regression_weigh(s->data, s->vectors, s->vectors);
    sp_view z = sp_design_view(&s->data->design, &s->cache.workspace);
    z.matrix->ops->products(s->ctx, z, sp_range(0, s->n_features), (sp_vectors)&s->vectors, 1, out);
}

/* The Gram columns of several features in one pass over a dense X. */
static void batch_products(stepper *s, const sp_index *batch, sp_index count) {
    enum { BLOCK = 64 };
    const double one = 1;
    const double *vectors[SP_MAX_CROSS];
    for (sp_index b = 0; b < count; b++) {
        double *v = s->vectors + b * s->n_rows;
        sp_regression_fit(s->ctx, s->data, &s->cache, batch + b, &one, 1, v);
        sp_regression_weigh(s->data, v, v);
        vectors[b] = v;
    }
    for (sp_index first = 0; first < s->n_features; first += BLOCK) {
        sp_index features[BLOCK];
        sp_index size = SP_MIN(BLOCK, s->n_features - first);
        sp_column columns[BLOCK];
        double block[BLOCK * SP_MAX_CROSS];
        for (sp_index c = 0; c < size; c++) features[c] = first + c;
        sp_columns_fetch(s->ctx, &s->cache, features, size, columns);
        if (s->ctx->status) return;
        sp_columns_cross(s->ctx, columns, size, s->n_rows, vectors, count, block);
        if (s->ctx->status) return;
        for (sp_index b = 0; b < count; b++)
            sp_assign(s->gram_column[batch[b]] + first, block + b * size, size);
        if (s->n_rows * s->n_features > MOST_CACHED) sp_columns_trim(s->ctx, &s->cache);
    }
}

/* Gives the feature room for its column; when the cache is full, the oldest column's. */
static void claim_column(stepper *s, sp_index j) {
    sp_index *owner = &s->cached[s->n_cached % s->capacity];
    if (s->n_cached++ < s->capacity) {
        s->gram_column[j] = SP_NEW(s->ctx, double, s->n_features);
    } else {
        s->gram_column[j] = s->gram_column[*owner];
        s->gram_column[*owner] = NULL;
    }
    *owner = j;
}

static sp_index best_without_column(const stepper *s) {
    sp_index best = -1;
    double bar = 0;
    for (sp_index j = 0; j < s->n_features; j++) {
        if (!(fabs(s->score[j]) > bar) || s->gram_column[j]) continue;
        best = j;
        bar = fabs(s->score[j]);
    }
    return best;
}

/* Computes the column of `feature` and, where that is cheaper, of those likely to follow it. */
static void compute_columns(stepper *s, sp_index feature) {
    bool in_batches = s->batch_size > 1 && s->n_cached >= FIRST_BATCH;
    sp_index batch[SP_MAX_CROSS];
    sp_index count = 0;
    for (sp_index j = feature; j >= 0 && count < SP_MAX_CROSS && !s->ctx->status;) {
        batch[count++] = j;
        claim_column(s, j);
        j = in_batches ? best_without_column(s) : -1;
    }
    if (s->ctx->status) return;
    const double one = 1;
    if (count > 1) {
        batch_products(s, batch, count);
    } else {
        products(s, batch, &one, 1, s->gram_column[feature]);
    }
    for (sp_index b = 0; b < count; b++) {
        double *column = s->gram_column[batch[b]];
        for (sp_index j = 0; j < s->n_features; j++) column[j] *= s->inverse_factor[j];
    }
    if (s->n_rows && !in_batches) sp_columns_trim(s->ctx, &s->cache);
}

static double null_correlation(const stepper *s, sp_index j) {
    const sp_design *design = &s->data->design;
    return s->n_rows ? s->data->null_products[j] * design->gain[j] : sp_gram_target(design, j);
}

/* How far the updated correlations are from those of the final coefficients. */
static double measure_drift(stepper *s, double size) {
    sp_index p = s->n_features;
    sp_index *support = SP_NEW(s->ctx, sp_index, p);
    double *beta = SP_NEW(s->ctx, double, p);
    double *explained = SP_NEW(s->ctx, double, p);
    if (s->ctx->status) return 0;
    sp_index count = 0;
    for (sp_index j = 0; j < p; j++) {
        if (!s->level[j]) continue;
        support[count] = j;
        beta[count++] = s->level[j] * size / s->data->factor[j];
    }
    products(s, support, beta, count, explained);
    double drift = 0;
    for (sp_index j = 0; j < p; j++) {
        if (s->inverse_factor[j] == 0) continue;
        double error = null_correlation(s, j) - explained[j] - s->score[j] * s->data->factor[j];
        drift = SP_MAX(drift, fabs(error));
    }
    return drift;
}

static stepper stepper_new(sp_context *ctx, const sp_regression *data) {
    const sp_design *design = &data->design;
    sp_index p = design->n_features;
    stepper s = {.ctx = ctx, .data = data, .n_features = p};
    s.capacity = SP_MIN(p, SP_MAX(MOST_CACHED / p, SP_MAX_CROSS));
    s.score = SP_NEW(ctx, double, p);
    s.inverse_factor = SP_NEW(ctx, double, p);
    s.level = SP_NEW(ctx, int32_t, p);
    s.gram_column = SP_NEW(ctx, double *, p);
    s.cached = SP_NEW(ctx, sp_index, s.capacity);
    if (design->matrix) {
        s.n_rows = design->rows.count;
        s.cache = sp_column_cache_new(ctx, design);
        s.batch_size = sp_design_has_sparse_columns(design) ? 1 : SP_MAX_CROSS;
        s.vectors = SP_NEW(ctx, double, s.batch_size *s.n_rows);
    }
    for (sp_index j = 0; j < p && !ctx->status; j++) {
        s.inverse_factor[j] = 1 / data->factor[j];
        s.score[j] = null_correlation(&s, j) * s.inverse_factor[j];
    }
    return s;
}

sp_steps sp_stagewise(sp_context *ctx, const sp_regression *data, double size, sp_index max_steps) {
    stepper s = stepper_new(ctx, data);
    sp_steps path = {0};
    double mean_square = data->sigma * data->sigma;
    double noise = sp_correlation_noise(data, 0);
    while (!sp_poll(ctx, 4.0 * (double)s.n_features + 32)) {
        sp_index j = best_feature(&s);
        double factor = data->factor[j];
        double length = size / factor;
        double magnitude = s.score[j] == 0 ? 0 : fabs(s.score[j]) * factor;
        double square = 1 - (s.n_rows ? data->mean[j] * data->mean[j] : 0);
        path.has_settled = magnitude <= length * square / 2 + noise;
        if (path.has_settled || path.n_steps == max_steps) break;

        if (!s.gram_column[j]) compute_columns(&s, j);
        SP_RESERVE(ctx, path.steps, path.n_steps + 1);
        if (ctx->status) break;
        int sign = s.score[j] > 0 ? 1 : -1;
        const double change = -sign * length;
        const double *column = s.gram_column[j];
        ctx->simd->combine(s.n_features, &column, 1, &change, s.score);
        mean_square -= length * (2 * magnitude - length * square);
        s.level[j] += sign;
        path.steps[path.n_steps++] =
            (sp_step){(int32_t)j, s.level[j], sp_deviance_ratio(data, mean_square), sign};
    }
    path.drift = measure_drift(&s, size);
    return path;
}
