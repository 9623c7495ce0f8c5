/* The working set: exact correlations for the features near λ, and a screening bound for the rest.
 */

#include "lars/state.h"

/* With no more features than this, a scan costs more than following them all. */
enum { FEW_FEATURES = 128 };

/* The share of λ within which features are admitted adapts to the budget, within these limits. */
static const double FIRST_MARGIN = 0.25;
static const double LEAST_MARGIN = 0.01;
static const double LARGEST_MARGIN = 0.5;

enum { MOST_BISECTIONS = 30 };

/* How many resting features are worth following at each step, to put off the next scan. */
static sp_index budget(const sp_homotopy *h) { return 32 + h->n_usable / 48; }

/* out[j] = zⱼᵀWv for the set's features from `first` on. */
static void correlate(sp_homotopy *h, sp_index first, const double *v, double *out) {
    sp_working_set *set = &h->set;
    sp_index count = set->size - first;
    sp_regression_weigh(h->data, v, h->weighted);
    sp_zero(h->values, count);
    if (h->ctx->status) return;
    sp_columns_dot(h->ctx, set->columns + first, count, 0, h->n_rows, h->weighted, h->values);
    for (sp_index c = 0; c < count; c++) out[set->features[first + c]] = h->values[c];
}

/* Admits the first `count` flagged features. */
static void admit(sp_homotopy *h, sp_index count) {
    sp_working_set *set = &h->set;
    sp_index first = set->size;
    SP_RESERVE(h->ctx, set->columns, first + count);
    if (h->ctx->status) return;
    sp_columns_fetch(h->ctx, &set->cache, set->flagged, count, set->columns + first);
    for (sp_index c = 0; c < count; c++) {
        set->features[set->size++] = set->flagged[c];
        set->threshold[set->flagged[c]] = INFINITY;
    }
    correlate(h, first, h->residual, h->correlation);
    correlate(h, first, h->fit_delta, h->gram_delta);
}

/* Evicts the resting features that are below `level` after this share of the piece. */
static void evict(sp_homotopy *h, double share, double level) {
    sp_working_set *set = &h->set;
    sp_index kept = 0;
    for (sp_index c = 0; c < set->size; c++) {
        sp_index j = set->features[c];
        double magnitude = sp_magnitude(h, h->correlation[j] - share * h->gram_delta[j]);
        bool rests = !h->sign[j] && !h->reported_sign[j] && h->beta[j] == 0;
        if (rests && magnitude < level * h->data->factor[j]) {
            set->threshold[j] = h->data->factor[j];
            continue;
        }
        sp_columns_touch(&set->cache, j);
        set->features[kept] = j;
        set->columns[kept++] = set->columns[c];
    }
    set->size = kept;
    sp_columns_trim(h->ctx, &set->cache);
}

/* Lists the features that the scan cannot prove below `level`, with their bounds in `values`.
 * `n_undecided` counts those that only the scan's radius lifts above `lambda`. */
static sp_index flag(sp_homotopy *h, double level, double lambda, sp_index *n_undecided) {
    sp_working_set *set = &h->set;
    sp_flag_rule rule = {.weight = set->threshold, .now = level, .next = INFINITY};
    sp_index n_flagged = sp_scan_flag(h->ctx, &set->scan, rule, set->flagged);
    sp_index count = 0;
    *n_undecided = 0;
    for (sp_index c = 0; c < n_flagged; c++) {
        sp_index j = set->flagged[c];
        double magnitude = sp_magnitude(h, set->scan.gradient[j]) - h->tolerance;
        double bound = (magnitude + sp_scan_radius(&set->scan, j)) / set->threshold[j];
        if (!(bound > level)) continue;
        *n_undecided += bound > lambda && magnitude <= lambda * set->threshold[j];
        set->flagged[count] = j;
        h->values[count++] = bound;
    }
    return count;
}

/* Raises `level` until about `most` of the bounds exceed it. Ties stay together. */
static double raise_level(const double *bounds, sp_index count, sp_index most, double level) {
    double high = level;
    for (sp_index c = 0; c < count; c++) high = SP_MAX(high, bounds[c]);
    sp_index above = count;
    for (int round = 0; above > most && round < MOST_BISECTIONS; round++) {
        double middle = (level + high) / 2;
        sp_index left = 0;
        for (sp_index c = 0; c < count; c++) left += bounds[c] > middle;
        if (2 * left < most) {
            high = middle;
        } else {
            level = middle;
            above = left;
        }
    }
    return level;
}

/* Admits the features nearest to `lambda` in a scan of the residual `scanned`. */
static void admit_nearest(sp_homotopy *h, double lambda) {
    sp_working_set *set = &h->set;
    double level = (1 - set->margin) * lambda;
    sp_index n_undecided;
    sp_index count = flag(h, level, lambda, &n_undecided);
    if (2 * n_undecided > budget(h)) {
        sp_scan_exact(h->ctx, &set->scan, h->weighted, NULL);
        count = flag(h, level, lambda, &n_undecided);
    }
    sp_index resting = set->size - h->active.size + count;
    set->margin *= resting > budget(h) ? 0.9 : 1.1;
    set->margin = SP_MAX(LEAST_MARGIN, SP_MIN(set->margin, LARGEST_MARGIN));
    set->level = raise_level(h->values, count, budget(h) << SP_MIN(set->n_scans, 24), level);
    sp_index kept = 0;
    for (sp_index c = 0; c < count; c++) {
        if (h->values[c] > set->level) set->flagged[kept++] = set->flagged[c];
    }
    admit(h, kept);
}

