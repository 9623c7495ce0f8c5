/* The working set: exact correlations for the features near λ, and a proof for the others. */
#include <string.h>

#include "lars/state.h"

/* With no more features than this, a scan costs more than watching them all. */
enum { FEW_FEATURES = 128 };

/* A proof may leave this share of the tolerance open, to save a scan. */
static const double TRIFLE = 0.01;

/* How many resting features are worth following at each step, to put off the next scan. */
static sp_index budget(const sp_homotopy *h) { return 32 + h->n_usable / 48; }

/* out[j] = zⱼᵀWv for the watched features from `first` on. */
static void correlate(sp_homotopy *h, sp_index first, const double *v, double *out) {
    sp_watch *watch = &h->watch;
    sp_index count = watch->size - first;
    sp_regression_weigh(h->data, v, h->weighted);
    memset(h->numbers, 0, (size_t)count * sizeof *h->numbers);
    if (h->ctx->status) return;
    sp_columns_dot(h->ctx, watch->columns + first, count, 0, h->n_rows, h->weighted, h->numbers);
    for (sp_index c = 0; c < count; c++) out[watch->features[first + c]] = h->numbers[c];
}

/* Starts to watch the first `count` flagged features. */
static void admit(sp_homotopy *h, sp_index count) {
    sp_watch *watch = &h->watch;
    sp_index first = watch->size;
    SP_RESERVE(h->ctx, watch->columns, first + count);
    if (h->ctx->status) return;
    sp_columns_fetch(h->ctx, &watch->cache, watch->flagged, count, watch->columns + first);
    for (sp_index c = 0; c < count; c++) {
        watch->features[watch->size++] = watch->flagged[c];
        watch->threshold[watch->flagged[c]] = INFINITY;
    }
    correlate(h, first, h->residual, h->correlation);
    correlate(h, first, h->residual_fall, h->fall);
}

/* Lets go of the idle features that are below `level` after this share of the piece. */
static void evict(sp_homotopy *h, double share, double level) {
    sp_watch *watch = &h->watch;
    sp_index kept = 0;
    for (sp_index c = 0; c < watch->size; c++) {
        sp_index j = watch->features[c];
        double pull = sp_pull(h, h->correlation[j] - share * h->fall[j]);
        if (!h->sign[j] && !h->reported_sign[j] && h->beta[j] == 0 &&
            pull < level * h->data->factor[j]) {
            watch->threshold[j] = h->data->factor[j];
            continue;
        }
        sp_columns_touch(&watch->cache, j);
        watch->features[kept] = j, watch->columns[kept++] = watch->columns[c];
    }
    watch->size = kept;
    sp_columns_trim(h->ctx, &watch->cache);
}

/* Lists the features that the scan cannot prove below `level`, with their bounds in `numbers`.
 * `n_doubts` counts those that only the scan's radius lifts above `lambda`. */
static sp_index flag(sp_homotopy *h, double level, double lambda, sp_index *n_doubts) {
    sp_watch *watch = &h->watch;
    sp_flag_rule rule = {.weight = watch->threshold, .now = level, .next = INFINITY};
    sp_index n_flagged = sp_scan_flag(h->ctx, &watch->scan, rule, watch->flagged), count = 0;
    *n_doubts = 0;
    for (sp_index c = 0; c < n_flagged; c++) {
        sp_index j = watch->flagged[c];
        double pull = sp_pull(h, watch->scan.gradient[j]) - h->tolerance;
        double bound = (pull + sp_scan_radius(&watch->scan, j)) / watch->threshold[j];
        if (!(bound > level)) continue;
        *n_doubts += bound > lambda && pull <= lambda * watch->threshold[j];
        watch->flagged[count] = j, h->numbers[count++] = bound;
    }
    return count;
}