static void start_rows(sp_homotopy *h) {
    sp_working_set *set = &h->set;
    const sp_design *design = &h->data->design;
    sp_index p = design->n_features;
    set->cache = sp_column_cache_new(h->ctx, design);
    set->scan = sp_scan_new(h->ctx, design, h->data->weights);
    set->threshold = SP_NEW(h->ctx, double, p);
    set->scanned = SP_NEW(h->ctx, double, h->n_rows);
    if (h->ctx->status) return;
    sp_assign(set->threshold, h->data->factor, p);
    sp_assign(h->residual, h->data->y, h->n_rows);
    sp_assign(set->scanned, h->data->y, h->n_rows);
    sp_regression_weigh(h->data, h->residual, h->weighted);
    sp_scan_exact(h->ctx, &set->scan, h->weighted, h->data->null_products);
    sp_assign(h->correlation, set->scan.gradient, p);
    set->margin = FIRST_MARGIN;
}

void sp_working_set_start(sp_homotopy *h) {
    sp_working_set *set = &h->set;
    const sp_regression *data = h->data;
    if (h->n_rows) start_rows(h);
    if (h->ctx->status) return;
    sp_index *usable = h->n_rows ? set->flagged : set->features;
    h->least_factor = INFINITY;
    h->tolerance = sp_correlation_noise(data, 0);
    for (sp_index j = 0; j < data->design.n_features; j++) {
        if (data->factor[j] == INFINITY) continue;
        usable[h->n_usable++] = j;
        h->least_factor = SP_MIN(h->least_factor, data->factor[j]);
        h->largest_factor = SP_MAX(h->largest_factor, data->factor[j]);
        if (!h->n_rows) h->correlation[j] = sp_gram_target(&data->design, j);
        double magnitude = sp_magnitude(h, h->correlation[j]);
        if (magnitude > h->tolerance) h->lambda = SP_MAX(h->lambda, magnitude / data->factor[j]);
    }
    if (!h->n_rows) {
        set->size = h->n_usable;
    } else if (h->n_usable <= FEW_FEATURES) {
        admit(h, h->n_usable);
    } else {
        admit_nearest(h, h->lambda);
    }
}

void sp_working_set_turn(sp_homotopy *h) {
    const sp_active_set *active = &h->active;
    h->set.proved_odds = 0;
    h->set.n_scans = 0;
    if (!h->n_rows) {
        sp_gram_products(h->ctx, &h->data->design, active->features, active->delta, active->size,
                         false, h->gram_delta);
        return;
    }
    sp_regression_fit(h->ctx, h->data, &h->set.cache, active->features, active->delta, active->size,
                      h->fit_delta);
    correlate(h, 0, h->fit_delta, h->gram_delta);
}

void sp_working_set_refresh(sp_homotopy *h) {
    sp_working_set *set = &h->set;
    sp_index count = 0;
    h->drift = 0;
    for (sp_index c = 0; c < set->size; c++) {
        sp_index j = set->features[c];
        if (h->beta[j] == 0) continue;
        h->listed[count] = j;
        h->values[count++] = -h->beta[j];
    }
    if (!h->n_rows) {
        sp_gram_products(h->ctx, &h->data->design, h->listed, h->values, count, false,
                         h->correlation);
        for (sp_index j = 0; j < h->data->design.n_features; j++)
            h->correlation[j] += sp_gram_target(&h->data->design, j);
        return;
    }
    sp_regression_fit(h->ctx, h->data, &set->cache, h->listed, h->values, count, h->residual);
    for (sp_index i = 0; i < h->n_rows; i++) h->residual[i] += h->data->y[i];
    correlate(h, 0, h->residual, h->correlation);
}

/* For r = ρ·scanned + d and a column of norm at most 1, |cⱼ| ≤ ρ·level·factorⱼ + ‖d‖. This is by
 * how much that may exceed λ·factorⱼ. */
static double excess_at(sp_homotopy *h, const double *r, double lambda) {
    const double *scanned = h->set.scanned;
    sp_regression_weigh(h->data, scanned, h->weighted);
    double square = h->ctx->simd->dot(h->n_rows, h->weighted, scanned);
    double rho = square > 0 ? h->ctx->simd->dot(h->n_rows, h->weighted, r) / square : 0;
    rho = SP_MAX(rho, 0);
    if (rho * h->set.level > lambda) rho = lambda / h->set.level;
    double distance = 0;
    for (sp_index i = 0; i < h->n_rows; i++) {
        double d = r[i] - rho * scanned[i];
        distance += h->data->weights[i] * d * d;
    }
    return sqrt(distance) - (lambda - rho * h->set.level) * h->least_factor;
}

/* Correlations are linear along a piece, so a proof at its end holds all the way. */
bool sp_working_set_covers(sp_homotopy *h, double odds) {
    sp_working_set *set = &h->set;
    if (set->size == h->n_usable || odds <= set->proved_odds) return true;
    double share = sp_share(odds);
    double lambda = h->lambda / (1 + odds);
    double *r = h->vector;
    for (sp_index i = 0; i < h->n_rows; i++) r[i] = h->residual[i] - share * h->fit_delta[i];
    if (excess_at(h, r, lambda) <= h->tolerance) return true;
    if (set->n_scans == 0) evict(h, share, (1 - set->margin) * lambda);
    sp_assign(set->scanned, r, h->n_rows);
    sp_regression_weigh(h->data, r, h->weighted);
    sp_scan_estimate(h->ctx, &set->scan, h->weighted);
    admit_nearest(h, lambda);
    set->n_scans++;
    if (set->level <= lambda) set->proved_odds = odds;
    return false;
}