/* Raises `level` until about `most` of the bounds exceed it. Ties stay together. */
static double raise_level(const double *bounds, sp_index count, sp_index most, double level) {
    double high = level;
    for (sp_index c = 0; c < count; c++) high = SP_MAX(high, bounds[c]);
    for (sp_index round = 0, above = count; above > most && round < 30; round++) {
        double middle = (level + high) / 2;
        sp_index left = 0;
        for (sp_index c = 0; c < count; c++) left += bounds[c] > middle;
        if (2 * left < most) {
            high = middle;
        } else {
            level = middle, above = left;
        }
    }
    return level;
}

/* Watches the features nearest to `lambda` in a scan of the residual `scanned`. */
static void admit_nearest(sp_homotopy *h, double lambda) {
    sp_watch *watch = &h->watch;
    double level = (1 - watch->reach) * lambda;
    sp_index n_doubts, count = flag(h, level, lambda, &n_doubts), kept = 0;
    if (2 * n_doubts > budget(h)) {
        sp_scan_exact(h->ctx, &watch->scan, h->weighted, NULL);
        count = flag(h, level, lambda, &n_doubts);
    }
    sp_index resting = watch->size - h->active.size + count;
    watch->reach *= resting > budget(h) ? 0.9 : 1.1;
    watch->reach = SP_MAX(0.01, SP_MIN(watch->reach, 0.5));
    watch->level = raise_level(h->numbers, count, budget(h) << SP_MIN(watch->n_scans, 24), level);
    for (sp_index c = 0; c < count; c++) {
        if (h->numbers[c] > watch->level) watch->flagged[kept++] = watch->flagged[c];
    }
    admit(h, kept);
}

static void start_rows(sp_homotopy *h) {
    sp_watch *watch = &h->watch;
    const sp_design *design = &h->data->design;
    sp_index p = design->n_features;
    watch->cache = sp_column_cache_new(h->ctx, design);
    watch->scan = sp_scan_new(h->ctx, design, h->data->weights);
    watch->threshold = SP_NEW(h->ctx, double, p);
    watch->scanned = SP_NEW(h->ctx, double, h->n_rows);
    if (h->ctx->status) return;
    memcpy(watch->threshold, h->data->factor, (size_t)p * sizeof(double));
    memcpy(h->residual, h->data->y, (size_t)h->n_rows * sizeof(double));
    memcpy(watch->scanned, h->data->y, (size_t)h->n_rows * sizeof(double));
    sp_regression_weigh(h->data, h->residual, h->weighted);
    sp_scan_exact(h->ctx, &watch->scan, h->weighted, h->data->null_products);
    memcpy(h->correlation, watch->scan.gradient, (size_t)p * sizeof(double));
    watch->reach = 0.25;
}

void sp_watch_start(sp_homotopy *h) {
    sp_watch *watch = &h->watch;
    const sp_regression *data = h->data;
    if (h->n_rows) start_rows(h);
    if (h->ctx->status) return;
    sp_index *usable = h->n_rows ? watch->flagged : watch->features;
    h->least_factor = INFINITY, h->tolerance = sp_correlation_noise(data, 0);
    for (sp_index j = 0; j < data->design.n_features; j++) {
        if (data->factor[j] == INFINITY) continue;
        usable[h->n_usable++] = j;
        h->least_factor = SP_MIN(h->least_factor, data->factor[j]);
        h->largest_factor = SP_MAX(h->largest_factor, data->factor[j]);
        if (!h->n_rows) h->correlation[j] = sp_gram_target(&data->design, j);
        double pull = sp_pull(h, h->correlation[j]);
        if (pull > h->tolerance) h->lambda = SP_MAX(h->lambda, pull / data->factor[j]);
    }
    if (!h->n_rows) {
        watch->size = h->n_usable;
    } else if (h->n_usable <= FEW_FEATURES) {
        admit(h, h->n_usable);
    } else {
        admit_nearest(h, h->lambda);
    }
}

void sp_watch_turn(sp_homotopy *h) {
    const sp_active_set *active = &h->active;
    h->watch.proved_odds = 0, h->watch.n_scans = 0;
    if (!h->n_rows) {
        sp_regression_gram_products(h->ctx, h->data, active->features, active->delta, active->size,
                                    h->fall);
        return;
    }
    sp_regression_fit(h->ctx, h->data, &h->watch.cache, active->features, active->delta,
                      active->size, h->residual_fall);
    correlate(h, 0, h->residual_fall, h->fall);
}

void sp_watch_refresh(sp_homotopy *h) {
    sp_watch *watch = &h->watch;
    sp_index count = 0;
    h->drift = 0;
    for (sp_index c = 0; c < watch->size; c++) {
        sp_index j = watch->features[c];
        if (h->beta[j] != 0) h->listed[count] = j, h->numbers[count++] = -h->beta[j];
    }
    if (!h->n_rows) {
        sp_regression_gram_products(h->ctx, h->data, h->listed, h->numbers, count, h->correlation);
        for (sp_index j = 0; j < h->data->design.n_features; j++)
            h->correlation[j] += sp_gram_target(&h->data->design, j);
        return;
    }
    sp_regression_fit(h->ctx, h->data, &watch->cache, h->listed, h->numbers, count, h->residual);
    for (sp_index i = 0; i < h->n_rows; i++) h->residual[i] += h->data->y[i];
    correlate(h, 0, h->residual, h->correlation);
}

/* For r = ρ·scanned + d and a column of norm at most 1, |cⱼ| ≤ ρ·level·factorⱼ + ‖d‖. This is by
 * how much that may exceed λ·factorⱼ. */
static double excess_at(sp_homotopy *h, const double *r, double lambda) {
    const double *scanned = h->watch.scanned, *w = h->data->weights;
    sp_regression_weigh(h->data, scanned, h->weighted);
    double square = h->ctx->simd->dot(h->n_rows, h->weighted, scanned), distance = 0;
    double rho = square > 0 ? h->ctx->simd->dot(h->n_rows, h->weighted, r) / square : 0;
    rho = SP_MAX(rho, 0);
    if (rho * h->watch.level > lambda) rho = lambda / h->watch.level;
    for (sp_index i = 0; i < h->n_rows; i++) {
        double d = r[i] - rho * scanned[i];
        distance += w[i] * d * d;
    }
    return sqrt(distance) - (lambda - rho * h->watch.level) * h->least_factor;
}

static double final_residual_norm(const sp_homotopy *h) {
    double square = 0;
    for (sp_index i = 0; i < h->n_rows; i++) {
        double left = h->residual[i] - h->residual_fall[i];
        square += h->data->weights[i] * left * left;
    }
    return sqrt(square);
}

/* Correlations are linear along a piece, so a proof at its end holds all the way. */
bool sp_watch_covers(sp_homotopy *h, double odds) {
    sp_watch *watch = &h->watch;
    watch->excess = 0;
    if (watch->size == h->n_usable || odds <= watch->proved_odds) return true;
    double share = sp_share(odds), lambda = h->lambda / (1 + odds), *r = h->vector;
    for (sp_index i = 0; i < h->n_rows; i++) r[i] = h->residual[i] - share * h->residual_fall[i];
    double excess = excess_at(h, r, lambda);
    if (excess <= h->tolerance) return true;
    if (sp_active_is_saturated(h)) {
        /* The residual only shrinks now, and all correlations with it, but for rounding. */
        excess = share * final_residual_norm(h);
        if (excess <= TRIFLE * h->options.tol * sp_certificate_unit(h, lambda * h->least_factor)) {
            watch->excess = excess;
            return true;
        }
    }
    if (watch->n_scans == 0) evict(h, share, (1 - watch->reach) * lambda);
    memcpy(watch->scanned, r, (size_t)h->n_rows * sizeof *r);
    sp_regression_weigh(h->data, r, h->weighted);
    sp_scan_estimate(h->ctx, &watch->scan, h->weighted);
    admit_nearest(h, lambda);
    watch->n_scans++;
    if (watch->level <= lambda) watch->proved_odds = odds;
    return false;
}
